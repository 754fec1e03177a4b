"""Writing the body of a stream, by mode."""

"""The body of a stream, by mode."""

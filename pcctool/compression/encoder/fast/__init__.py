"""Writing with the coders of `--fast`."""

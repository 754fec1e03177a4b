"""Choosing how to store columns without loss."""

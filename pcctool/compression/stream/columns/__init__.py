"""Columns of numbers, coded without loss."""

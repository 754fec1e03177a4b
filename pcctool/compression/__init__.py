"""Compression: exact, within a distance, or by D-PCC. Importing this package needs NumPy only."""

from pcctool.compression.container import describe, is_stream
from pcctool.compression.pipeline import decode, encode

__all__ = ["decode", "describe", "encode", "is_stream"]

"""Compression: exact, within a distance, or by D-PCC. Importing this package needs NumPy only."""

from pcctool.compression.pipeline import decode, encode
from pcctool.compression.stream.container import describe, is_stream, stored_archive

__all__ = ["decode", "describe", "encode", "is_stream", "stored_archive"]

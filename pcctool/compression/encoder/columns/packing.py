"""Choosing between pcodec and zstd for a column of integers."""

from __future__ import annotations

import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone

from pcctool.compression.stream.columns.packing import CONSTANT, PCODEC, ZSTD
from pcctool.compression.stream.wire import Writer


def pack(values: np.ndarray) -> bytes:
    """Return the shortest of the codings of (N,) int64 values. The reader must know N."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high:
        return Writer().uint(CONSTANT).sint(low).getvalue()
    width = next(width for width in (1, 2, 4, 8) if high - low < 256**width)
    repeats = zstandard.compress((values - low).astype(f"<u{width}").tobytes(), 3)
    numbers = standalone.simple_compress(np.ascontiguousarray(values), ChunkConfig(compression_level=7))
    if len(numbers) <= len(repeats):
        return Writer().uint(PCODEC).blob(numbers).getvalue()
    return Writer().uint(ZSTD).sint(low).uint(width).blob(repeats).getvalue()

"""Columns of integers through pcodec or zstd: quick to start, and the fallback for whatever has no better model."""

from __future__ import annotations

import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone

from pcctool.compression.wire import Reader, Writer, damaged, newer

_CONSTANT, _PCODEC, _ZSTD = range(3)


def pack(values: np.ndarray) -> bytes:
    """Return the shortest of the codings of (N,) int64 values. The reader must know N."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low == high:
        return Writer().uint(_CONSTANT).sint(low).getvalue()
    width = next(width for width in (1, 2, 4, 8) if high - low < 256**width)
    repeats = zstandard.compress((values - low).astype(f"<u{width}").tobytes(), 3)
    numbers = standalone.simple_compress(np.ascontiguousarray(values), ChunkConfig(compression_level=7))
    if len(numbers) <= len(repeats):
        return Writer().uint(_PCODEC).blob(numbers).getvalue()
    return Writer().uint(_ZSTD).sint(low).uint(width).blob(repeats).getvalue()


def unpack(reader: Reader, count: int) -> np.ndarray:
    """Read `count` int64 values."""
    method = reader.uint()
    if method == _CONSTANT:
        return np.full(count, reader.sint(), np.int64)
    if method == _ZSTD:
        low, width = reader.sint(), reader.uint(8)
        if width not in (1, 2, 4, 8):
            raise damaged(f"a column has values of {width} bytes")
        return np.frombuffer(inflate(reader.blob(), count * width), f"<u{width}").astype(np.int64) + low
    if method != _PCODEC:
        raise newer(f"column coder {method}")
    values = np.empty(count, np.int64)
    data = reader.blob()
    try:
        progress = standalone.simple_decompress_into(data, values)
    except (RuntimeError, TypeError) as error:
        raise damaged("a column is not valid pcodec data") from error
    if progress.n_processed != count or not progress.finished:
        raise damaged("a column has the wrong length")
    return values


def inflate(data: bytes, size: int) -> bytes:
    """Return the content of a zstd frame, which must have `size` bytes."""
    try:
        if zstandard.frame_content_size(data) != size:
            raise damaged("a zstd frame has the wrong length")
        return zstandard.decompress(data)
    except zstandard.ZstdError as error:
        raise damaged("a section is not valid zstd data") from error

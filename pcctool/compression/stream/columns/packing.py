"""Columns of integers through pcodec or zstd: quick to start, and the fallback for whatever has no better model."""

from __future__ import annotations

import numpy as np
import zstandard
from pcodec import standalone

from pcctool.compression.stream.wire import Reader, damaged, newer

CONSTANT, PCODEC, ZSTD = range(3)


def unpack(reader: Reader, count: int) -> np.ndarray:
    """Read `count` int64 values."""
    method = reader.uint()
    if method == CONSTANT:
        return np.full(count, reader.sint(), np.int64)
    if method == ZSTD:
        low, width = reader.sint(), reader.uint(8)
        if width not in (1, 2, 4, 8):
            raise damaged(f"a column has values of {width} bytes")
        return np.frombuffer(inflate(reader.blob(), count * width), f"<u{width}").astype(np.int64) + low
    if method != PCODEC:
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

"""Columns coded without loss and in their own order, each row predicted along the scan."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from pcctool.compression.stream.columns.block import Block, read_columns
from pcctool.compression.stream.columns.packing import unpack
from pcctool.compression.stream.columns.pixels import FLAT, Pixels
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Reader, damaged

if TYPE_CHECKING:
    from pcctool.compression.stream.columns.predictor import Neighbours

BLOCK_ROWS = 320_000  # at most; a 640 x 480 image fits
_PAIRED_BLOCK_ROWS = 1 << 17


def read_table(reader: Reader, dtypes: Sequence[np.dtype], count: int) -> list[np.ndarray]:
    """Read columns of `count` rows."""
    if dtypes and count // BLOCK_ROWS * len(dtypes) > reader.remaining:
        raise damaged(f"it is too short for the {count:,} rows that it claims")
    parts = _read_blocks(reader, count) if dtypes and count else []
    columns = [np.empty(count, dtype) for dtype in dtypes]

    def decode(part: tuple[slice, Reader]) -> None:
        rows, source = part
        size = rows.stop - rows.start
        stride = source.uint(size)
        grids = [
            Pixels(-1, source.uint(FLAT), source.real(), source.real(), unpack(source, size))
            for _ in range(source.uint(2))
        ]
        if not stride and not grids:
            raise damaged("a block has neither a stride nor a pixel grid")
        for column, values in zip(columns, read_columns(source, table_block(size, stride, grids), dtypes), strict=True):
            column[rows] = values
        source.finish()

    in_parallel(decode, parts)
    return columns


def _read_blocks(reader: Reader, count: int) -> list[tuple[slice, Reader]]:
    """Return each block's rows and bytes. An empty blob before them says that they are paired."""
    if not (first := reader.blob()) and count < 2:
        raise damaged("one row cannot fill a pair of blocks")
    slices = block_slices(count, paired=not first)
    blobs = [first or reader.blob(), *(reader.blob() for _ in slices[1:])]
    return list(zip(slices, map(Reader, blobs), strict=True))


def block_slices(count: int, paired: bool) -> list[slice]:
    """Return the rows of each block. Paired ones are smaller and even in number, so that two cores end together."""
    parts = 2 * -(-count // (2 * _PAIRED_BLOCK_ROWS)) if paired else -(-count // BLOCK_ROWS)
    return [slice(*ends) for ends in pairwise(count * part // max(parts, 1) for part in range(parts + 1))]


def table_block(count: int, stride: int, grids: list[Pixels]) -> Block:
    """Return a block whose rows are predicted along the scan."""
    return Block(count, functools.partial(_neighbours, count, stride, grids), grids, stride)


def _neighbours(count: int, stride: int, grids: list[Pixels]) -> Neighbours:
    from pcctool.compression.stream.columns.references import along_scan
    from pcctool.compression.stream.columns.repeats import last_equal

    above = np.arange(-stride, count - stride, dtype=np.int32) if stride else last_equal(grids[0].pixels)
    return along_scan(above)

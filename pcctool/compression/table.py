"""Columns coded without loss and in their own order, each row predicted along the scan."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from pcctool.compression import choices, library, pinhole, tiles
from pcctool.compression.block import Block, read_columns
from pcctool.compression.scales import Scale
from pcctool.compression.wire import Reader, Writer, damaged

if TYPE_CHECKING:
    from pcctool.compression.predictor import Neighbours

BLOCK_ROWS = 320_000  # at most; a 640 x 480 image fits


def write_table(
    writer: Writer,
    columns: Sequence[np.ndarray],
    *,
    has_xyz: bool = False,
    stride: int = 0,
    known: Mapping[int, Scale] | None = None,
) -> None:
    """Append (N,) columns; the reader must know N and their types.

    With `has_xyz`, the first three are coordinates. `stride` is the number of rows in a line of the scan, if known.
    """

    def encode(rows: slice) -> bytes:
        part = [column[rows] for column in columns]
        block_writer, count = Writer(), len(part[0])
        grids, step = (
            _find_lines(part[:3], stride) if has_xyz and count >= choices.PREDICTED_FROM else ([], stride or 3)
        )
        block_writer.uint(min(step, count)).uint(len(grids))
        for grid in grids:
            block_writer.uint(grid.depth).real(grid.step).real(grid.offset).raw(library.pack(grid.pixels))
        choices.write_columns(block_writer, _block(count, min(step, count), grids), part, known or {}, has_xyz=has_xyz)
        return block_writer.getvalue()

    for data in tiles.in_parallel(encode, _blocks(len(columns[0])) if columns else []):
        writer.blob(data)


def read_table(reader: Reader, dtypes: Sequence[np.dtype], count: int) -> list[np.ndarray]:
    """Read columns of `count` rows."""
    if dtypes and count // BLOCK_ROWS * len(dtypes) > reader.remaining:
        raise damaged(f"it is too short for the {count:,} rows that it claims")
    parts = [(rows, Reader(reader.blob())) for rows in (_blocks(count) if dtypes else [])]
    columns = [np.empty(count, dtype) for dtype in dtypes]

    def decode(part: tuple[slice, Reader]) -> None:
        rows, source = part
        size = rows.stop - rows.start
        stride = source.uint(size)
        grids = [
            pinhole.Pixels(-1, source.uint(pinhole.FLAT), source.real(), source.real(), library.unpack(source, size))
            for _ in range(source.uint(2))
        ]
        if not stride and not grids:
            raise damaged("a block has neither a stride nor a pixel grid")
        for column, values in zip(columns, read_columns(source, _block(size, stride, grids), dtypes), strict=True):
            column[rows] = values
        source.finish()

    tiles.in_parallel(decode, parts)
    return columns


def _blocks(count: int) -> list[slice]:
    parts = -(-count // BLOCK_ROWS)
    return [slice(*ends) for ends in pairwise(count * part // max(parts, 1) for part in range(parts + 1))]


def _find_lines(xyz: list[np.ndarray], stride: int) -> tuple[list[pinhole.Pixels], int]:
    """Return the pixel grids of a range image, and the stride; 0 means that the first grid gives the row above."""
    from pcctool.compression.neighbours import find_stride

    with np.errstate(all="ignore"):
        grids = pinhole.find(xyz)
        if grids or stride:
            return grids, stride
        stride, lasers = find_stride(xyz), pinhole.find_lasers(xyz)
        if lasers is None or np.mean(lasers[stride:] == lasers[:-stride]) > 0.98 - 2 * np.mean(xyz[0] == 0):
            return [], stride
    return [pinhole.Pixels(-1, pinhole.FLAT, 0, 0, lasers)], 0  # missed returns were left out, so no stride fits


def _block(count: int, stride: int, grids: list[pinhole.Pixels]) -> Block:
    return Block(count, functools.partial(_neighbours, count, stride, grids), grids)


def _neighbours(count: int, stride: int, grids: list[pinhole.Pixels]) -> Neighbours:
    from pcctool.compression import neighbours

    above = np.arange(-stride, count - stride, dtype=np.int32) if stride else neighbours.last_equal(grids[0].pixels)
    return neighbours.along_scan(above)

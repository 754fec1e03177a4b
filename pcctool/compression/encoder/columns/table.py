"""Writing columns in their own order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pcctool.compression.encoder.columns.choices import PREDICTED_FROM, write_columns
from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.encoder.columns.sensors import find_lasers, find_pixel_grids
from pcctool.compression.stream.columns.pixels import FLAT, Pixels
from pcctool.compression.stream.columns.scales import Scale
from pcctool.compression.stream.columns.table import block_slices, table_block
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer


def write_table(
    writer: Writer,
    columns: Sequence[np.ndarray],
    *,
    has_xyz: bool = False,
    stride: int = 0,
    known: Mapping[int, Scale] | None = None,
    fast: bool = False,
) -> None:
    """Append (N,) columns; the reader must know N and their types.

    With `has_xyz`, the first three are coordinates. `stride` is the number of rows in a line of the scan, if known.
    `known` scales, by column, are likely to fit.
    """

    if fast and columns and len(columns[0]) >= PREDICTED_FROM:  # a shorter one is the same either way
        from pcctool.compression.encoder.fast.table import write_fast_table

        return write_fast_table(writer, columns, has_xyz, stride, known or {})

    def encode(rows: slice) -> bytes:
        part = [column[rows] for column in columns]
        block_writer, count = Writer(), len(part[0])
        grids, step = _find_lines(part[:3], stride) if has_xyz and count >= PREDICTED_FROM else ([], stride or 3)
        block_writer.uint(min(step, count)).uint(len(grids))
        for grid in grids:
            block_writer.uint(grid.depth).real(grid.step).real(grid.offset).raw(pack(grid.pixels))
        write_columns(block_writer, table_block(count, min(step, count), grids), part, known or {}, has_xyz=has_xyz)
        return block_writer.getvalue()

    for data in in_parallel(encode, block_slices(len(columns[0]), fast) if columns else []):
        writer.blob(data)


def _find_lines(xyz: list[np.ndarray], stride: int) -> tuple[list[Pixels], int]:
    """Return the pixel grids of a range image, and the stride; 0 means that the first grid gives the row above."""
    from pcctool.compression.encoder.columns.strides import find_stride

    with np.errstate(all="ignore"):
        grids = find_pixel_grids(xyz)
        if grids or stride:
            return grids, stride
        stride, lasers = find_stride(xyz), find_lasers(xyz)
        if lasers is None or np.mean(lasers[stride:] == lasers[:-stride]) > 0.98 - 2 * np.mean(xyz[0] == 0):
            return [], stride
    return [Pixels(-1, FLAT, 0, 0, lasers)], 0  # missed returns were left out, so no stride fits

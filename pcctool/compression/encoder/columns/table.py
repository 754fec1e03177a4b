"""Writing columns in their own order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from pcctool.compression.encoder.columns.choices import PREDICTED_FROM, write_columns
from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.compression.encoder.columns.sensors import find_lasers, find_pixel_grids
from pcctool.compression.stream.columns.block import Block
from pcctool.compression.stream.columns.pixels import FLAT, Pixels
from pcctool.compression.stream.columns.scales import DECIMAL, LINEAR, Scale
from pcctool.compression.stream.columns.table import block_slices, table_block
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer
from pcctool.runtime.arrays import keep_freed_memory

_SURVEY_ROWS = 20_000  # from which a second coder repays its time
_PAIRED_ABOVE = 1 << 15  # rows that repay a second core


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

    count, known = len(columns[0]) if columns else 0, known or {}
    fast = fast and count >= PREDICTED_FROM  # a shorter table is written the same either way
    survey = not fast and has_xyz and count >= _SURVEY_ROWS and _on_lattice(columns[:3], known)
    if fast:
        encode = _fast_encoder(columns, has_xyz, stride, known)
    else:
        encode = partial(_block_bytes, has_xyz=has_xyz, stride=stride, known=known, survey=survey)
    if paired := (fast or survey) and count > _PAIRED_ABOVE:
        writer.blob(b"")
    for data in in_parallel(lambda rows: encode([column[rows] for column in columns]), block_slices(count, paired)):
        writer.blob(data)


def _fast_encoder(
    columns: Sequence[np.ndarray], has_xyz: bool, stride: int, known: Mapping[int, Scale]
) -> Callable[[list[np.ndarray]], bytes]:
    """Return what codes any block of this table."""
    from pcctool.compression.encoder.columns.strides import find_stride
    from pcctool.compression.encoder.fast.table import fast_records, plan_columns

    plans, stride = plan_columns(columns, has_xyz, known), stride or (find_stride(list(columns[:3])) if has_xyz else 3)
    keep_freed_memory()

    def encode(block: list[np.ndarray]) -> bytes:
        step = min(stride, len(block[0]))
        return Writer().uint(step).uint(0).raw(b"".join(fast_records(block, plans, step))).getvalue()

    return encode


def _block_bytes(
    columns: list[np.ndarray], has_xyz: bool, stride: int, known: Mapping[int, Scale], survey: bool
) -> bytes:
    count = len(columns[0])
    grids, stride = _find_lines(columns[:3], stride) if has_xyz and count >= PREDICTED_FROM else ([], stride or 3)
    block, writer = table_block(count, min(stride, count), grids), Writer().uint(min(stride, count)).uint(len(grids))
    for grid in grids:
        writer.uint(grid.depth).real(grid.step).real(grid.offset).raw(pack(grid.pixels))
    if survey and not grids:
        return writer.raw(_survey_records(block, columns, known)).getvalue()
    write_columns(writer, block, columns, known, has_xyz=has_xyz)
    return writer.getvalue()


def _on_lattice(xyz: Sequence[np.ndarray], known: Mapping[int, Scale]) -> bool:
    """Tell whether the coordinates are multiples of a step, as a survey's are, and not merely voxels."""
    with np.errstate(all="ignore"):
        scales = [detect_scale(column, known.get(axis)) for axis, column in enumerate(xyz)]
    return all(scale.kind == LINEAR or (scale.kind == DECIMAL and scale.digits) for scale in scales)


def _survey_records(block: Block, columns: list[np.ndarray], known: Mapping[int, Scale]) -> bytes:
    """Leave flags and clocks to the fast coder, which does them best, and the rest too if it does no worse.

    It can win there, as it predicts a point's step from its clock's.
    """
    from pcctool.compression.encoder.fast.table import OTHER, fast_records, plan_columns

    plans = plan_columns(columns, True, known)
    records, leading = fast_records(columns, plans, block.stride), sum(plan.kind != OTHER for plan in plans)
    block.columns.update({plan.column: columns[plan.column] for plan in plans[:leading]})
    write_columns(rest := Writer(), block, columns, known, has_xyz=True)
    return b"".join(records[:leading]) + min(b"".join(records[leading:]), rest.getvalue(), key=len)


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

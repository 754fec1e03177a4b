"""Writing a table with the fast coder. Its scales and its stride are found once, and nothing is coded twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.columns.choices import Distinct, bridged, scaled_record, start_record
from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.compression.encoder.columns.strides import find_stride
from pcctool.compression.encoder.fast.integers import write_integers
from pcctool.compression.stream.columns.block import BY_ROW, FAST, FAST_DICTIONARY, NO_CORRECTIONS
from pcctool.compression.stream.columns.scales import BITS, FLOAT, Scale, to_bits
from pcctool.compression.stream.columns.table import block_slices
from pcctool.compression.stream.fast.integers import MAX_CLASSES, History
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer
from pcctool.runtime.arrays import keep_freed_memory

_SAMPLE_ROWS = 1000
_ROWS_PER_ENTRY = 12  # of a dictionary, at least


class _Plan(NamedTuple):
    """How to store one column."""

    column: int
    scale: Scale
    rank: int  # the place of its kind in the order of coding
    sparse: bool  # whether it seems to use few of its scale's values


def write_fast_table(
    writer: Writer, columns: Sequence[np.ndarray], has_xyz: bool, stride: int, known: Mapping[int, Scale]
) -> None:
    """As `write_table`."""
    with np.errstate(all="ignore"):
        stride = stride or (find_stride(list(columns[:3])) if has_xyz else 3)
        plans = [_plan(index, column, known.get(index), has_xyz and index < 3) for index, column in enumerate(columns)]
    plans.sort(key=lambda plan: plan.rank)

    def encode(rows: slice) -> bytes:
        history = History(rows.stop - rows.start, min(stride, rows.stop - rows.start))
        block = Writer().uint(history.stride).uint(0)
        with np.errstate(all="ignore"):
            for plan in plans:
                _write_column(block.uint(plan.column), history, np.ascontiguousarray(columns[plan.column][rows]), plan)
        return block.getvalue()

    keep_freed_memory()
    for data in in_parallel(encode, block_slices(len(columns[0]), fast=True)):
        writer.blob(data)


def _plan(index: int, column: np.ndarray, known: Scale | None, is_axis: bool) -> _Plan:
    """Flags come first, as return numbers tell where a point lies, and then clocks, which tell how far it is."""
    scale = detect_scale(column, known)
    scale = Scale(BITS) if scale.kind == FLOAT else scale
    sample = np.sort(scale.indices(column[:: len(column) // _SAMPLE_ROWS + 1]))
    gaps = np.diff(sample)
    is_flag, is_clock = int(sample[-1]) - int(sample[0]) < MAX_CLASSES, column.itemsize == 8 and not is_axis
    sparse = not is_flag and 5 * np.count_nonzero(gaps == 1) < np.count_nonzero(gaps) < 0.6 * len(gaps)
    return _Plan(index, scale, 0 if is_flag else 1 if is_clock else 2, bool(sparse))


def _write_column(writer: Writer, history: History, values: np.ndarray, plan: _Plan) -> None:
    distinct = Distinct.of(values) if plan.sparse else None
    if distinct and len(distinct.table) <= len(values) // _ROWS_PER_ENTRY:
        writer.uint(FAST_DICTIONARY).uint(len(distinct.table)).raw(scaled_record(distinct.table, plan.scale))
        return write_integers(writer, history, distinct.places)
    head, holes = start_record(values, plan.scale)
    indices = bridged(plan.scale.indices(values), holes)
    write_integers(writer.uint(FAST).raw(head.getvalue()), history, indices)
    if plan.scale != Scale(BITS):
        formula = plan.scale.values(indices, values.dtype)
        wrong = formula.view(f"u{values.itemsize}") != values.view(f"u{values.itemsize}")
        if (wrong & ~holes).any():
            corrections = np.where(holes, 0, to_bits(values) - to_bits(formula))
            return write_integers(writer.uint(BY_ROW), History(history.count, history.stride), corrections)
    writer.uint(NO_CORRECTIONS)

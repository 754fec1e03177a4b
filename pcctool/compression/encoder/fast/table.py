"""Writing the columns of a block with the fast coder. Scales are found once a table, and nothing is coded twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.columns.choices import Distinct, bridged, scaled_record, start_record
from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.compression.encoder.fast.integers import write_integers
from pcctool.compression.stream.columns.block import BY_ROW, FAST, FAST_DICTIONARY, NO_CORRECTIONS
from pcctool.compression.stream.columns.scales import BITS, FLOAT, Scale, to_bits
from pcctool.compression.stream.fast.integers import MAX_CLASSES, History
from pcctool.compression.stream.wire import Writer

_SAMPLE_ROWS = 1000
_ROWS_PER_ENTRY = 12  # of a dictionary, at least


FLAG, CLOCK, OTHER = range(3)  # kinds of column, in the order of coding


class Plan(NamedTuple):
    """How to store one column."""

    column: int
    scale: Scale
    kind: int
    sparse: bool  # whether it seems to use few of its scale's values


def plan_columns(columns: Sequence[np.ndarray], has_xyz: bool, known: Mapping[int, Scale]) -> list[Plan]:
    """Return plans in the order of coding: flags tell where a point lies, and clocks how far it is from the last."""
    with np.errstate(all="ignore"):
        plans = [_plan(index, column, known.get(index), has_xyz and index < 3) for index, column in enumerate(columns)]
    return sorted(plans, key=lambda plan: plan.kind)


def fast_records(columns: Sequence[np.ndarray], plans: list[Plan], stride: int) -> list[bytes]:
    """Return the record of each planned column of a block. A record depends only on those before it."""
    history, writers = History(len(columns[0]), stride), [Writer().uint(plan.column) for plan in plans]
    with np.errstate(all="ignore"):
        for writer, plan in zip(writers, plans, strict=True):
            _write_column(writer, history, np.ascontiguousarray(columns[plan.column]), plan)
    return [writer.getvalue() for writer in writers]


def _plan(index: int, column: np.ndarray, known: Scale | None, is_axis: bool) -> Plan:
    scale = detect_scale(column, known)
    scale = Scale(BITS) if scale.kind == FLOAT else scale
    sample = np.sort(scale.indices(column[:: len(column) // _SAMPLE_ROWS + 1]))
    gaps = np.diff(sample)
    is_flag, is_clock = int(sample[-1]) - int(sample[0]) < MAX_CLASSES, column.itemsize == 8 and not is_axis
    sparse = not is_flag and 5 * np.count_nonzero(gaps == 1) < np.count_nonzero(gaps) < 0.6 * len(gaps)
    return Plan(index, scale, FLAG if is_flag else CLOCK if is_clock else OTHER, bool(sparse))


def _write_column(writer: Writer, history: History, values: np.ndarray, plan: Plan) -> None:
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

"""Choosing how to store each column of a block. None of this is part of the format: `block` reads any choice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import zstandard

from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.compression.stream.columns.block import (
    BY_KEY,
    BY_ROW,
    DICTIONARY,
    NO_CORRECTIONS,
    PALETTE,
    PIXELS,
    PREDICTED,
    SCALED,
    UNIT,
    Block,
    Links,
)
from pcctool.compression.stream.columns.scales import BITS, FLOAT, Scale, to_bits
from pcctool.compression.stream.wire import Writer

if TYPE_CHECKING:
    from pcctool.compression.stream.columns.predictor import Trace

PREDICTED_FROM = 3000  # rows; fewer would not repay the time that Numba takes to start
_SAMPLE_ROWS, _TRIAL_ROWS = 4000, 800


def write_columns(
    writer: Writer, block: Block, columns: Sequence[np.ndarray], known: Mapping[int, Scale], *, has_xyz: bool
) -> None:
    """Append the columns that the block lacks. The first three may be coordinates; `known` scales may fit theirs."""
    grids = {grid.axis: number for number, grid in enumerate(block.grids) if grid.axis >= 0}
    with np.errstate(all="ignore"):
        units = _unit_vectors(columns) if block.count >= PREDICTED_FROM else {}
        rays: dict[int, tuple[int, ...]] = {1: (0,), 2: (0, 1)} if has_xyz and not grids else {}
        missing = [index for index in range(len(columns)) if index not in block.columns]
        for index in sorted(missing, key=lambda index: index in grids or index in units):
            values = np.ascontiguousarray(columns[index])
            writer.uint(index)
            if index in grids:
                writer.uint(PIXELS).uint(grids[index])
                writer.raw(_corrections(values, *block.on_grid(block.grids[grids[index]], values.dtype)))
            elif index in units:
                negative = np.signbit(values).astype(np.int64)
                writer.uint(UNIT).uint(units[index][0]).uint(units[index][1]).raw(pack(negative))
                writer.raw(_corrections(values, block.completing(units[index], negative, values.dtype), None))
            else:
                divisors = rays.get(index, ())
                divisors = divisors if block.columns.keys() >= set(divisors) else ()
                writer.raw(_best_record(block, values, detect_scale(values, known.get(index)), divisors))
            block.columns[index] = values


def _unit_vectors(columns: Sequence[np.ndarray]) -> dict[int, tuple[int, ...]]:
    """Map the largest component of each run of three columns that holds unit vectors to the other two."""
    found: dict[int, tuple[int, ...]] = {}
    for first in range(len(columns) - 2):
        trio = range(first, first + 3)
        if all(columns[index].dtype.kind == "f" for index in trio):
            sample = np.stack([columns[index][:: len(columns[index]) // 200 + 1] for index in trio], dtype=np.float64)
            taken = {index for last, others in found.items() for index in (last, *others)}
            tolerance = 8 * np.finfo(columns[first].dtype).eps
            if taken.isdisjoint(trio) and np.mean(abs((sample**2).sum(axis=0) - 1) < tolerance) > 0.8:
                last = trio[np.nansum(np.log(abs(sample) + 1e-4), axis=1).argmax()]
                if len(np.unique(sample[0])) > 100:
                    found[last] = tuple(index for index in trio if index != last)
    return found


def _best_record(block: Block, values: np.ndarray, scale: Scale, divisors: tuple[int, ...]) -> bytes:
    """Return the shorter of the library's record and a predicted one; a sample often rules one of them out."""
    plain = Scale(BITS) if scale.kind == FLOAT else scale
    sample = values[len(values) // 2 :][:_SAMPLE_ROWS]
    estimate = len(scaled_record(sample, plain)) * len(values) / len(sample) if len(values) >= PREDICTED_FROM else 0
    simple = bytes([SCALED]) + scaled_record(values, plain) if estimate < len(values) / 14 else None
    if simple and (len(values) < PREDICTED_FROM or len(simple) < len(values) / 14):
        return simple
    distinct = Distinct.of(values)
    record, trace = _dictionary(block, distinct, scale) or _predicted(block, values, scale, divisors)
    if not simple and len(record) > min(0.95 * estimate, 0.8 * len(zstandard.compress(values.tobytes(), -9))):
        simple = bytes([SCALED]) + scaled_record(values, plain)
    others = [simple, _palette(distinct, plain) if len(record) > len(values) else None]
    best = min([*filter(None, others), record], key=len)
    if best is record:
        block.keep(trace)
    return best


class Distinct(NamedTuple):
    """A column that repeats its values."""

    table: np.ndarray  # rising
    uses: np.ndarray  # of each value in the table
    places: np.ndarray  # of each row in the table

    @classmethod
    def of(cls, values: np.ndarray) -> Distinct | None:
        from pcctool.compression.stream.columns.repeats import number_distinct

        if len(np.unique(sample := values[:: len(values) // 1000 + 1])) > 0.9 * len(sample):
            return None
        firsts, places = number_distinct(to_bits(values))
        order = np.argsort(to_bits(values[firsts]))
        return cls(values[firsts[order]], np.bincount(places)[order], np.argsort(order)[places])


def start_record(values: np.ndarray, scale: Scale) -> tuple[Writer, np.ndarray]:
    """Start a record with the scale and the values that it has no index for."""
    writer, holes = Writer(), scale.holes(values)
    scale.write(writer)
    rows = np.flatnonzero(holes)
    writer.uint(len(rows))
    if len(rows):
        writer.raw(pack(np.diff(rows, prepend=0))).raw(pack(to_bits(values[rows])))
    return writer, holes


def bridged(indices: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Return the indices with each hole given the one before it, which costs least."""
    if not holes.any():
        return indices
    return np.where(holes, 0, indices)[np.maximum.accumulate(np.where(holes, 0, np.arange(len(holes))))]


def scaled_record(values: np.ndarray, scale: Scale) -> bytes:
    """Return a column as packed indices on a scale."""
    writer, holes = start_record(values, scale)
    indices = bridged(scale.indices(values), holes)
    corrections = _corrections(values, scale.values(indices, values.dtype), None, holes)
    record = writer.raw(pack(indices)).raw(corrections).getvalue()
    if len(corrections) > len(values) // 8 + 1:  # the scale fits badly
        return min(record, scaled_record(values, Scale(BITS)), key=len)
    return record


def _predicted(block: Block, values: np.ndarray, scale: Scale, divisors: tuple[int, ...]) -> tuple[bytes, Trace]:
    writer, holes = start_record(values, scale)
    indices = scale.indices(values)
    trace = _write_indices(writer, block, indices, holes, scale.segments(values.dtype), divisors)
    writer.raw(_corrections(values, scale.values(indices, values.dtype), indices, holes))
    return bytes([PREDICTED]) + writer.getvalue(), trace


def _dictionary(block: Block, distinct: Distinct | None, scale: Scale) -> tuple[bytes, Trace] | None:
    """Predict places in a sorted table, if the column has few values and most have no direct neighbour on its scale."""
    if distinct is None or len(distinct.table) > block.count // 12:
        return None
    table, uses, places = distinct
    if uses[1:][np.diff(scale.indices(table)) == 1].sum() > 0.6 * block.count:
        return None
    writer = Writer().uint(DICTIONARY).uint(len(table)).raw(scaled_record(table, scale))
    trace = _write_indices(writer, block, places, np.zeros(block.count, bool), Scale(BITS).segments(table.dtype), ())
    return writer.getvalue(), trace


def _palette(distinct: Distinct | None, scale: Scale) -> bytes | None:
    """Store places in a table that has its common values first, as suits vertices of which most lie on a grid."""
    if distinct is None or len(distinct.table) <= len(distinct.places) // 12:
        return None
    table, uses, places = distinct
    order = np.argsort(uses < 8, kind="stable")
    writer = Writer().uint(PALETTE).uint(len(table)).raw(scaled_record(table[order], scale))
    return writer.raw(pack(np.argsort(order)[places])).getvalue()


def _write_indices(
    writer: Writer,
    block: Block,
    indices: np.ndarray,
    holes: np.ndarray,
    segments: np.ndarray,
    divisors: tuple[int, ...],
) -> Trace:
    """Predict the indices with the links that do best on some rows in the middle."""
    from pcctool.compression.stream.rangecoder import Coder

    def coded(links: Links, rows: range) -> tuple[bytes, Trace]:
        coder = Coder()
        trace = block.predict(coder, indices, holes, segments, links, rows)
        return coder.finish(), trace

    options = dict.fromkeys(Links(guides, by) for by in ((), divisors) for guides in (block.guides, 0))
    trial = range(block.count // 2, block.count // 2 + _TRIAL_ROWS)
    links = min(options, key=lambda links: len(coded(links, trial)[0])) if len(options) > 1 else Links()
    data, trace = coded(links, range(block.count))
    writer.uint(links.guides).uint(len(links.divisors))
    for index in links.divisors:
        writer.uint(index)
    writer.blob(data)
    return trace


def _corrections(
    values: np.ndarray, formula: np.ndarray, keys: np.ndarray | None, holes: np.ndarray | None = None
) -> bytes:
    corrections = to_bits(values) - to_bits(formula)
    if holes is not None:
        corrections[holes] = 0
    if not corrections.any():
        return bytes([NO_CORRECTIONS])
    if keys is not None:
        from pcctool.compression.stream.columns.repeats import number_distinct

        firsts, places = number_distinct(keys)
        if (corrections[firsts][places] == corrections).all():
            return bytes([BY_KEY]) + pack(corrections[firsts])
    return bytes([BY_ROW]) + pack(corrections)

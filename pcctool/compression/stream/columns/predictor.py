"""Coding a column of integers from the rows before it: along the scan, or the nearest in space.

Eight fixed predictors are blended by how well each did at the neighbours and, if there is one, in the related column
just coded (its guide). A filter that learns as it goes then corrects the blend. With a divisor, such as depth for x, it
is the quotient that is predicted, since that is constant along a ray from the sensor.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.columns import residuals
from pcctool.compression.stream.columns.residuals import (
    ESCAPE,
    FIRST_MATCH,
    SECOND_MATCH,
    code_distance,
    code_token,
    token_of,
)
from pcctool.compression.stream.rangecoder import Coder
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import f32, fill, i64, inlined, kernel, least, load, pack, store, total, vabs, vmax, vmin

NEIGHBOURS, CLASSES = 6, 64


class Neighbours(NamedTuple):
    """The earlier rows that predict each of N rows."""

    rows: np.ndarray  # (N, NEIGHBOURS) uint32, most telling first; 0 for row 0
    classes: np.ndarray  # (N,) uint8 below CLASSES: rows of one class have their neighbours in like places
    mixtures: np.ndarray  # (NEIGHBOURS, 8) float32: the neighbours' shares in each predictor


class Trace(NamedTuple):
    """How the prediction of a column went, for the column that it guides."""

    errors: np.ndarray  # (N, 8) float32: of each predictor, in units of the blend's usual error there
    tokens: np.ndarray  # (N,) uint8
    indices: np.ndarray  # (N,) int64

    @classmethod
    def blank(cls, count: int) -> Trace:
        """Return the trace of no column."""
        return cls(np.zeros((count, 8), f32), np.zeros(count, np.uint8), np.zeros(count, np.int64))


class Column(NamedTuple):
    """What both sides know about a column before it is coded."""

    holes: np.ndarray  # (N,) bool: rows that are passed over
    ladder: np.ndarray  # from Scale.ladder
    divisor: np.ndarray  # (N,) float64, or empty for none
    guides: int  # how many of the two columns before it are related to it


def code(
    coder: Coder, indices: np.ndarray, column: Column, near: Neighbours, earlier: tuple[Trace, Trace], rows: range
) -> Trace:
    """Encode the given rows of (N,) int64 `indices`, or decode into them. Holes get the index before them."""
    count = len(indices)
    coder.reserve(9 * len(rows))
    trace = Trace(np.empty((count, 8), f32), np.zeros(count, np.uint8), indices)
    history = np.empty(count), np.empty((count, 8), f32), np.empty((count, 2), f32)
    for array in history:
        array[rows.start] = 0  # the first row is its own neighbour
    models = aligned(residuals.first_logits()), np.zeros((CLASSES, 16), f32), np.zeros(96, f32)
    _code(coder.state, coder.words, rows.start, rows.stop, column, near, *earlier, trace, *history, *models)
    if coder.decoding:
        coder.check()
    return trace


@inlined
def _log2(value: float) -> float:
    """Return the logarithm of a positive number to within 0.09."""
    return f32(f32(value).view(np.int32)) * f32(2.0**-23) - f32(127)


@inlined
def _value_of(index: int, ladder: np.ndarray, rung: int) -> float:
    if len(ladder) == 1:
        return np.float64(index)
    size = abs(np.float64(index))
    while rung > 0 and size < ladder[rung, 2]:
        rung -= 1
    while rung + 1 < len(ladder) and size >= ladder[rung + 1, 2]:
        rung += 1
    value = ladder[rung, 0] + np.float64(abs(index) - i64(ladder[rung, 2])) * ladder[rung, 1]
    return -value if index < 0 else value


@inlined
def _index_of(value: float, ladder: np.ndarray, rung: int) -> tuple[int, int, int]:
    """Return the index nearest to a value, which quarter of that index's interval it is in, and its rung."""
    size = abs(value) if abs(value) < 1e18 else 0.0
    if len(ladder) == 1:
        quarters = i64(np.floor(value * 4 + 2)) if size else 2
        return quarters >> 2, quarters & 3, 0
    while rung > 0 and size < ladder[rung, 0]:
        rung -= 1
    while rung + 1 < len(ladder) and size >= ladder[rung + 1, 0]:
        rung += 1
    quarters = i64(min(max((size - ladder[rung, 0]) / ladder[rung, 1], 0.0), 1e18) * 4 + 2)
    index = i64(ladder[rung, 2]) + (quarters >> 2)
    return (-index, ~quarters & 3, rung) if value < 0 else (index, quarters & 3, rung)


@kernel
def _code(
    state: np.ndarray,
    words: np.ndarray,
    start: int,
    stop: int,
    column: Column,
    near: Neighbours,
    guide: Trace,
    older: Trace,
    trace: Trace,
    signal: np.ndarray,  # (N,) value over divisor
    misses: np.ndarray,  # (N, 8) the size of each predictor's error
    outcomes: np.ndarray,  # (N, 2) the final error, and the logarithm of its size
    logits: np.ndarray,
    filters: np.ndarray,
    work: np.ndarray,
) -> None:
    indices, ladder, tokens = trace.indices, column.ladder, trace.tokens
    lately, usual_size, unit, rung = fill(0, 8), f32(0), f32(1), i64(0)
    for row in range(start, stop):
        i, low = np.uint32(row), np.uint32(start)  # unsigned, so that indexing needs no test for negative numbers
        a, b, c, d = (
            max(near.rows[i, 0], low),
            max(near.rows[i, 1], low),
            max(near.rows[i, 2], low),
            max(near.rows[i, 3], low),
        )
        closest = b if work[81] < work[80] else a
        if column.holes[i]:
            indices[i], signal[i] = indices[a] if i else 0, signal[closest]
            outcomes[i, 0], outcomes[i, 1] = 0, outcomes[closest, 1]
            store(trace.errors, 8 * i, fill(0, 8))
            store(misses, 8 * i, load(misses, 8 * closest, 8))
            continue

        # Blend the predictors, as offsets from the neighbour that has lately been closest.
        base = signal[closest]
        guesses = load(near.mixtures, 0, 8) * (signal[a] - base)
        for k in range(1, NEIGHBOURS):
            guesses += load(near.mixtures, 8 * k, 8) * (signal[max(near.rows[i, k], low)] - base)
        record = load(misses, 8 * a, 8) + load(misses, 8 * b, 8) + load(misses, 8 * c, 8) + load(misses, 8 * d, 8)
        record = record * 0.125 + lately * 0.4 + unit * f32(0.1)
        spread = least(record)
        hints, older_hints = load(guide.errors, 8 * i, 8), load(older.errors, 8 * i, 8)
        if column.guides:
            record *= vabs(hints) + 0.6
        shares = least(record) / record
        shares *= shares
        shares = vmax(shares * shares, 1e-9)
        shares *= f32(1) / total(shares)
        blend = total(shares * guesses)

        # Correct the blend, from inputs in units of its usual error.
        scale = f32(1) / spread
        hint = total(shares * hints) if column.guides > 0 else f32(0)
        older_hint = total(shares * older_hints) if column.guides > 1 else f32(0)
        own, place = vmin(vmax((guesses - blend) * scale, -2), 2), 16 * near.classes[i]
        others = pack(
            (
                hint,
                older_hint,
                min(max(hint, f32(-1)), f32(1)),
                outcomes[a, 0],
                outcomes[b, 0],
                outcomes[c, 0],
                f32(0),
                f32(0),
            )
        )
        offset = blend + total(own * load(filters, place, 8) + others * load(filters, place + 8, 8)) * spread
        divisor = column.divisor[i] if len(column.divisor) else 1.0
        expected, quarter, rung = _index_of((base + offset) * divisor, ladder, rung)

        # Estimate the logarithm of the error's size, in indices, and code the error.
        unit = f32(ladder[rung, 1] / abs(divisor))
        around = outcomes[a, 1] + outcomes[b, 1] + outcomes[c, 1] + outcomes[d, 1]
        size = around * f32(0.125) + usual_size * f32(0.5) - _log2(unit)
        if column.guides:
            size += f32(0.45) * _log2(abs(hint) + f32(0.7))
        size = min(max(size, f32(-2)), f32(50)) if size < 1e9 else f32(0)
        shift = max(i64(size - f32(0.5)), 0)
        band = i64((size - f32(shift) + f32(2)) * f32(4.5))
        first, second = (indices[a], indices[c if indices[b] == indices[a] else b]) if i else (0, 0)
        coarse = (band >> 2) + 4 * (shift > 0)
        distance = indices[i] - expected
        token = token_of(distance, shift)
        if not residuals.is_exact(token, shift):
            token = FIRST_MATCH if indices[i] == first else SECOND_MATCH if indices[i] == second else token
        same = i64(guide.indices[i] == guide.indices[a])
        contexts = (
            min(shift, 3) * 128 + band * 8 + quarter * 2 + same,
            token_of(first - expected, shift) * 16 + coarse * 2 + same,
            token_of(second - expected, shift) * 16 + coarse * 2 + (indices[c] == first and i > 0),
            guide.tokens[i] * 16 + _SIZE_CLASS[older.tokens[i]] * 2 + (band > 7),
            (_SIZE_CLASS[tokens[a]] * 8 + _SIZE_CLASS[tokens[b]]) * 8 + _SIZE_CLASS[tokens[c]],
            first + (0 if column.guides else 37 * guide.indices[i]) & 255
            if band < 4
            else 256 + (expected & 255) * (shift < 2),
        )
        rate = f32(0.02) + f32(360) / f32(i - start + 2000)
        token = tokens[i] = code_token(state, words, logits, contexts, rate, work, token)
        if token > ESCAPE:
            index = first if token == FIRST_MATCH else second
        else:
            index = expected + code_distance(state, words, token, shift, distance)
        indices[i] = index

        # Learn.
        signal[i] = _value_of(index, ladder, rung) / divisor
        actual = f32(signal[i] - base)
        errors = actual - guesses
        store(misses, 8 * i, vabs(errors))
        store(trace.errors, 8 * i, vmin(vmax(errors * scale, -1e6), 1e6))
        lately += (vmin(vabs(errors), record * 4 + spread * 4) + unit * f32(0.01) - lately) * 0.05
        store(work, 80, lately)
        error = min(max((actual - offset) * scale, f32(-1)), f32(1))
        outcomes[i, 0], outcomes[i, 1] = error, _log2(abs(actual - offset) + unit * f32(0.35))
        usual_size += (outcomes[i, 1] - usual_size) * max(f32(0.08), f32(1) / f32(i - start + 1))
        step = error * f32(0.006) / (f32(1) + total(own * own + others * others) * f32(0.1))
        store(filters, place, load(filters, place, 8) + own * step)
        store(filters, place + 8, load(filters, place + 8, 8) + others * step)


_SIZE_CLASS = np.array(
    [6] * 3 + [5] * 3 + [4] * 3 + [3, 3, 3, 2, 1, 0, 1, 2, 3, 3, 3] + [4] * 3 + [5] * 3 + [6] * 4 + [7, 7]
)

"""Coding a column of integers from the rows before it: along the scan, or the nearest in space.

Eight fixed predictors are blended by how well each did at the neighbours and, if there is one, in the related column
just coded (its guide). A filter that learns as it goes then corrects the blend. With a divisor, such as depth for x, it
is the quotient that is predicted, since that is constant along a ray from the sensor.
"""

from __future__ import annotations

from typing import Any, NamedTuple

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
from pcctool.runtime.lanes import (
    Vector,
    f32,
    fill,
    i64,
    inlined,
    kernel,
    least,
    load,
    pack,
    store,
    total,
    vabs,
    vmax,
    vmin,
)

NEIGHBOURS, CLASSES = 6, 64
_VALUE, _SPACING, _INDEX = range(3)  # columns of a scale's segments
Row = Any  # a uint32, so that indexing needs no test for negative numbers
_ERROR, _LOG_SIZE = range(2)  # columns of _Memory.outcomes
# By token, the size of its distance, in eight classes.
_SIZE_CLASS = np.array(
    [6] * 3 + [5] * 3 + [4] * 3 + [3, 3, 3, 2, 1, 0, 1, 2, 3, 3, 3] + [4] * 3 + [5] * 3 + [6] * 4 + [7, 7]
)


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
    segments: np.ndarray  # from Scale.segments
    divisor: np.ndarray  # (N,) float64, or empty for none
    guides: int  # how many of the two columns before it are related to it


class _Memory(NamedTuple):
    """What the rows so far have taught."""

    signal: np.ndarray  # (N,) float64: value over divisor
    misses: np.ndarray  # (N, 8): the size of each predictor's error
    outcomes: np.ndarray  # (N, 2): the final error, and the logarithm of its size
    lately: np.ndarray  # (8,): each predictor's running error
    filters: np.ndarray  # (CLASSES, 16): the weights that correct the blend
    logits: np.ndarray  # of the tokens
    token_counts: np.ndarray  # (TOKENS,) working space


class _Job(NamedTuple):
    """All that the steps of coding a row share."""

    state: np.ndarray  # of the range coder
    words: np.ndarray
    start: int  # the first row; none before it is looked at
    column: Column
    near: Neighbours
    guide: Trace  # of the last column
    older: Trace  # of the one before it
    trace: Trace
    memory: _Memory


class _Rows(NamedTuple):
    """A row and its neighbours."""

    own: Row
    a: Row  # the four most telling
    b: Row
    c: Row
    d: Row
    closest: Row  # whichever of a and b has lately been closer


class _Blend(NamedTuple):
    """The predictors' guesses, as offsets from the closest neighbour, and their weighted mean."""

    base: float
    guesses: Vector
    expected_misses: Vector
    shares: Vector
    spread: float  # the usual error of the best predictor
    mean: float


class _Correction(NamedTuple):
    """The filter's inputs, in units of the blend's spread, and the corrected offset."""

    from_guesses: Vector
    from_errors: Vector
    hint: float  # the blend's error in the guide
    offset: float


class _Expectation(NamedTuple):
    """The index that a row should have, and how sure that is."""

    centre: int
    quarter: int  # of that index's interval, in which the prediction lies
    shift: int  # the distance is counted in steps of 2^shift
    band: int  # its expected size in those steps, on a logarithmic scale


def code(
    coder: Coder, indices: np.ndarray, column: Column, near: Neighbours, earlier: tuple[Trace, Trace], rows: range
) -> Trace:
    """Encode the given rows of (N,) int64 `indices`, or decode into them. Holes get the index before them."""
    count = len(indices)
    coder.reserve(9 * len(rows))
    trace = Trace(np.empty((count, 8), f32), np.zeros(count, np.uint8), indices)
    by_row = np.empty(count), np.empty((count, 8), f32), np.empty((count, 2), f32)
    for array in by_row:
        array[rows.start] = 0  # the first row is its own neighbour
    learned = np.zeros(8, f32), np.zeros((CLASSES, 16), f32), aligned(residuals.first_logits())
    memory = _Memory(*by_row, *learned, np.zeros(residuals.TOKENS, f32))
    _code_rows(_Job(coder.state, coder.words, rows.start, column, near, *earlier, trace, memory), rows.stop)
    if coder.decoding:
        coder.check()
    return trace


@kernel
def _code_rows(job: _Job, stop: int) -> None:
    column, outcomes = job.column, job.memory.outcomes
    usual_size, unit, segment = f32(0), f32(1), i64(0)  # `unit` is the signal's step from one index to the next
    for row in range(job.start, stop):
        rows = _neighbours_of(job, row)
        if column.holes[rows.own]:
            _pass_over(job, rows)
            continue
        blend = _blend(job, rows, unit)
        correction = _correct(job, rows, blend)
        divisor = column.divisor[rows.own] if len(column.divisor) else 1.0
        centre, quarter, segment = _index_of((blend.base + correction.offset) * divisor, column.segments, segment)
        unit = f32(column.segments[segment, _SPACING] / abs(divisor))
        shift, band = _expected_distance(job, rows, usual_size, unit, correction.hint)
        index = job.trace.indices[rows.own] = _code_index(job, rows, _Expectation(centre, quarter, shift, band))
        job.memory.signal[rows.own] = _value_of(index, column.segments, segment) / divisor
        _learn(job, rows.own, blend, correction, unit)
        usual_size += (outcomes[rows.own, _LOG_SIZE] - usual_size) * max(f32(0.08), f32(1) / f32(row - job.start + 1))


@inlined
def _neighbours_of(job: _Job, row: int) -> _Rows:
    own, low, near = np.uint32(row), np.uint32(job.start), job.near.rows
    a, b, c, d = max(near[own, 0], low), max(near[own, 1], low), max(near[own, 2], low), max(near[own, 3], low)
    return _Rows(own, a, b, c, d, b if job.memory.lately[1] < job.memory.lately[0] else a)


@inlined
def _pass_over(job: _Job, rows: _Rows) -> None:
    """Make a hole look like its neighbour to the rows after it."""
    memory, indices, own, closest = job.memory, job.trace.indices, rows.own, rows.closest
    indices[own], memory.signal[own] = indices[rows.a] if own else 0, memory.signal[closest]
    memory.outcomes[own, _ERROR], memory.outcomes[own, _LOG_SIZE] = 0, memory.outcomes[closest, _LOG_SIZE]
    store(job.trace.errors, 8 * own, fill(0, 8))
    store(memory.misses, 8 * own, load(memory.misses, 8 * closest, 8))


@inlined
def _blend(job: _Job, rows: _Rows, unit: float) -> _Blend:
    """Weigh each predictor by the inverse fourth power of its misses at the neighbours, lately, and in the guide."""
    near, signal, misses, (own, a, b, c, d, closest) = job.near, job.memory.signal, job.memory.misses, rows
    base = signal[closest]
    guesses = load(near.mixtures, 0, 8) * (signal[a] - base)
    for k in range(1, NEIGHBOURS):
        guesses += load(near.mixtures, 8 * k, 8) * (signal[max(near.rows[own, k], np.uint32(job.start))] - base)
    expected = load(misses, 8 * a, 8) + load(misses, 8 * b, 8) + load(misses, 8 * c, 8) + load(misses, 8 * d, 8)
    expected = expected * 0.125 + load(job.memory.lately, 0, 8) * 0.4 + unit * f32(0.1)
    spread = least(expected)
    if job.column.guides:
        expected *= vabs(load(job.guide.errors, 8 * own, 8)) + 0.6
    shares = least(expected) / expected
    shares *= shares
    shares = vmax(shares * shares, 1e-9)
    shares *= f32(1) / total(shares)
    return _Blend(base, guesses, expected, shares, spread, total(shares * guesses))


@inlined
def _correct(job: _Job, rows: _Rows, blend: _Blend) -> _Correction:
    """Apply the filter of the row's class to the guesses, and to the errors in the guides and at the neighbours."""
    outcomes, filters, place = job.memory.outcomes, job.memory.filters, 16 * job.near.classes[rows.own]
    hint = total(blend.shares * load(job.guide.errors, 8 * rows.own, 8)) if job.column.guides > 0 else f32(0)
    older_hint = total(blend.shares * load(job.older.errors, 8 * rows.own, 8)) if job.column.guides > 1 else f32(0)
    from_guesses = vmin(vmax((blend.guesses - blend.mean) * (f32(1) / blend.spread), -2), 2)
    at_a, at_b, at_c = outcomes[rows.a, _ERROR], outcomes[rows.b, _ERROR], outcomes[rows.c, _ERROR]
    from_errors = pack((hint, older_hint, min(max(hint, f32(-1)), f32(1)), at_a, at_b, at_c, f32(0), f32(0)))
    change = total(from_guesses * load(filters, place, 8) + from_errors * load(filters, place + 8, 8))
    return _Correction(from_guesses, from_errors, hint, blend.mean + change * blend.spread)


@inlined
def _expected_distance(job: _Job, rows: _Rows, usual_size: float, unit: float, hint: float) -> tuple[int, int]:
    """Estimate the logarithm of the error's size, in indices. Return it as an _Expectation's shift and band."""
    outcomes, (_, a, b, c, d, _) = job.memory.outcomes, rows
    around = outcomes[a, _LOG_SIZE] + outcomes[b, _LOG_SIZE] + outcomes[c, _LOG_SIZE] + outcomes[d, _LOG_SIZE]
    size = around * f32(0.125) + usual_size * f32(0.5) - _log2(unit)
    if job.column.guides:
        size += f32(0.45) * _log2(abs(hint) + f32(0.7))
    size = min(max(size, f32(-2)), f32(50)) if size < 1e9 else f32(0)
    shift = max(i64(size - f32(0.5)), 0)
    return shift, i64((size - f32(shift) + f32(2)) * f32(4.5))


@inlined
def _code_index(job: _Job, rows: _Rows, expected: _Expectation) -> int:
    """Code a row's index by its distance from the expected one, or as a repeat of a neighbour's, and return it."""
    indices, memory, own, shift = job.trace.indices, job.memory, rows.own, expected.shift
    first = indices[rows.a] if own else 0
    second = indices[rows.c if indices[rows.b] == first else rows.b] if own else 0
    distance = indices[own] - expected.centre
    token = token_of(distance, shift)
    if not residuals.is_exact(token, shift):
        token = FIRST_MATCH if indices[own] == first else SECOND_MATCH if indices[own] == second else token
    contexts, rate = _contexts(job, rows, expected, first, second), f32(0.02) + f32(360) / f32(own - job.start + 2000)
    token = code_token(job.state, job.words, memory.logits, contexts, rate, memory.token_counts, token)
    job.trace.tokens[own] = token
    if token > ESCAPE:
        return first if token == FIRST_MATCH else second
    return expected.centre + code_distance(job.state, job.words, token, shift, distance)


@inlined
def _contexts(job: _Job, rows: _Rows, expected: _Expectation, first: int, second: int) -> tuple[int, ...]:
    """Return a row of logits in each context, given the two indices that a match would repeat."""
    guide, tokens, own, (centre, quarter, shift, band) = job.guide, job.trace.tokens, rows.own, expected
    coarse, guide_repeats = (band >> 2) + 4 * (shift > 0), i64(guide.indices[own] == guide.indices[rows.a])
    by_size = min(shift, 3) * 128 + band * 8 + quarter * 2 + guide_repeats
    by_first = token_of(first - centre, shift) * 16 + coarse * 2 + guide_repeats
    by_second = token_of(second - centre, shift) * 16 + coarse * 2 + (job.trace.indices[rows.c] == first and own > 0)
    by_guides = guide.tokens[own] * 16 + _SIZE_CLASS[job.older.tokens[own]] * 2 + (band > 7)
    by_neighbours = (_SIZE_CLASS[tokens[rows.a]] * 8 + _SIZE_CLASS[tokens[rows.b]]) * 8 + _SIZE_CLASS[tokens[rows.c]]
    if band < 4:  # a column of labels, in which the values themselves tell
        by_value = first + (0 if job.column.guides else 37 * guide.indices[own]) & 255
    else:
        by_value = 256 + (centre & 255) * (shift < 2)
    return by_size, by_first, by_second, by_guides, by_neighbours, by_value


@inlined
def _learn(job: _Job, own: int, blend: _Blend, correction: _Correction, unit: float) -> None:
    """Record how each predictor did at a row, and move its class's filter by normalised least mean squares."""
    memory, scale = job.memory, f32(1) / blend.spread
    actual = f32(memory.signal[own] - blend.base)
    errors, lately = actual - blend.guesses, load(memory.lately, 0, 8)
    store(memory.misses, 8 * own, vabs(errors))
    store(job.trace.errors, 8 * own, vmin(vmax(errors * scale, -1e6), 1e6))
    tamed = vmin(vabs(errors), blend.expected_misses * 4 + blend.spread * 4)
    store(memory.lately, 0, lately + (tamed + unit * f32(0.01) - lately) * 0.05)
    error = memory.outcomes[own, _ERROR] = min(max((actual - correction.offset) * scale, f32(-1)), f32(1))
    memory.outcomes[own, _LOG_SIZE] = _log2(abs(actual - correction.offset) + unit * f32(0.35))
    from_guesses, from_errors, place = correction.from_guesses, correction.from_errors, 16 * job.near.classes[own]
    step = error * f32(0.006) / (f32(1) + total(from_guesses * from_guesses + from_errors * from_errors) * f32(0.1))
    store(memory.filters, place, load(memory.filters, place, 8) + from_guesses * step)
    store(memory.filters, place + 8, load(memory.filters, place + 8, 8) + from_errors * step)


@inlined
def _log2(value: float) -> float:
    """Return the logarithm of a positive number to within 0.09."""
    return f32(f32(value).view(np.int32)) * f32(2.0**-23) - f32(127)


@inlined
def _value_of(index: int, segments: np.ndarray, segment: int) -> float:
    """Return the value of an index. The search for its segment starts at the given one."""
    if len(segments) == 1:
        return np.float64(index)
    size = abs(np.float64(index))
    while segment > 0 and size < segments[segment, _INDEX]:
        segment -= 1
    while segment + 1 < len(segments) and size >= segments[segment + 1, _INDEX]:
        segment += 1
    steps = np.float64(abs(index) - i64(segments[segment, _INDEX]))
    value = segments[segment, _VALUE] + steps * segments[segment, _SPACING]
    return -value if index < 0 else value


@inlined
def _index_of(value: float, segments: np.ndarray, segment: int) -> tuple[int, int, int]:
    """Return the index nearest to a value, which quarter of that index's interval it is in, and its segment."""
    size = abs(value) if abs(value) < 1e18 else 0.0
    if len(segments) == 1:
        quarters = i64(np.floor(value * 4 + 2)) if size else 2
        return quarters >> 2, quarters & 3, 0
    while segment > 0 and size < segments[segment, _VALUE]:
        segment -= 1
    while segment + 1 < len(segments) and size >= segments[segment + 1, _VALUE]:
        segment += 1
    quarters = i64(min(max((size - segments[segment, _VALUE]) / segments[segment, _SPACING], 0.0), 1e18) * 4 + 2)
    index = i64(segments[segment, _INDEX]) + (quarters >> 2)
    return (-index, ~quarters & 3, segment) if value < 0 else (index, quarters & 3, segment)

"""Fitting the prediction of a column of integers, and writing it."""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.encoder.fast.tokens import write_tokens
from pcctool.compression.stream.columns.repeats import number_distinct
from pcctool.compression.stream.fast.integers import (
    CONSTANT,
    DIRECT,
    LABELS,
    MARGIN,
    MAX_CLASSES,
    OTHER_STEP,
    STEPS,
    TERMS,
    WEIGHT_BITS,
    WEIGHTED,
    History,
    Prediction,
    predict,
    terms,
)
from pcctool.compression.stream.wire import Writer
from pcctool.runtime.lanes import f32, i64, inlined, kernel, leading_zeros

_SAMPLE_ROWS, _FITTING_ROUNDS = 1024, 10
_MOVES = np.array([64, -64, 32, -32, 12, -12, 3, -3])  # of a weight, in one round
_UNIT_COST = 1 << 15  # of one bit, in `_cost`
_BITS_BEYOND_LENGTH = 2.3  # what a residual usually costs besides the logarithm of its size
_GUIDING_STEP_BITS = 5  # the length that a usual step is scaled to, to suit the weights of the columns that it guides


def write_integers(writer: Writer, history: History, values: np.ndarray, last_kind: int = STEPS) -> None:
    """Append the next column of a block, given as int64."""
    low, high = int(values.min()), int(values.max())
    tokens = np.zeros(MARGIN + len(values), np.uint8)
    if low == high:
        writer.uint(CONSTANT).sint(low)
    elif high - low < MAX_CLASSES:  # each value can have a context of its own
        np.subtract(values, low, out=tokens[MARGIN:], casting="unsafe")
        write_tokens(writer.uint(LABELS).sint(low), LABELS, history, tokens)
        history.add(tokens[MARGIN:])
    else:
        padded = np.zeros(MARGIN + len(values), np.uint64)
        np.subtract(values, values[0], out=padded[MARGIN:].view(np.int64))
        sample, weights = np.empty((TERMS + 1, _SAMPLE_ROWS), np.float32), np.zeros(TERMS, np.int64)
        _sample_terms(padded, history.prediction(weights.tolist()), sample)
        step_bits = _bits_by_table(sample[TERMS])
        residual_bits = _descend(sample, weights) / (_UNIT_COST * _SAMPLE_ROWS) + _BITS_BEYOND_LENGTH
        if last_kind == STEPS and step_bits + 1 < residual_bits:
            _write_steps(writer.uint(STEPS).sint(values[0]), history, padded, tokens)
        else:
            _write_weighted(writer.uint(WEIGHTED).sint(values[0]), history, padded, tokens, weights.tolist())


def _bits_by_table(steps: np.ndarray) -> float:
    """Estimate what a step costs if those that recur in this sample have a table."""
    distinct, counts = np.unique(steps, return_counts=True)
    recurring, others = counts[counts > 1], distinct[counts == 1]
    named = -(recurring * np.log2(recurring / len(steps))).sum()
    return float(named + (np.log2(np.abs(others) + 1) + 2 * _BITS_BEYOND_LENGTH).sum()) / len(steps)


def _write_weighted(
    writer: Writer, history: History, values: np.ndarray, tokens: np.ndarray, weights: list[int]
) -> None:
    residuals, words = np.empty(history.count, np.uint64), np.empty(history.count + 1, np.uint64)
    bits = _tokenise(values, history.prediction(weights), residuals, tokens, words)
    write_tokens(writer, WEIGHTED, history, tokens)
    for weight in weights:
        writer.sint(weight)
    writer.blob(words[: bits // 64 + 1].astype("<u8", copy=False).tobytes()[: -(-bits // 8)])
    history.add(tokens[MARGIN:], residuals)


def _write_steps(writer: Writer, history: History, values: np.ndarray, tokens: np.ndarray) -> None:
    steps = np.diff(values[MARGIN - 1 :]).view(np.int64)
    firsts, places = number_distinct(steps)
    counts = np.bincount(places)
    recurring = np.flatnonzero(counts > 2)
    common = recurring[np.argsort(-counts[recurring], kind="stable")[:OTHER_STEP]]
    common = common[np.argsort(steps[firsts[common]])]
    token_of = np.full(len(firsts), OTHER_STEP, np.uint8)
    token_of[common] = np.arange(len(common))
    tokens[MARGIN:] = token_of.take(places)
    write_tokens(writer, STEPS, history, tokens)
    sizes = np.sort(np.abs(steps[:: len(steps) // 64 + 1].astype(float)))
    shift = max(int(sizes[len(sizes) * 3 // 4]).bit_length() - _GUIDING_STEP_BITS, 0)
    writer.uint(shift).uint(len(common))
    for gap in np.diff(steps[firsts[common]], prepend=0).tolist():
        writer.sint(gap)
    if len(others := steps[tokens[MARGIN:] == OTHER_STEP]):
        write_integers(writer, History(len(others), 2), others.cumsum(), last_kind=WEIGHTED)
    history.add(tokens[MARGIN:], (steps >> shift).view(np.uint64))


@kernel
def _sample_terms(values: np.ndarray, prediction: Prediction, sample: np.ndarray) -> None:
    """Fill a column of `sample` for each of some scattered rows: its terms, and then its step."""
    for k in range(_SAMPLE_ROWS):
        row = (k * 0x9E3779B1 & 0xFFFFFFFF) * (len(values) - MARGIN) >> 32
        known = terms(values, row, prediction)
        for term in range(TERMS):
            sample[term, k] = i64(known[term])
        sample[TERMS, k] = i64(values[MARGIN + row] - values[MARGIN + row - 1])


@inlined
def _cost(sample: np.ndarray, gaining: int, losing: int, move: float) -> int:
    """Return about the total length of the residuals if weight moves to one term, and from another if any."""
    cost, loss = 0, move if losing != gaining else f32(0)
    for k in range(_SAMPLE_ROWS):
        residual = sample[TERMS, k] - move * sample[unsigned(gaining), k] + loss * sample[unsigned(losing), k]
        cost += f32(abs(residual) + f32(0.7)).view(np.int32) >> 8  # a float's bits are nearly its logarithm + 127
    return cost - 127 * _UNIT_COST * _SAMPLE_ROWS


@kernel
def _descend(sample: np.ndarray, weights: np.ndarray) -> int:
    """Make the best move of the weights, again and again, and return the cost. Outliers would upset least squares."""
    unit = f32(1 / (1 << WEIGHT_BITS))
    least = _cost(sample, i64(0), i64(0), f32(0))
    for _ in range(_FITTING_ROUNDS):
        best, target = (0, 0, 0), least - _SAMPLE_ROWS * _UNIT_COST // 100
        for gaining in range(TERMS):
            for losing in range(TERMS):
                for move in _MOVES:
                    if losing == gaining or move * weights[losing] > 0:
                        cost = _cost(sample, gaining, losing, f32(move) * unit)
                        if cost < target:
                            best, target = (gaining, losing, move), cost
        gaining, losing, move = best
        if not move:
            break
        least, loss = target, move if losing != gaining else 0
        weights[gaining] += move
        weights[losing] -= loss
        for k in range(_SAMPLE_ROWS):
            sample[TERMS, k] -= (f32(move) * sample[gaining, k] - f32(loss) * sample[losing, k]) * unit
    return least


@kernel
def _tokenise(
    values: np.ndarray, prediction: Prediction, residuals: np.ndarray, tokens: np.ndarray, words: np.ndarray
) -> int:
    """Fill in the residuals, their tokens and their raw bits, and return how many of those there are."""
    for row in range(len(residuals)):
        residuals[row] = values[unsigned(MARGIN + row)] - predict(values, row, prediction)
    used, pending, one = unsigned(0), unsigned(0), unsigned(1)
    for row in range(len(residuals)):
        sign = residuals[row] >> unsigned(63)
        size = residuals[row] ^ unsigned(0) - sign
        large = unsigned(size >= unsigned(DIRECT // 2))
        length = unsigned(62 - leading_zeros(i64(size | unsigned(2)))) * large
        tokens[unsigned(MARGIN + row)] = (size >> length) * unsigned(2) + sign + (length + one) * unsigned(4) * large
        raw, shift = size & (one << length) - one, used & unsigned(63)
        words[used >> unsigned(6)] = pending = pending | raw << shift
        pending = raw >> one >> unsigned(63) - shift if shift + length > unsigned(63) else pending
        used += length
    words[used >> unsigned(6)] = pending
    return i64(used)

"""A column of integers, each predicted by stored weights from the rows before it and from the two columns before.

What the prediction misses is a residual. Its token gives its sign, length and leading two bits, and the other bits are
stored as they are. A token's context is the size of the tokens around it, and the token of a guide column. Two kinds
of column need no prediction: labels are their own tokens, and a clock's tokens name its steps in a table. All
arithmetic wraps at 64 bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.fast.rans import SYMBOLS, Source, has_ended, pop, start_decoding
from pcctool.compression.stream.wire import Reader, damaged, newer
from pcctool.runtime.lanes import i64, inlined, kernel

CONSTANT, LABELS, WEIGHTED, STEPS = range(4)
OTHER_STEP = SYMBOLS - 1  # the token of a step that is not in the table
TERMS, WEIGHT_BITS = 8, 6  # of the prediction, and of the fraction of their weights
MARGIN = 4  # rows of zeros before the first, so that every row has some before it
MAX_CLASSES = 16
DIRECT = 16  # residuals that, with the sign as their lowest bit, are below this are their own tokens

_TOKENS = np.arange(SYMBOLS)
RAW_BITS = np.where(_TOKENS < DIRECT, 0, (_TOKENS - DIRECT) // 4 + 2).astype(np.uint8)
_LEADING = np.where(_TOKENS < DIRECT, _TOKENS >> 1, 2 + (_TOKENS >> 1 & 1)).astype(np.uint8)
_LENGTHS = np.where(_TOKENS < DIRECT, np.frexp(_TOKENS)[1], RAW_BITS + 3)
# By kind, what the token before a row, and each of the second before and the one above, add to the row's activity.
ACTIVITY = {
    LABELS: np.stack([_TOKENS, 0 * _TOKENS]).astype(np.uint8),
    STEPS: np.stack([_TOKENS, 0 * _TOKENS]).astype(np.uint8),
    WEIGHTED: (np.stack([2 * _LENGTHS, _LENGTHS]).clip(0, [[127], [63]])).astype(np.uint8),
}


class Prediction(NamedTuple):
    """How the values of a column are predicted."""

    stride: int  # the row above is so many rows back
    weights: np.ndarray  # (TERMS,) uint64, as two's complement
    first_guide: np.ndarray  # (N,) the residuals, or the scaled steps, of the last column that had any
    second_guide: np.ndarray  # and of the one before it


class Contexts(NamedTuple):
    """How the context of a token is found."""

    stride: int
    activity: np.ndarray  # one of ACTIVITY
    by_activity: np.ndarray  # (SYMBOLS,) uint8, what each activity adds to the context
    by_guide: np.ndarray  # (SYMBOLS,) uint8, and each token of the guide
    guide: np.ndarray  # (N,) uint8 tokens

    @classmethod
    def of(cls, kind: int, stride: int, guide: np.ndarray, activity_edges: bytes, guide_edges: bytes) -> Contexts:
        """Edges are the values at which a new class begins."""
        by_activity, by_guide = (_classes(edges) for edges in (activity_edges, guide_edges))
        return cls(stride, ACTIVITY[kind], by_activity * np.uint8(len(guide_edges) + 1), by_guide, guide)


def _classes(edges: bytes) -> np.ndarray:
    return np.bincount(np.frombuffer(edges, np.uint8), minlength=SYMBOLS).cumsum(dtype=np.uint8)


class History:
    """The columns of a block so far, but for constant ones."""

    def __init__(self, count: int, stride: int) -> None:
        self.count, self.stride = count, max(stride, 2)  # so that the row after the one above is an earlier one
        self.tokens = [np.zeros(count, np.uint8)]
        self._residuals = [np.zeros(count, np.uint64)] * 2

    def prediction(self, weights: Sequence[int]) -> Prediction:
        return Prediction(self.stride, np.array(weights, np.int64).view(np.uint64), *self._residuals)

    def add(self, tokens: np.ndarray, residuals: np.ndarray | None = None) -> None:
        self.tokens.append(tokens)
        if residuals is not None:
            self._residuals = [residuals, self._residuals[0]]


def read_integers(reader: Reader, history: History, last_kind: int = STEPS) -> np.ndarray:
    """Read the next column of a block, as int64."""
    if (kind := reader.uint()) > last_kind:
        raise newer(f"fast column kind {kind}")
    base = reader.sint()
    if kind == CONSTANT:
        return np.full(history.count, base, np.int64)
    tokens = _read_tokens(reader, kind, history)
    if kind == LABELS:
        history.add(tokens)
        return np.add(tokens, base, dtype=np.int64)
    values = (_read_weighted if kind == WEIGHTED else _read_steps)(reader, history, tokens)
    values += base
    return values


def _read_weighted(reader: Reader, history: History, tokens: np.ndarray) -> np.ndarray:
    prediction, raw = history.prediction([reader.sint() for _ in range(TERMS)]), reader.blob()
    words = np.frombuffer(raw + bytes(16 - len(raw) % 8), "<u8").astype(np.uint64)
    values, residuals = np.zeros(MARGIN + len(tokens), np.uint64), np.empty(len(tokens), np.uint64)
    if -(-_restore(tokens, words, prediction, residuals, values) // 8) != len(raw):
        raise damaged("a column's tokens and bits do not agree")
    history.add(tokens, residuals)
    return values[MARGIN:].view(np.int64)


def _read_steps(reader: Reader, history: History, tokens: np.ndarray) -> np.ndarray:
    shift, gaps = reader.uint(63), [reader.sint() for _ in range(reader.uint(OTHER_STEP))]
    steps = np.array(gaps + [0] * (SYMBOLS - len(gaps)), np.int64).cumsum().take(tokens)
    if len(others := np.flatnonzero(tokens == OTHER_STEP)):  # stored as their running total
        steps[others] = np.diff(read_integers(reader, History(len(others), 2), last_kind=WEIGHTED), prepend=0)
    history.add(tokens, (steps >> shift).view(np.uint64))
    return steps.cumsum(out=steps)


def _read_tokens(reader: Reader, kind: int, history: History) -> np.ndarray:
    guide = history.tokens[reader.uint(len(history.tokens) - 1)]
    activity_edges, guide_edges = (reader.raw(reader.uint(MAX_CLASSES - 1)) for _ in range(2))
    source = Source.read(reader, (len(activity_edges) + 1) * (len(guide_edges) + 1))
    tokens = np.zeros(MARGIN + history.count, np.uint8)
    if not _pop_tokens(source, Contexts.of(kind, history.stride, guide, activity_edges, guide_edges), tokens):
        raise damaged("a column's tokens do not end where they should")
    return tokens[MARGIN:]


@inlined
def _above(row: int, stride: int) -> unsigned:
    """Return the place, margin included, of the row above or, in the first line, of the third row before."""
    return unsigned(MARGIN + row - (stride if row >= stride else 3))


@inlined
def terms(values: np.ndarray, row: int, prediction: Prediction) -> tuple[unsigned, ...]:
    """Return the differences from which a row's step from the row before is predicted. `values` have the margin."""
    at, above, one = unsigned(MARGIN + row), _above(row, prediction.stride), unsigned(1)
    a, b, c, d = values[at - one], values[at - unsigned(2)], values[at - unsigned(3)], values[at - unsigned(4)]
    last, second, third = i64(a - b), i64(b - c), i64(c - d)
    median = max(min(last, second), min(max(last, second), third))
    return (
        a - b,
        b - c,
        unsigned(median),
        values[above] - a,
        values[above] - values[above - one],
        values[above + one] - values[above],
        prediction.first_guide[unsigned(row)],
        prediction.second_guide[unsigned(row)],
    )


@inlined
def predict(values: np.ndarray, row: int, prediction: Prediction) -> unsigned:
    """Return a row's expected value."""
    known, step = terms(values, row, prediction), unsigned(1 << WEIGHT_BITS - 1)
    for term in range(TERMS):
        step += known[term] * prediction.weights[term]
    return values[unsigned(MARGIN + row - 1)] + unsigned(i64(step) >> WEIGHT_BITS)


@inlined
def activity(tokens: np.ndarray, row: int, stride: int, table: np.ndarray) -> unsigned:
    """Return how large the tokens around a row are, below SYMBOLS. `tokens` have the margin."""
    before, second = tokens[unsigned(MARGIN + row - 1)], tokens[unsigned(MARGIN + row - 2)]
    return unsigned(table[0, before] + table[1, second] + table[1, tokens[_above(row, stride)]])


@inlined
def context(tokens: np.ndarray, row: int, contexts: Contexts) -> unsigned:
    """Return the context of a row's token."""
    own = contexts.by_activity[activity(tokens, row, contexts.stride, contexts.activity)]
    return unsigned(own + contexts.by_guide[contexts.guide[unsigned(row)]])


@kernel
def _pop_tokens(source: Source, contexts: Contexts, tokens: np.ndarray) -> bool:
    state, position = start_decoding(source)
    for row in range(len(tokens) - MARGIN):
        tokens[unsigned(MARGIN + row)], state, position = pop(source, context(tokens, row, contexts), state, position)
    return has_ended(source, state, position)


@kernel
def _restore(
    tokens: np.ndarray, words: np.ndarray, prediction: Prediction, residuals: np.ndarray, values: np.ndarray
) -> int:
    """Fill in the residuals and the values, and return how many raw bits that took."""
    used, one = unsigned(0), unsigned(1)
    for row in range(len(tokens)):
        token = unsigned(tokens[row])
        length, word, shift = (
            unsigned(RAW_BITS[token]),
            min(used >> unsigned(6), unsigned(len(words) - 2)),
            used & unsigned(63),
        )
        raw = (words[word] >> shift | words[word + one] << one << unsigned(63) - shift) & (one << length) - one
        used += length
        size = unsigned(_LEADING[token]) << length | raw
        residuals[row] = residual = size ^ unsigned(0) - (token & one)
        values[unsigned(MARGIN + row)] = predict(values, row, prediction) + residual
    return i64(used)

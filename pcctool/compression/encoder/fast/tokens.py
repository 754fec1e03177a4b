"""Choosing the contexts of a column's tokens, and writing them."""

from __future__ import annotations

import numpy as np

from pcctool.compression.encoder.fast.rans import write_symbols
from pcctool.compression.stream.fast.integers import (
    ACTIVITY,
    LABELS,
    MARGIN,
    MAX_CLASSES,
    Contexts,
    History,
    activity,
    context,
)
from pcctool.compression.stream.fast.rans import SYMBOLS
from pcctool.compression.stream.wire import Writer
from pcctool.runtime.jit import jit
from pcctool.runtime.lanes import f32, kernel

_ROWS_PER_SHARE, _MOST_SHARES = 8000, 6  # so that the histograms stay a small part of the bytes
_SAMPLE_ROWS, _GUIDES_TRIED = 3000, 10
_COARSE = 32  # guides are tried on tokens that are merged into fewer than this


def write_tokens(writer: Writer, kind: int, history: History, tokens: np.ndarray) -> None:
    """Append a column's uint8 tokens, which have the margin."""
    shares = min(history.count // _ROWS_PER_SHARE + 1, _MOST_SHARES)
    rows = np.arange(min(history.count, _SAMPLE_ROWS)) * 0x9E3779B1 % history.count  # no period of the scan matches
    activities, first = np.empty(len(rows), np.uint8), max(len(history.tokens) - _GUIDES_TRIED, 0)
    _sample_activities(tokens, rows, history.stride, ACTIVITY[kind], activities)
    guides = np.stack([guide.take(rows) for guide in history.tokens[first:]])
    classes = np.empty((len(guides) + 2, SYMBOLS), np.uint8)
    best = _best_guide(tokens.take(rows + MARGIN), activities, guides, shares, classes)
    edges = [bytes((np.flatnonzero(own[1:] != own[:-1]) + 1).tolist()) for own in (classes[-1], classes[best])]
    if kind == LABELS:
        edges[0] = bytes(range(1, int(tokens.max()) + 1))
    contexts = np.empty(history.count, np.uint8)
    _find_contexts(tokens, Contexts.of(kind, history.stride, history.tokens[first + best], *edges), contexts)
    writer.uint(first + best).blob(edges[0]).blob(edges[1])
    write_symbols(writer, tokens[MARGIN:], contexts, (len(edges[0]) + 1) * (len(edges[1]) + 1))


@jit
def _classify(sample: np.ndarray, shares: int, classes: np.ndarray) -> None:
    """Put all uint8 values in at most 2 x `shares` + 1 classes. A value that has a share of the sample is alone."""
    counts, share = np.zeros(SYMBOLS, np.int64), len(sample) // shares + 1
    for value in sample:
        counts[value] += 1
    number = held = 0
    for value in range(SYMBOLS):
        if held and counts[value] and max(held, counts[value]) >= share:
            number, held = number + 1, 0
        classes[value], held = number, held + counts[value]


@jit
def _best_guide(
    tokens: np.ndarray, activities: np.ndarray, guides: np.ndarray, shares: int, classes: np.ndarray
) -> int:
    """Return the guide with which an adaptive coder would do best on a sample.

    `classes` gets a row for each guide, then one for the tokens and one for the activities.
    """
    _classify(tokens, _COARSE // 2 - 1, classes[-2])
    _classify(activities, shares, classes[-1])
    best, least = 0, 1 << 62
    for guide in range(len(guides)):
        _classify(guides[guide], shares, classes[guide])
        counts, cost = np.zeros((MAX_CLASSES, MAX_CLASSES, _COARSE), np.int32), 0  # the last counts all
        for k in range(len(tokens)):
            own, other, token = classes[-1, activities[k]], classes[guide, guides[guide, k]], classes[-2, tokens[k]]
            odds = f32(counts[own, other, _COARSE - 1] + 2) / (f32(counts[own, other, token]) + f32(0.2))
            cost += f32(odds).view(np.int32)  # a float's bits are nearly its logarithm
            counts[own, other, token] += 1
            counts[own, other, _COARSE - 1] += 1
        if cost < least:
            best, least = guide, cost
    return best


@kernel
def _sample_activities(
    tokens: np.ndarray, rows: np.ndarray, stride: int, table: np.ndarray, activities: np.ndarray
) -> None:
    for k in range(len(rows)):
        activities[k] = activity(tokens, rows[k], stride, table)


@kernel
def _find_contexts(tokens: np.ndarray, contexts: Contexts, found: np.ndarray) -> None:
    for row in range(len(found)):
        found[row] = context(tokens, row, contexts)

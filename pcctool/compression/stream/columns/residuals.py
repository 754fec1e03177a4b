"""Coding an integer's distance from its prediction, with a distribution learned from several contexts at once.

The distance is divided by a power of two near its expected size and named by one of 32 tokens, after which its low bits
follow as they are. Each context adds a row of logits; all rows take a gradient step after each token.
"""

from __future__ import annotations

import functools

import numpy as np

from pcctool.compression.stream.rangecoder import DECODING, code_bits, narrow, target
from pcctool.runtime.lanes import (
    Vector,
    f32,
    i64,
    inlined,
    leading_zeros,
    load,
    positive_lanes,
    set_bits,
    shifted,
    store,
    total,
    vmax,
    vmin,
)

TOKENS = 32
ZERO, ESCAPE, FIRST_MATCH, SECOND_MATCH = 14, 29, 30, 31  # a match repeats the value of a neighbour
_EDGES = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 128])
_STARTS = np.concatenate([1 - _EDGES[::-1], [0], _EDGES])[np.r_[0:14, 15:30]]
_WIDTHS = np.concatenate([np.diff(_EDGES)[::-1], [1], np.diff(_EDGES)])
_EXTRA_BITS = np.bitwise_count(_WIDTHS - 1).astype(np.int64)
_TOKEN_OF = np.concatenate([[ESCAPE], np.repeat(np.arange(ESCAPE), _WIDTHS), [ESCAPE]]).astype(np.uint8)
_BELOW, _ONLY = (test(np.arange(2 * TOKENS), TOKENS).astype(np.float32) for test in (np.less, np.equal))

CONTEXTS, ROWS_EACH = 6, 512


@functools.cache
def first_logits() -> np.ndarray:
    """Return the (CONTEXTS, ROWS_EACH, TOKENS) logits that a column starts with: a bell with long tails."""
    logits = np.zeros((CONTEXTS, ROWS_EACH, TOKENS), np.float32)
    sizes = np.abs(_STARTS + (_WIDTHS - 1) / 2)
    spreads = (0.3 + np.arange(ROWS_EACH) // 8 % 16 / 4)[:, None]
    logits[0, :, :ESCAPE] = 0.7 * _EXTRA_BITS - 4.5 * (np.sqrt(np.sqrt(1 + (sizes / spreads) ** 2)) - 1).clip(0, 2.5)
    logits[0, :, ESCAPE:] = -5
    logits[0] += 3
    return logits


@inlined
def token_of(distance: int, shift: int) -> int:
    """Return the token of a distance."""
    return i64(_TOKEN_OF[min(max((distance >> shift) + (distance << 1 >> shift & 1), -128), 128) + 128])


@inlined
def _running_total(values: Vector) -> Vector:
    values += shifted(values, 1)
    values += shifted(values, 2)
    values += shifted(values, 4)
    values += shifted(values, 8)
    return values + shifted(values, 16)


@inlined
def code_token(
    state: np.ndarray, words: np.ndarray, logits: np.ndarray, rows: tuple, rate: float, work: np.ndarray, token: int
) -> int:
    """Code a token given one row of each context, and learn from it."""
    summed = load(logits, rows[0] * TOKENS, TOKENS)
    for context in range(1, CONTEXTS):
        summed += load(logits, (context * ROWS_EACH + rows[context]) * TOKENS, TOKENS)
    odds = vmin(vmax(summed * (1 / 32) + 1, 0.5), 1.5)
    for _ in range(5):  # (1 + x / 32)^32 stands in for exp(x)
        odds *= odds
    chances = odds * (f32(1) / total(odds))
    counts = (chances * 65480 + 8388609) - 8388608  # rounded to whole numbers, at least 1
    if state[DECODING]:
        token = min(TOKENS - set_bits(positive_lanes(_running_total(counts) - target(state))), TOKENS - 1)
    store(work, 0, counts)
    start = total(counts * load(_BELOW, TOKENS - token, TOKENS))
    narrow(state, words, i64(start), i64(work[np.uint32(token)]))
    step = (load(_ONLY, TOKENS - token, TOKENS) - chances) * rate
    for context in range(CONTEXTS):
        offset = (context * ROWS_EACH + rows[context]) * TOKENS
        store(logits, offset, load(logits, offset, TOKENS) + step)
    return token


@inlined
def code_distance(state: np.ndarray, words: np.ndarray, token: int, shift: int, distance: int) -> int:
    """Code what a token, up to ESCAPE, leaves open about a distance."""
    if token < ESCAPE:
        start = (_STARTS[token] << shift) - (1 << shift >> 1)
        return start + code_bits(state, words, _EXTRA_BITS[token] + shift, distance - start)
    folded = distance << 1 ^ distance >> 63
    wanted, length = 64 - leading_zeros(folded), shift + 8
    while length < 64:  # the length in bits, three more at a time
        more = code_bits(state, words, 2, min(wanted - length, 3))
        length += more
        if more < 3:
            break
    length = min(length, 64)
    folded = code_bits(state, words, length - 1, folded) | 1 << length - 1
    return (folded >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(folded & 1)


@inlined
def is_exact(token: int, shift: int) -> bool:
    """Return whether a token names a single distance."""
    return shift == 0 and abs(token - ZERO) < 8

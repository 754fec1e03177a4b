"""Writing bytes by range ANS, with a histogram for each context."""

from __future__ import annotations

import numpy as np
import zstandard
from numpy import uint64 as unsigned

from pcctool.compression.stream.fast.rans import LEAST_STATE, PRECISION, SYMBOLS, TOTAL, Intervals
from pcctool.compression.stream.wire import Writer
from pcctool.runtime.lanes import i64, kernel

_ROOT_STEP = 1.5  # of the stored square roots; a finer one costs more in histograms than it saves in symbols
# By size, the factor that divides by it exactly, for a state below size * 2^20, once 44 bits are dropped.
_RECIPROCALS = (-(-(1 << 32 + PRECISION) // np.arange(TOTAL + 1).clip(1))).astype(np.uint64)


def write_symbols(writer: Writer, symbols: np.ndarray, contexts: np.ndarray, context_count: int) -> None:
    """Append (N,) uint8 symbols, N >= 1, whose uint8 contexts the decoder works out."""
    counts = np.zeros((context_count, SYMBOLS), np.uint32)
    _count(symbols, contexts, counts)
    roots = np.sqrt(counts[:, : int(symbols.max()) + 1], dtype=np.float32)
    roots /= np.maximum(roots.max(axis=1, keepdims=True) / 255, _ROOT_STEP)
    roots = np.maximum(np.rint(roots), roots > 0).astype(np.uint8)
    words = np.empty(len(symbols) + 3, np.uint16)
    first = _push(symbols, contexts, *Intervals.of(roots), words)
    writer.uint(roots.shape[1] - 1).blob(zstandard.compress(roots.tobytes(), 1))
    writer.blob(words[first:].astype("<u2", copy=False).tobytes())


@kernel
def _count(symbols: np.ndarray, contexts: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(symbols)):
        counts[contexts[i], symbols[i]] += 1


@kernel
def _push(symbols: np.ndarray, contexts: np.ndarray, starts: np.ndarray, sizes: np.ndarray, words: np.ndarray) -> int:
    """Fill `words` from the end, last symbol first, and return where they begin."""
    state, position = unsigned(LEAST_STATE), unsigned(len(words) - 1)
    for back in range(len(symbols)):
        i = unsigned(len(symbols) - 1 - back)
        size = unsigned(sizes[contexts[i], symbols[i]])
        full = unsigned(state >> unsigned(32 - PRECISION) >= size)
        words[position] = state
        state, position = state >> full * unsigned(16), position - full
        state += (state * _RECIPROCALS[size] >> unsigned(32 + PRECISION)) * (unsigned(TOTAL) - size) + starts[
            contexts[i], symbols[i]
        ]
    words[position - unsigned(1)], words[position] = state >> unsigned(16), state
    return i64(position) - 1

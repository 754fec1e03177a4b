"""Writing symbols with an asymmetric numeral system."""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.dpcc.ans import PRECISION, WORD
from pcctool.runtime.lanes import kernel


def push_symbols(tables: np.ndarray, chosen: np.ndarray, symbols: np.ndarray) -> bytes:
    """Return the bytes from which the symbols pop in order, each by its chosen row of the tables."""
    words = np.empty(len(symbols) + 2, np.uint32)
    return words[: _push(tables, chosen, symbols, words)].astype("<u4").tobytes().rstrip(b"\0")


@kernel
def _push(tables: np.ndarray, chosen: np.ndarray, symbols: np.ndarray, words: np.ndarray) -> int:
    value, count = unsigned(0), 0
    for i in range(len(symbols) - 1, -1, -1):
        start = tables[chosen[i], symbols[i]]
        size = tables[chosen[i], symbols[i] + 1] - start
        if value >> (WORD + WORD - PRECISION) >= size:
            words[count], count, value = value, count + 1, value >> WORD
        value = value // size << PRECISION | value % size + start
    words[count], words[count + 1] = value, value >> WORD
    return count + 2

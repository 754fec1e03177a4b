"""The asymmetric numeral system that holds D-PCC's latent features: a stack of 32-bit words under a 64-bit state.

Probabilities have 24 bits. A table gives where each symbol's interval starts, and then 2^24.
"""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.lanes import kernel

PRECISION, WORD = unsigned(24), unsigned(32)
_FRACTION = unsigned((1 << 24) - 1)


def cumulative_tables(frequencies: np.ndarray) -> np.ndarray:
    """Return (T, S + 1) uint64 tables for (T, S) whole frequencies. Every symbol gets one count beyond its share."""
    tables, symbols = frequencies.shape
    total = 1 << int(PRECISION)
    scales = (total - symbols) / frequencies.sum(axis=1, keepdims=True)
    starts = ((frequencies.cumsum(axis=1) - frequencies) * scales).astype(np.int64) + np.arange(symbols)
    return np.column_stack([starts, np.full(tables, total)]).astype(np.uint64)


class AnsReader:
    """Pops symbols from little-endian words, of which the last may lack its zero bytes."""

    def __init__(self, data: bytes) -> None:
        self._words = np.frombuffer(data + bytes(-len(data) % 4), "<u4").astype(np.uint64)
        self._state = np.array([int.from_bytes(data[4 * max(len(self._words) - 2, 0) :], "little")], np.uint64)
        self._left = max(len(self._words) - 2, 0)

    def pop(self, tables: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return a uint8 symbol for each of the `chosen` rows of the tables."""
        symbols = np.empty(len(chosen), np.uint8)
        self._left = _pop(self._state, self._words, self._left, tables, chosen, symbols)
        return symbols

    @property
    def is_empty(self) -> bool:
        return not self._state[0]


@kernel
def _pop(
    state: np.ndarray, words: np.ndarray, left: int, tables: np.ndarray, chosen: np.ndarray, symbols: np.ndarray
) -> int:
    value = state[0]
    for i in range(len(chosen)):
        table, fraction, symbol = chosen[i], value & _FRACTION, 0
        while tables[table, symbol + 1] <= fraction:  # the likeliest symbols come first
            symbol += 1
        start = tables[table, symbol]
        value = (value >> PRECISION) * (tables[table, symbol + 1] - start) + fraction - start
        if left and not value >> WORD:
            left -= 1
            value = value << WORD | words[left]
        symbols[i] = symbol
    state[0] = value
    return left

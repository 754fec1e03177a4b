"""Bytes coded by range ANS, each with the stored histogram of its context.

A histogram is stored as the square roots of its counts, to any scale, since that is the precision that counts deserve.
Probabilities have 12 bits, and the state lies between 2^16 and 2^32 and is fed 16-bit words.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.columns.packing import inflate
from pcctool.compression.stream.wire import Reader, damaged
from pcctool.runtime.lanes import i64, inlined, kernel

PRECISION, SYMBOLS = 12, 256
TOTAL, LEAST_STATE = 1 << PRECISION, 1 << 16


class Intervals(NamedTuple):
    """Where, out of TOTAL, each symbol lies in each of C contexts."""

    starts: np.ndarray  # (C, SYMBOLS) uint16
    sizes: np.ndarray  # (C, SYMBOLS) uint16

    @classmethod
    def of(cls, roots: np.ndarray) -> Intervals:
        """Return the intervals for (C, S) uint8 roots of counts. Symbols from S on, or with root 0, have none."""
        intervals = cls(*np.zeros((2, len(roots), SYMBOLS), np.uint16))
        _share_out(roots, *intervals)
        return intervals


class Source(NamedTuple):
    """Coded symbols, and the tables that decode them."""

    words: np.ndarray  # uint16: the state's high and low word, then those that feed it, then a spare one
    symbols: np.ndarray  # (C, TOTAL) uint8: whose interval each place is in
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def read(cls, reader: Reader, contexts: int) -> Source:
        """Read the histograms of so many contexts, and the words."""
        width = reader.uint(SYMBOLS - 1) + 1
        roots = np.frombuffer(inflate(reader.blob(), contexts * width), np.uint8).reshape(contexts, width)
        if len(data := reader.blob()) < 4 or len(data) % 2:
            raise damaged("coded data ends early")
        starts, sizes = Intervals.of(roots.copy())
        symbols = np.empty((contexts, TOTAL), np.uint8)
        _fill_symbols(starts, sizes, symbols)
        return cls(np.frombuffer(data + bytes(2), "<u2").astype(np.uint16), symbols, starts, sizes)


@inlined
def start_decoding(source: Source) -> tuple[unsigned, unsigned]:
    """Return the first state, and the position of the next word."""
    return unsigned(source.words[0]) << unsigned(16) | unsigned(source.words[1]), unsigned(2)


@inlined
def pop(source: Source, context: unsigned, state: unsigned, position: unsigned) -> tuple[unsigned, unsigned, unsigned]:
    """Return a symbol, and the next state and position. Damaged data gives wrong symbols, and nothing worse."""
    place = state & unsigned(TOTAL - 1)
    symbol = unsigned(source.symbols[context, place])
    state = source.sizes[context, symbol] * (state >> unsigned(PRECISION)) + place - source.starts[context, symbol]
    hungry = unsigned(state < unsigned(LEAST_STATE))  # no branch, as it could not be predicted
    word = source.words[min(position, unsigned(len(source.words) - 1))]
    return symbol, state << hungry * unsigned(16) | word * hungry, position + hungry


@inlined
def has_ended(source: Source, state: unsigned, position: unsigned) -> bool:
    """Return whether the state is the one that every encoder starts from, with all words used."""
    return state == unsigned(LEAST_STATE) and position == unsigned(len(source.words) - 1)


@kernel
def _share_out(roots: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
    """Give each symbol that occurs one place and its share of the others, and what is left to the commonest."""
    for context in range(len(roots)):
        weight, used, commonest = 0, 0, 0
        for symbol in range(roots.shape[1]):
            root = i64(roots[context, symbol])
            weight, used = weight + root * root, used + (root > 0)
            commonest = symbol if root > roots[context, commonest] else commonest
        left = TOTAL
        for symbol in range(roots.shape[1]):
            root = i64(roots[context, symbol])
            if root:
                sizes[context, symbol] = 1 + root * root * (TOTAL - used) // weight
                left -= sizes[context, symbol]
        sizes[context, commonest] += left
        for symbol in range(1, roots.shape[1]):
            starts[context, symbol] = starts[context, symbol - 1] + sizes[context, symbol - 1]


@kernel
def _fill_symbols(starts: np.ndarray, sizes: np.ndarray, symbols: np.ndarray) -> None:
    for context in range(len(symbols)):
        for symbol in range(SYMBOLS):
            start = unsigned(starts[context, symbol])
            for place in range(start, start + unsigned(sizes[context, symbol])):
                symbols[context, place] = symbol

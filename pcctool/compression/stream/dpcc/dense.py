"""Dense layers with the same bits on every machine: start from the bias, and add the products in the inputs' order.

A product with zero changes no sum, and most inputs are zero: empty cells, and whatever a ReLU has cut off. So one
kernel skips them row by row, and another, for full inputs, shares each load of weights between four rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.arrays import aligned, aligned_empty
from pcctool.runtime.lanes import Vector, inlined, kernel, load, nonzero_lanes, store, trailing_zeros, vmax

_PROBED_ROWS = 16
_LEAST_SKIPPING = 32  # inputs, and outputs
_UNLISTED = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Listed(NamedTuple):
    """N rows of `groups` times C inputs, of which only E groups are listed. The others are zero."""

    starts: np.ndarray  # (N + 1,) int64, each row's first entry
    slots: np.ndarray  # (E,) uint8, the entry's group, ascending within a row
    values: np.ndarray  # (E, C) float32
    groups: int


class _Product(NamedTuple):
    """The operands of `_add_nonzero`."""

    starts: np.ndarray
    slots: np.ndarray
    x: np.ndarray
    weights: np.ndarray
    floor: float
    result: np.ndarray


class Dense:
    """A layer, from (inputs + 1, outputs) values with the bias last."""

    def __init__(self, values: np.ndarray) -> None:
        self.outputs = values.shape[1]
        self._sparse: bool | None = None  # whether its first inputs were mostly zero; only speed depends on it
        self._weights = aligned(np.pad(values, ((0, 0), (0, -self.outputs % 16))))

    def __call__(self, inputs: Sequence[np.ndarray | Listed], floor: float = -np.inf) -> np.ndarray:
        """Apply the layer to N rows of its inputs, side by side. Zero columns pad the result to a multiple of 16."""
        rows = len(inputs[0].starts) - 1 if isinstance(inputs[0], Listed) else len(inputs[0])
        result = aligned_empty(rows, self._weights.shape[1])
        sums, weights = self._weights[-1:], self._weights[:-1]
        for number, part in enumerate(inputs, 1):
            arguments = weights, sums, floor if number == len(inputs) else -np.inf, result
            if isinstance(part, Listed):
                _add_nonzero(part.starts, part.slots, part.values, *arguments)
            elif self._repays_skipping(part := np.ascontiguousarray(part, np.float32)):
                _add_nonzero(*_UNLISTED, part, *arguments)
            else:
                _add_all(part, *arguments)
            used = part.groups * part.values.shape[1] if isinstance(part, Listed) else part.shape[1]
            sums, weights = result, weights[used:]
        return result

    def pieces(self, x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the chosen rows of `self([x]).reshape(-1, 16)`, without computing the others."""
        result = aligned_empty(len(chosen), 16)
        _pieces(np.ascontiguousarray(x), *np.divmod(chosen, self.outputs // 16), self._weights, result)
        return result

    def _repays_skipping(self, part: np.ndarray) -> bool:
        if min(part.shape[1], self.outputs) < _LEAST_SKIPPING:
            return False
        if self._sparse is None:
            probe = part[:: len(part) // _PROBED_ROWS + 1]
            self._sparse = bool(np.count_nonzero(probe) < 0.6 * probe.size)
        return self._sparse


@kernel
def _add_all(x: np.ndarray, weights: np.ndarray, sums: np.ndarray, floor: float, result: np.ndarray) -> None:
    """Add the products to `sums`, which has one row for all or a row each."""
    width, last = result.shape[1], len(x) - 1
    step = width if len(sums) > 1 else 0
    for first in range(0, len(x), 4):
        i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for column in range(0, width, 16):
            a, b = load(sums, i * step + column, 16), load(sums, j * step + column, 16)
            c, d = load(sums, k * step + column, 16), load(sums, m * step + column, 16)
            for n in range(x.shape[1]):
                row = load(weights, n * width + column, 16)
                a, b, c, d = a + row * x[i, n], b + row * x[j, n], c + row * x[k, n], d + row * x[m, n]
            store(result, i * width + column, vmax(a, floor))
            store(result, j * width + column, vmax(b, floor))
            store(result, k * width + column, vmax(c, floor))
            store(result, m * width + column, vmax(d, floor))


@inlined
def _nonzero(x: np.ndarray, i: int, base: int) -> int:
    """Return as bits which of 64 inputs from `base` are not zero. Rows have 32 or more, and the last loads overlap."""
    count = x.shape[1]
    low, high = min(base, count - 32), min(base + 32, count - 32)
    upper = nonzero_lanes(load(x, i * count + high, 32)) >> min(base + 32 - high, 32)
    return upper << 32 | nonzero_lanes(load(x, i * count + low, 32)) >> base - low


@kernel
def _pieces(x: np.ndarray, rows: np.ndarray, pieces: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    count, width = x.shape[1], weights.shape[1]
    for at in range(len(rows)):
        i, column = rows[at], 16 * pieces[at]
        sums = load(weights, count * width + column, 16)
        for base in range(0, count, 64):
            present = _nonzero(x, i, base)
            while present:
                n = base + trailing_zeros(present)
                present &= present - 1
                sums += load(weights, n * width + column, 16) * x[unsigned(i), unsigned(n)]
        store(result, 16 * at, sums)


@inlined
def _add_to_row(a: Vector, b: Vector, span: tuple[int, int], i: int, product: _Product) -> None:
    """Finish the sums of row `i` that start at the columns `span`. LLVM cannot keep 48 or 96 lanes as one vector."""
    (starts, slots, x, weights, floor, result), (first, second) = product, span
    count, width = x.shape[1], result.shape[1]
    if len(starts):
        for entry in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            for n in range(count):
                row, value = (slots[entry] * count + n) * width, x[entry, n]
                a, b = a + load(weights, row + first, a) * value, b + load(weights, row + second, b) * value
    else:
        for base in range(0, count, 64):
            present = _nonzero(x, i, base)
            while present:
                n = base + trailing_zeros(present)
                present &= present - 1
                row, value = n * width, x[i, unsigned(n)]
                a, b = a + load(weights, row + first, a) * value, b + load(weights, row + second, b) * value
    store(result, i * width + first, vmax(a, floor))
    store(result, i * width + second, vmax(b, floor))


@kernel
def _add_nonzero(
    starts: np.ndarray,
    slots: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    floor: float,
    result: np.ndarray,
) -> None:
    """The same for a width of 32, 48, 96 or a multiple of 64. `x` is listed or, with no `starts`, holds whole rows."""
    width, product = result.shape[1], _Product(starts, slots, x, weights, floor, result)
    step = width if len(sums) > 1 else 0
    for i in range(len(result)):
        at = i * step
        if width == 32:
            _add_to_row(load(sums, at, 16), load(sums, at + 16, 16), (0, 16), i, product)
        elif width == 48:
            _add_to_row(load(sums, at, 32), load(sums, at + 32, 16), (0, 32), i, product)
        elif width == 96:
            _add_to_row(load(sums, at, 64), load(sums, at + 64, 32), (0, 64), i, product)
        else:
            for n in range(0, width, 64):
                a, b = load(sums, at + n, 32), load(sums, at + n + 32, 32)
                _add_to_row(a, b, (n, n + 32), i, product)

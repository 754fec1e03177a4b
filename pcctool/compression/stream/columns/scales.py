"""The lattice behind a column of numbers: a formula that gives each value from an integer index.

Surveys store multiples of a step, text files a few decimals or digits, and only the rest needs every bit of a float.
Formulas use single IEEE operations, so they give the same bits everywhere. They need not be right: whoever stores
indices also stores how far each value is from its formula.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.wire import Reader, Writer, newer

BITS, LINEAR, DECIMAL, DIGITS, FLOAT = range(5)
SMALLEST, LARGEST = 1e-12, 1e12  # DIGITS and FLOAT hold only sizes between these
DECADES = np.array([float(f"1e{exponent}") for exponent in range(-13, 30)])
UNITY = 13  # the place of 1 in DECADES


def to_bits(values: np.ndarray) -> np.ndarray:
    """Return an int64 for each value, one to one and, for floats too, rising with the value."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    bits = values.view(f"i{values.itemsize}")
    return (bits ^ (bits >> 8 * values.itemsize - 1 & np.iinfo(bits.dtype).max)).astype(np.int64, copy=False)


def from_bits(bits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Undo `to_bits`."""
    if dtype.kind != "f":
        return bits.astype(dtype)
    return to_bits(bits.astype(f"i{dtype.itemsize}").view(dtype)).astype(f"i{dtype.itemsize}").view(dtype)


class Scale(NamedTuple):
    """With n = index * stride + phase, a value is:

    BITS     `from_bits(n)`
    LINEAR   n * step + offset
    DECIMAL  n / 10^digits
    DIGITS   the n-th number from zero that has so many significant digits
    FLOAT    the n-th float from zero
    """

    kind: int
    stride: int = 1
    phase: int = 0
    digits: int = 0
    step: float = 1.0
    offset: float = 0.0

    def write(self, writer: Writer) -> None:
        """Append the scale."""
        writer.uint(self.kind).uint(self.stride).uint(self.phase).uint(self.digits)
        if self.kind == LINEAR:
            writer.real(self.step).real(self.offset)

    @classmethod
    def read(cls, reader: Reader) -> Scale:
        """Read a scale."""
        if (kind := reader.uint()) > FLOAT:
            raise newer(f"scale {kind}")
        scale = cls(kind, max(1, reader.uint()), reader.uint(), reader.uint(15))
        return scale._replace(step=reader.real(), offset=reader.real()) if kind == LINEAR else scale

    @property
    def spacing(self) -> float:
        """The distance between neighbouring values of a LINEAR or DECIMAL scale, or of the BITS of integers."""
        return self.stride * abs(self.step) / DECADES[UNITY + self.digits]

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Return where values lie among the indices of such an evenly spaced scale, as float64."""
        steps = (values.astype(np.float64) - self.offset) * (DECADES[UNITY + self.digits] / self.step)
        return steps if self.stride == 1 else (steps - self.phase) / self.stride

    def holes(self, values: np.ndarray) -> np.ndarray:
        """Return which values have no index."""
        if self.kind == BITS:
            return np.zeros(len(values), bool)
        size = np.abs(values.astype(np.float64) - self.offset)
        if self.kind in (LINEAR, DECIMAL):
            return ~(size < 2.0**52 * self.spacing / self.stride)
        return ~((size >= SMALLEST) & (size < LARGEST))

    def indices(self, values: np.ndarray) -> np.ndarray:
        """Return the int64 indices of the values, or of ones close to them. Those of holes mean nothing."""
        if self.kind == BITS:
            steps = to_bits(values)
        elif self.kind == FLOAT:
            steps = to_bits(values) + np.signbit(values)
        elif self.kind == DIGITS:
            size = np.abs(values.astype(np.float64))
            decade = np.searchsorted(DECADES[1:26], size, "right")
            leading = np.rint(size * DECADES[2 * UNITY - 1 + self.digits - decade.clip(self.digits - 15)])
            steps = np.where(values < 0, -1, 1) * (leading.astype(np.int64) + decade * 9 * 10 ** (self.digits - 1))
        elif self.kind == DECIMAL:
            steps = np.rint(values * DECADES[UNITY + self.digits]).astype(np.int64)
        else:
            steps = np.rint((values.astype(np.float64) - self.offset) / self.step).astype(np.int64)
        return steps if self.stride == 1 else (steps - self.phase + self.stride // 2) // self.stride

    def values(self, indices: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Return the values of int64 indices."""
        steps = indices if self.stride == 1 else indices * self.stride + self.phase
        if self.kind == BITS or dtype.kind != "f":
            return from_bits(steps, dtype)
        if self.kind == FLOAT:
            return from_bits(steps - (steps < 0), dtype)
        if self.kind == DIGITS:
            least = 10 ** max(self.digits - 1, 0)
            decade = ((np.abs(steps) - least) // (9 * least)).clip(0, 25)
            leading = steps - np.sign(steps) * decade * 9 * least
            return (leading / DECADES[(2 * UNITY - 1 + self.digits - decade).clip(0)]).astype(dtype)
        if self.kind == DECIMAL:
            return (steps / DECADES[UNITY + self.digits]).astype(dtype)
        return (steps * self.step + self.offset).astype(dtype)

    def segments(self, dtype: np.dtype) -> np.ndarray:
        """Return (S, 3) stretches of evenly spaced values: the first value of each, the spacing and the first index."""
        if self.kind == DIGITS:
            least = 10 ** max(self.digits - 1, 0)
            sizes = DECADES[:26]
            return np.column_stack([sizes, sizes / least, least + 9.0 * least * np.arange(26)])
        if self.kind == FLOAT and dtype.kind == "f" and dtype.itemsize > 2:
            sizes = np.ldexp(1.0, np.arange(-41, 41))
            return np.column_stack([sizes, sizes * float(np.finfo(dtype).eps), to_bits(sizes.astype(dtype))])
        return np.array([[0.0, 1.0, 0.0]])

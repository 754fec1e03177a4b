"""Rounding time stamps to about the time that the scanner took to advance by the error of the geometry."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.dpcc.rate_control import AIMS

_QUANTILES = 256
_LONGEST_LINE = 512  # points; a larger survey has more strips, not longer lines
_SAMPLE = 1 << 18


class Clock(NamedTuple):
    """The times that a column is rounded to: a power of two apart, and within its own range."""

    bound: float  # no time moves farther; 0 if none moves
    earliest: np.generic
    latest: np.generic

    @classmethod
    def of(cls, column: np.ndarray, quality: int) -> Clock:
        """A scan of N points has lines of about sqrt(N). Pauses, as between flights, do not count as its time."""
        finite = column[np.isfinite(column)]
        if not len(finite):
            return cls(0.0, column[0], column[0])
        sample = np.sort(finite[:: len(finite) // _SAMPLE + 1]).astype(np.float64)
        with np.errstate(over="ignore"):
            gaps = np.diff(sample[np.arange(_QUANTILES + 1) * (len(sample) - 1) // _QUANTILES])
        per_point = _QUANTILES * float(np.sort(gaps)[_QUANTILES // 2]) / len(finite)
        wanted = AIMS[quality] * per_point * min(math.sqrt(len(finite)), _LONGEST_LINE)
        wanted = min(wanted, (float(finite.max()) - float(finite.min())) / 100)
        usable = (0 if column.dtype.kind == "f" else 1) < wanted < 1e300
        return cls(math.ldexp(0.5, math.frexp(wanted)[1]) if usable else 0.0, finite.min(), finite.max())

    def rounded(self, times: np.ndarray) -> np.ndarray:
        """Return times of the column, rounded."""
        if not self.bound:
            return times
        if times.dtype.kind != "f":
            step = int(2 * self.bound)
            return (times // step * step + step // 2).clip(self.earliest, self.latest)
        with np.errstate(all="ignore"):
            nearest = np.rint(times.astype(np.float64) / (2 * self.bound)) * (2 * self.bound)
            return np.where(np.isfinite(nearest), nearest.clip(self.earliest, self.latest).astype(times.dtype), times)

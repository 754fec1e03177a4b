"""The pixel grid of a range image, whose x and y are whole pixels times depth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.columns.scales import FLOAT, Scale

FLAT = 3  # in place of a depth axis: the rays are parallel


class Pixels(NamedTuple):
    """Coordinate `axis` is close to (pixels * step + offset) times coordinate `depth`."""

    axis: int  # -1 if the pixels serve only to find the row above
    depth: int
    step: float
    offset: float
    pixels: np.ndarray  # (N,) int64

    def values(self, depth: np.ndarray | float, dtype: np.dtype) -> np.ndarray:
        """Return the coordinate that the formula gives. It is 0 where that is tiny, huge or NaN."""
        values = (self.pixels * self.step + self.offset) * depth
        return np.where(Scale(FLOAT).holes(values), 0, values).astype(dtype)

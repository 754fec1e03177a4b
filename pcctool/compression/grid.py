"""Regular grids on which no point is farther than a given distance from its cell's centre."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

CUBIC_STEP = 2 / 3**0.5  # the steps at which the farthest place from any centre is at distance 1
BODY_CENTRED_STEP = 2 / 5**0.5


class Grid(NamedTuple):
    """Cell c, which is never negative, has its centre at (c + first) * step.

    A body-centred grid uses only the cells whose coordinates are all even or all odd. For the same greatest error, each
    stands for 1.86 times the volume of a cube.
    """

    step: float
    first: tuple[int, ...]
    body_centred: bool

    @classmethod
    def around(cls, lowest: np.ndarray, step: float, body_centred: bool) -> Grid:
        """Return the grid for points whose least x, y and z are given."""
        return cls(step, tuple(2 * int(value // (2 * step)) for value in lowest), body_centred)

    @property
    def sensor(self) -> np.ndarray:
        """The cell of the scan's origin."""
        return -np.array(self.first, np.float64)

    def nearest(self, xyz: np.ndarray) -> np.ndarray:
        """Return the (N, 3) int64 cells of (N, 3) float64 points."""
        scaled = xyz / self.step
        if self.body_centred:
            even = 2 * np.rint(scaled / 2)
            scaled -= even
            size = np.abs(scaled)
            odd_is_nearer = size[:, 0] + size[:, 1] + size[:, 2] > 1.5
            cells = even.astype(np.int64) + np.where(scaled < 0, -1, 1) * odd_is_nearer[:, None]
        else:
            cells = np.rint(scaled).astype(np.int64)
        return np.maximum(cells - self.first, cells & 1 if self.body_centred else 0)

    def centres(self, cells: np.ndarray, axis: int) -> np.ndarray:
        """Return one float64 coordinate of the centres of (N, 3) cells."""
        return (cells[:, axis] + self.first[axis]) * self.step

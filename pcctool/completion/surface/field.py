"""What the network predicts: a signed distance and a confidence at every vertex of a cubic lattice.

Throughout this package, lengths are in cells of that lattice, and vertex [i, j, k] is at (i, j, k).
"""

from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.frame import Frame
from pcctool.completion.surface.finish import FINE, Finish
from pcctool.runtime.jit import jit

DIAGONAL = 128  # cells along the diagonal of the object's box
PERCENT = DIAGONAL / 100


class Field(NamedTuple):
    frame: Frame  # from the scan's coordinates to the lattice's
    distances: np.ndarray  # (X, Y, Z) float32, negative inside
    confidence: np.ndarray  # (X, Y, Z) float32: the chance that true surface is within 1% of the diagonal
    mirrors: np.ndarray = np.empty((0, 4))  # (K, 4) planes of symmetry: a unit normal, and the offset along it
    finish: Finish = FINE


@jit
def interpolated(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return a lattice's values (X, Y, Z) at places (N, 3); beyond its border, those of the border."""
    result = np.zeros(len(places), np.float32)
    for row in range(len(places)):
        x, u = _cell(places[row, 0], values.shape[0])
        y, v = _cell(places[row, 1], values.shape[1])
        z, w = _cell(places[row, 2], values.shape[2])
        for corner in range(8):
            a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
            result[row] += (u if a else 1 - u) * (v if b else 1 - v) * (w if c else 1 - w) * values[x + a, y + b, z + c]
    return result


@jit(inline=True)
def _cell(place: float, side: int) -> tuple[int, float]:
    place = min(max(place, 0.0), side - 1.000001)
    return int(place), place - int(place)


def slopes(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return a lattice's gradient (N, 3) at places (N, 3)."""
    steps = np.eye(3) / 2
    return np.column_stack(
        [interpolated(values, places + step) - interpolated(values, places - step) for step in steps]
    )

"""From the network's distances to a solid that agrees with the scan, has some thickness everywhere, and no crumbs."""

import numpy as np

from pcctool.completion.surface.field import PERCENT, interpolated, slopes
from pcctool.completion.surface.finish import Finish
from pcctool.completion.surface.nets import make_well_composed
from pcctool.completion.surface.parts import fill_cavities, sort_out_parts
from pcctool.runtime.jit import jit

HALF_THICKNESS = 0.6  # of the thinnest part, which the lattice must not let through
_MISFIT = 2.0 * PERCENT  # a point farther than this from the predicted surface is of something else, such as a seat
_PRIOR = 0.05  # the weight of the network's surface beside that of a measured one
_BACKING = 0.9  # radius of the ball of solid behind each measured point
_BORDER = 2


def solid_from(distances: np.ndarray, points: np.ndarray, facing: np.ndarray, finish: Finish) -> np.ndarray:
    """Return well-composed distances. Measured `points` (N, 3) are seen from `facing` (N, 3), zero if unknown."""
    within = ((points > _BORDER + 1) & (points < np.array(distances.shape) - _BORDER - 2)).all(axis=1)
    points, facing = points[within], facing[within]
    for reach in finish.reaches:
        distances = distances - _misfit(distances, points, reach)
    behind = points - _BACKING * np.where(
        facing.any(axis=1, keepdims=True), facing, _limited(slopes(distances, points))
    )
    distances = distances - (_lowest_around(distances) + HALF_THICKNESS).clip(0, finish.valley * PERCENT)
    if finish.backed:
        _add_balls(distances, behind[interpolated(distances, behind) > -0.2], _BACKING)
    for axis in range(3):
        border = np.moveaxis(distances, axis, 0)
        for plane in (*range(_BORDER), *range(-_BORDER, 0)):
            np.maximum(border[plane], 0.5, out=border[plane])
    _add_balls(distances, sort_out_parts(distances, behind), _BACKING)
    make_well_composed(distances)
    fill_cavities(distances)
    return distances


def _limited(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1)


def _misfit(distances: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """Return a smooth lattice of the distances at nearby measured points, which should be zero."""
    residuals = interpolated(distances, points)
    weights = (1 - (residuals / _MISFIT) ** 2).clip(min=0) ** 2
    sums = _spread(points, residuals, weights, distances.shape, reach)
    return sums[1] / (sums[0] + _PRIOR * reach**2)


@jit(fastmath=True)
def _spread(
    points: np.ndarray, values: np.ndarray, weights: np.ndarray, shape: tuple[int, int, int], reach: float
) -> np.ndarray:
    """Return lattices (2, X, Y, Z) of the weights, and of the weighted values, of the points within `reach`."""
    sums = np.zeros((2, *shape), np.float32)
    for row in range(len(points)):
        px, py, pz = points[row, 0], points[row, 1], points[row, 2]
        for x in range(int(px - reach) + 1, int(px + reach) + 1):
            for y in range(int(py - reach) + 1, int(py + reach) + 1):
                for z in range(int(pz - reach) + 1, int(pz + reach) + 1):
                    nearness = max(1 - ((x - px) ** 2 + (y - py) ** 2 + (z - pz) ** 2) / reach**2, 0.0)
                    sums[0, x, y, z] += weights[row] * nearness**2
                    sums[1, x, y, z] += weights[row] * nearness**2 * values[row]
    return sums


def _lowest_around(values: np.ndarray) -> np.ndarray:
    """Return the least value within two cells along each axis."""
    for axis in (0, 0, 1, 1, 2, 2):
        source = np.moveaxis(values, axis, 0)
        values = values.copy()
        target = np.moveaxis(values, axis, 0)
        np.minimum(target[1:], source[:-1], out=target[1:])
        np.minimum(target[:-1], source[1:], out=target[:-1])
    return values


@jit
def _add_balls(distances: np.ndarray, centres: np.ndarray, radius: float) -> None:
    for row in range(len(centres)):
        px, py, pz = centres[row, 0], centres[row, 1], centres[row, 2]
        for x in range(int(px) - 1, int(px) + 3):
            for y in range(int(py) - 1, int(py) + 3):
                for z in range(int(pz) - 1, int(pz) + 3):
                    ball = np.sqrt((x - px) ** 2 + (y - py) ** 2 + (z - pz) ** 2) - radius
                    distances[x, y, z] = min(distances[x, y, z], ball)

"""The rays of a scene's one sensor, which tell what space is empty."""

import numpy as np

from pcctool.ops.neighbours import NeighbourIndex

_PROBES = 2000
_SAME_SURFACE, _ONE_LAYER = 0.06, 0.75  # so many neighbouring rays end within this share of each other's range
_REGULAR = 1.2  # the spread of the angles between neighbouring rays
_FARTHEST = 40  # scan diagonals from its sensor
_BEAM_GAP = 8  # the neighbour whose angle stands for the gap between beams


class Rays:
    def __init__(self, points: np.ndarray, sensor: np.ndarray) -> None:
        self.sensor = sensor
        directions, self.ranges = self._polar(points)
        self._index = NeighbourIndex(directions, _BEAM_GAP + 1)
        probes = np.arange(0, len(points), len(points) // _PROBES + 1)
        angles, rows = self._index.query(directions[probes])
        self.gap = float(np.median(angles[:, -1]))  # radians
        steps = np.abs(self.ranges[rows[:, 1:3]] - self.ranges[probes, None]) / self.ranges[probes, None]
        self.one_layer = bool(np.mean(steps < _SAME_SURFACE) > _ONE_LAYER)
        self.regular = bool(np.quantile(angles[:, 1], 0.7) < _REGULAR * np.quantile(angles[:, 1], 0.3))

    def pass_through(self, places: np.ndarray, margin: float) -> np.ndarray:
        """Tell which places (N, 3) have a ray beside them that went on for more than `margin`."""
        directions, ranges = self._polar(places)
        angles, rows = self._index.query(directions, 2)
        return ((angles < self.gap) & (self.ranges[rows] > ranges[:, None] + margin)).any(axis=1)

    def _polar(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = points - self.sensor
        ranges = np.sqrt(np.einsum("nd,nd->n", offsets, offsets)) + 1e-300
        return offsets / ranges[:, None], ranges


def scene_rays(points: np.ndarray, found: np.ndarray | None) -> Rays | None:
    """Return the rays of distinct points (N, 3), for which `find_sensor` has `found` a place or none.

    Sweeps and depth images are usually stored with their sensor at the origin, which is then the better guess.
    """
    centre, size = np.median(points, axis=0), np.linalg.norm(np.ptp(points, axis=0))
    if np.linalg.norm(centre) < _FARTHEST * size:
        agrees = found is not None and np.linalg.norm(found) < 0.03 * np.median(np.linalg.norm(points, axis=1))
        if agrees or found is None:
            rays = Rays(points, np.zeros(3))
            # From far enough away, any one-sided scan is a single layer.
            if agrees or (rays.one_layer and (rays.regular or np.linalg.norm(centre) < size)):
                return rays
    return None if found is None else Rays(points, found)

"""Find where the sensor stood from the points alone, in any frame and point order.

A depth camera or a LiDAR measures along evenly spaced rays. For three points a, p, b on consecutive rays, noise and
curvature only change their ranges, so a + b - 2p lies along the ray through p. Those lines meet at the sensor.
"""

import numpy as np

from pcctool.ops.neighbours import nearest

_NEIGHBOURS, _GUESSES = 10, 60
_TOLERANCE = 0.05  # sine of the angle by which a line may miss
_LEAST_LINES, _LEAST_SHARE = 30, 0.2


def find_sensor(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return the sensor's position for distinct points (N, 3), or None if they were resampled or show no one view."""
    low, high = points.min(axis=0), points.max(axis=0)
    centre, size = (low + high) / 2, np.linalg.norm(high - low)
    points = (points - centre) / size
    places, rays = _ray_lines(points, rng)
    if len(places) < _LEAST_LINES:
        return None
    # The sensor is (direction, nearness) in homogeneous coordinates; a line through it has `crossed` @ sensor = 0.
    crossed = np.stack([*(np.cross(rays, axis) for axis in np.eye(3)), -np.cross(rays, places)], axis=-1)
    squares = crossed.transpose(0, 2, 1) @ crossed

    def misses(sensors: np.ndarray) -> np.ndarray:
        wrong = squares.reshape(-1, 16) @ (sensors[:, :, None] * sensors[:, None]).reshape(-1, 16).T
        reach = (sensors[:, :3] ** 2).sum(axis=1) - 2 * places @ (sensors[:, :3] * sensors[:, 3:]).T
        reach += (places**2).sum(axis=1, keepdims=True) * sensors[:, 3] ** 2
        return wrong / (reach + 1e-12) / _TOLERANCE**2

    guesses = np.linalg.eigh(squares[rng.integers(len(places), size=(_GUESSES, 2))].sum(axis=1))[1][..., 0]
    sensor = guesses[(misses(guesses) < 1).sum(axis=0).argmax()]
    for _ in range(8):
        normal = np.tensordot(1 / (1 + misses(sensor[None])[:, 0]) ** 2, squares, 1)
        direction = np.linalg.eigh(normal[:3, :3] - np.outer(normal[3, :3], normal[3, :3]) / normal[3, 3])[1][:, 0]
        sensor = np.append(direction, -normal[3, :3] @ direction / normal[3, 3])
    if np.sum(misses(sensor[None]) < 1) < max(_LEAST_LINES, _LEAST_SHARE * len(places)):
        return None
    direction, nearness = sensor[:3] * np.sign(sensor[3]), abs(sensor[3])
    # Parallel lines do not tell front from back, and a meeting point inside the object is a centre of curvature.
    if nearness < 3 * _TOLERANCE / np.sqrt(normal[3, 3]) or nearness * max((points @ direction).max() + 0.1, 0.4) > 1:
        return None
    return centre + size * direction / nearness


def _ray_lines(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a point and a unit direction of each line, from pairs of neighbours that are nearly opposite."""
    probes = points[rng.choice(len(points), min(1000 + len(points) // 40, len(points)), replace=False)]
    distances, neighbours = nearest(probes, points, _NEIGHBOURS + 1)
    steps = points[neighbours[:, 1:]] - probes[:, None]
    first, second = np.triu_indices(steps.shape[1], 1)
    sums = steps[:, first] + steps[:, second]
    lengths = np.sqrt(np.einsum("npd,npd->np", sums, sums))
    # Very short sums are rounding or perspective, and long ones come from pairs that are not opposite.
    probe, pair = np.nonzero((lengths > 0.04 * distances[:, 1:2]) & (lengths < 0.75 * distances[:, 1:2]))
    return probes[probe], sums[probe, pair] / lengths[probe, pair, None]

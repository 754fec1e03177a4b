"""Finding how many rows make a line of a scan that does not say so."""

from __future__ import annotations

import numpy as np

from pcctool.runtime.lanes import kernel

_MAX_STRIDE, _PROBES = 4200, 48


def find_stride(columns: list[np.ndarray]) -> int:
    """Return how many rows back the nearest point tends to lie, as it does for each laser of a LiDAR; else 3."""
    count = min(len(columns[0]), 3 * _MAX_STRIDE)
    points = np.stack([column[(len(column) - count) // 2 :][:count] for column in columns], dtype=np.float64)
    votes = np.zeros(min(_MAX_STRIDE, count // 2) + 4, np.int64)
    _vote_for_strides(points, votes)
    return int(votes.argmax()) if votes.max() > _PROBES // 5 else 3


@kernel
def _vote_for_strides(points: np.ndarray, votes: np.ndarray) -> None:
    count = points.shape[1]
    for probe in range(_PROBES if count > len(votes) else 0):
        i = len(votes) + (count - len(votes)) * probe // _PROBES
        best, stride = np.inf, 0
        for lag in range(3, len(votes)):
            square = 0.0
            for axis in range(3):
                square += (points[axis, i] - points[axis, i - lag]) ** 2
            if 0 < square < best:
                best, stride = square, lag
        votes[stride] += stride > 3

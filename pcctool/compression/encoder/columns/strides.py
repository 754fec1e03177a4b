"""Finding how many rows make a line of a scan that does not say so."""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.lanes import i64, kernel

_MAX_STRIDE, _PROBES = 4200, 48
_LAG_MASK, _INFINITY_BITS = (1 << 13) - 1, 0x7FF << 52


def find_stride(columns: list[np.ndarray]) -> int:
    """Return how many rows back the nearest point tends to lie, as it does for each laser of a LiDAR; else 3."""
    count = min(len(columns[0]), 3 * _MAX_STRIDE)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        points = np.stack([column[(len(column) - count) // 2 :][:count] for column in columns], dtype=np.float64)
    votes = np.zeros(min(_MAX_STRIDE, count // 2) + 4, np.int64)
    _vote_for_strides(points, votes)
    return int(votes.argmax()) if votes.max() > _PROBES // 5 else 3


@kernel
def _vote_for_strides(points: np.ndarray, votes: np.ndarray) -> None:
    count = points.shape[1]
    for probe in range(_PROBES if count > len(votes) else 0):
        i = len(votes) + (count - len(votes)) * probe // _PROBES
        least = _INFINITY_BITS  # of keys that hold a squared distance's bits above its lag, so that this is vectorised
        for row in range(unsigned(i - len(votes) + 1), unsigned(i - 2)):
            x, y, z = points[0, i] - points[0, row], points[1, i] - points[1, row], points[2, i] - points[2, row]
            square = x * x + y * y + z * z
            key = np.float64(square).view(np.int64) & ~_LAG_MASK | i - i64(row)
            least = min(least, key if square > 0 else _INFINITY_BITS)
        votes[least & _LAG_MASK] += least & _LAG_MASK > 3

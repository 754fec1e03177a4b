"""Samples of a cloud, on which the encoder tries its settings."""

from __future__ import annotations

import numpy as np


def sample_cubes(points: np.ndarray, side: float, count: int) -> np.ndarray:
    """Return the (N, 3) points that lie in randomly chosen cubes of this side, just over `count` of them."""
    hashes = np.zeros(len(points), np.int64)
    for column in points.T:
        hashes = (hashes ^ hashes >> 29) + np.floor(column / side).astype(np.int64)
        hashes *= 0x2545F4914F6CDD1D
    lots = hashes >> 48 & 0xFFFF
    return points[lots <= np.searchsorted(np.bincount(lots).cumsum(), count)]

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


def group_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of (N, 3) non-negative int64 cells, sorted, and each row's index among them."""
    bits = [int(cells[:, axis].max(initial=0)).bit_length() for axis in range(3)]
    is_new = np.ones(len(cells), bool)
    if sum(bits) < 64:
        keys = (cells[:, 0] << bits[1] | cells[:, 1]) << bits[2] | cells[:, 2]
        order = np.argsort(keys)
        is_new[1:] = np.diff(keys[order]) != 0
        del keys
    else:
        order = np.lexsort(cells.T[::-1])
        is_new[1:] = np.any([np.diff(cells[order, axis]) != 0 for axis in range(3)], axis=0)
    inverse = np.empty(len(cells), np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    return cells.take(order[is_new], axis=0), inverse

"""Telling foliage from a surface."""

import numpy as np

from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import nearest

_ROUGHEST = 0.08  # surface variation, of 1/3 at most, above which points fill a volume as leaves do
_ROUGHNESS_CELLS, _ROUGHNESS_NEIGHBOURS = 50, 12


def is_rough(points: np.ndarray) -> bool:
    """Judge the median surface variation of points (N, 3), at a scale that averages a sensor's noise away."""
    cells = group_by_cell(points, np.linalg.norm(np.ptp(points, axis=0)) / _ROUGHNESS_CELLS).means(points)
    patches = cells[nearest(cells, cells, _ROUGHNESS_NEIGHBOURS)[1]]
    patches -= patches.mean(axis=1, keepdims=True)
    spread = np.linalg.eigvalsh(patches.mT @ patches)
    return bool(np.median(spread[:, 0] / (spread.sum(axis=1) + 1e-300)) > _ROUGHEST)

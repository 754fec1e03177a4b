"""Colour for unseen surface. The nearest point's would draw stripes, so it blurs with distance from the scan."""

import numpy as np

from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import median_spacing, nearest

_NEIGHBOURS = 8
_BLUR = 0.4  # the side of the cells that are averaged, over the distance to the scan


def blended(places: np.ndarray, gaps: np.ndarray, points: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return colours at `places` (M, 3), which are `gaps` (M,) from `points` (N, 3) of `colours` (N, C)."""
    side = median_spacing(points, 1000) or 1.0
    levels = np.log2(np.maximum(_BLUR * gaps / side, 1))
    result = np.zeros((len(places), colours.shape[1]))
    for level in range(int(levels.max(initial=0)) + 2):
        shares = 1 - np.abs(levels - level)
        rows = np.flatnonzero(shares > 0)
        if len(rows):
            result[rows] += shares[rows, None] * _weighted(places[rows], points, colours, side * 2**level)
        cells = group_by_cell(points, side * 2 ** (level + 1))
        points, colours = cells.means(points), cells.means(colours)
    return result


def _weighted(places: np.ndarray, points: np.ndarray, colours: np.ndarray, side: float) -> np.ndarray:
    """A neighbour's weight falls to zero before another takes its place, so the result has no seams."""
    distances, rows = nearest(places, points, _NEIGHBOURS)
    weights = ((distances[:, -1:] - distances + 1e-6 * side) / (distances + 0.1 * side)) ** 2
    return np.einsum("nk,nkc->nc", weights, colours.take(rows, axis=0)) / weights.sum(axis=1, keepdims=True)

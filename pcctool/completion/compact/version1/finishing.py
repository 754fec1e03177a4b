"""From the network's points to a surface: flat rather than hazy, and densest where the network is surest.

Lengths are in diagonals of the scan.
"""

import numpy as np

from pcctool.completion.prepare.frame import DETAIL
from pcctool.completion.scan import Scan
from pcctool.completion.surface.points import NewPoints, along_planes, one_per_cell
from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.runtime.jit import jit

_LEAST_PLAUSIBLE, _LIKELY = 0.2, 0.5  # chances of true surface within 2%
_NEIGHBOURS, _FLATTENINGS = 24, 2
_CLOSEST, _WIDEST = 0.003, 0.02  # spacing at a confidence of 1 and of 0
_SURE, _CHILDREN, _CHILD_REACH = 0.75, 2, 0.006  # points this sure get so many more, this near to them
_HIDDEN = 0.015  # new surface starts this far from the scan; nearer points only fill in between its rays
_NEARLY_WHOLE, _HOLE = 0.3, 0.02  # the most that such a scan lacks, as a share of its area, and its smallest hole


def finished(points: np.ndarray, chances: np.ndarray, scan: Scan) -> NewPoints:
    """Make a surface of what `PointCompleter.propose` returns."""
    gaps = nearest(points, scan.canonical.points)[0][:, 0]
    kept = _wanted(points, chances[:, 1], gaps, scan)
    points, confidence, gaps = points[kept], chances[kept, 0], gaps[kept]
    if len(points) < _NEIGHBOURS:
        return NewPoints(points[:0], confidence[:0])

    distances, neighbours = nearest(points, points, _NEIGHBOURS)
    freedom = (1.25 * gaps / _HIDDEN - 0.5).clip(0, 1)[:, None]  # beside the scan the network is exact already
    for _ in range(_FLATTENINGS):
        patches = points.take(neighbours, axis=0)
        centroids, normals = np.einsum("nkd->nd", patches) / _NEIGHBOURS, plane_normals(patches)
        points = points - freedom * normals * np.einsum("nd,nd->n", points - centroids, normals)[:, None]

    parents = np.flatnonzero(_spaced(distances, neighbours, _WIDEST + (_CLOSEST - _WIDEST) * confidence))
    children = np.repeat(parents[confidence[parents] > _SURE], _CHILDREN)
    points = np.concatenate(
        [points[parents], points[children] + along_planes(normals[children], _CHILD_REACH, scan.rng)]
    )
    return NewPoints(points, confidence[np.concatenate([parents, children])])


def _wanted(points: np.ndarray, plausible: np.ndarray, gaps: np.ndarray, scan: Scan) -> np.ndarray:
    """Choose the points to keep, by their chance of true surface within 2% and their distance from the scan."""
    seen, kept = scan.canonical.points, plausible > _LEAST_PLAUSIBLE
    if scan.hints.sensor is None:  # one view is never whole
        lacking = len(one_per_cell(points[kept & (gaps > _HIDDEN)], _HIDDEN)) / len(one_per_cell(seen, _HIDDEN))
        if lacking < _NEARLY_WHOLE:  # only its holes are filled
            return (plausible > _LIKELY) & (gaps > _HOLE)
    dense = len(scan.points) > 3 * len(seen)
    return kept & (gaps > (DETAIL if dense else _CLOSEST))


@jit
def _spaced(distances: np.ndarray, neighbours: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Keep each point in turn unless a kept neighbour is within its spacing."""
    kept = np.zeros(len(spacing), np.bool_)
    for i in range(len(spacing)):
        crowded = False
        for slot in range(neighbours.shape[1]):
            crowded |= kept[neighbours[i, slot]] and distances[i, slot] < spacing[i]
        kept[i] = not crowded
    return kept

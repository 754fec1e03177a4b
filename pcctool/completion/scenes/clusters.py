"""Connected groups of points."""

import numpy as np
from scipy import sparse

from pcctool.ops.cells import group_by_cell, group_rows
from pcctool.ops.neighbours import median_spacing, nearest, plane_normals

_LINKS = 20
_CELLS_ACROSS = 60
_END_POINTS = 300
_SEPARATE_SHARE = 0.1  # of a scan's area, for a part of it to be an object of its own
_SEPARATE_GAP, _BROKEN_GAP, _HIDDEN_GAP = 0.2, 0.35, 0.7  # between two such parts, in diagonals of the larger
_FACING = 0.4  # the mean cosine between a gap and the normals at its end, below which a surface breaks off there


def components(points: np.ndarray, link: np.ndarray | float) -> np.ndarray:
    """Label points (N, 3) by connected component, where each joins its neighbours within its `link`."""
    distance, neighbour = nearest(points, points, _LINKS)
    source, slot = np.nonzero(distance < np.reshape(link, (-1, 1)))
    graph = sparse.coo_array((np.ones(len(source), bool), (source, neighbour[source, slot])), (len(points),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def members(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each label from 0 up."""
    rows = np.flatnonzero(labels >= 0)
    groups = group_rows(labels[rows])
    return np.split(rows[groups.order], groups.starts[1:-1]) if len(rows) else []


def separate_objects(points: np.ndarray, sensor: np.ndarray | None) -> list[np.ndarray]:
    """Return the rows of each object in a scan with no floor: one, unless wide gaps part solid-looking pieces."""
    size = np.linalg.norm(np.ptp(points, axis=0))
    cells = group_by_cell(points, size / _CELLS_ACROSS)
    centres = points[cells.first]
    link = max(2.5 * size / _CELLS_ACROSS, 4 * median_spacing(centres, 500))
    pieces = members(components(centres, link))
    large = [centres[rows] for rows in pieces if len(rows) > max(_SEPARATE_SHARE * len(centres), _LINKS)]
    if len(large) < 2:
        return [np.arange(len(points))]
    gaps = np.array([nearest(centres, piece)[0][:, 0] for piece in large])
    between = np.array([gaps[:, own == 0].min(axis=1) for own in gaps])
    sizes = np.array([np.linalg.norm(np.ptp(piece, axis=0)) for piece in large])
    joined = between < _SEPARATE_GAP * np.maximum.outer(sizes, sizes)
    if sensor is not None:  # pieces that touch in the picture may be joined by what the nearer one hides
        reach = np.linalg.norm(centres.mean(axis=0) - sensor)
        pictured = [reach * (piece - sensor) / np.linalg.norm(piece - sensor, axis=1, keepdims=True) for piece in large]
        touching = np.array([[nearest(a, b)[0].min() < link for a in pictured] for b in pictured])
        joined |= touching & (between < _HIDDEN_GAP * np.maximum.outer(sizes, sizes))
    else:
        for a, b in np.argwhere(~joined & (between < _BROKEN_GAP * np.maximum.outer(sizes, sizes))):
            joined[a, b] = _broken_apart(points, large[a], large[b], link)
    return members(sparse.csgraph.connected_components(joined, directed=False)[1][gaps.argmin(axis=0)][cells.of_row])


def _broken_apart(points: np.ndarray, first: np.ndarray, second: np.ndarray, reach: float) -> bool:
    """Tell whether two pieces of a scan run towards each other, as a stem with a gap does. Objects face each other."""
    gaps, rows = (column[:, 0] for column in nearest(first, second))
    ends = first[gaps.argmin()], second[rows[gaps.argmin()]]
    direction = (ends[0] - ends[1]) / gaps.min()
    for end in ends:
        around = points[np.linalg.norm(points - end, axis=1) < reach]
        around = around[:: len(around) // _END_POINTS + 1]
        if len(around) < _LINKS:
            return False
        normals = plane_normals(around[nearest(around, around, _LINKS)[1]])
        if np.abs(normals @ direction).mean() > _FACING:
            return False
    return True

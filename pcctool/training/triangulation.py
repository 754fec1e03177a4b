"""Triangles between the points of a whole cloud, so that it can be scanned and filled like a mesh.

Each point's Voronoi cell is cut with its tangent plane, and each corner of that cut gives a triangle (Boltcheva and
Lévy 2017). Neighbours may disagree, so the triangles overlap here and there, and they are wound at random.
"""

import numpy as np

from pcctool.ops.cells import group_rows
from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.runtime.jit import jit
from pcctool.training.scanner import Mesh

_NEIGHBOURS, _PLANE_NEIGHBOURS = 24, 12
_LONGEST_EDGE = 1.15  # in distances to the last neighbour; longer edges would bridge the gaps between parts
_PROBES, _THINNEST, _LEAST_SURFACE = 100, 0.01, 0.1  # neighbourhoods, their width over length, and the share so wide


def triangulated(points: np.ndarray) -> Mesh:
    """Return a mesh whose vertices are the distinct points (N, 3)."""
    distances, neighbours = nearest(points, points, _NEIGHBOURS + 1)
    normals = plane_normals(points[neighbours[:, :_PLANE_NEIGHBOURS]])
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    offsets = points[neighbours[:, 1:]] - points[:, None]
    partners = _fans(offsets @ np.stack([first, np.cross(normals, first)], axis=2), distances[:, 1:] ** 2)
    row, column = np.nonzero(partners >= 0)
    faces = np.sort(np.column_stack([row, neighbours[row, column + 1], neighbours[row, partners[row, column] + 1]]))
    faces = faces[group_rows(faces).first]
    edges = np.linalg.norm(points[faces] - points[np.roll(faces, 1, axis=1)], axis=2)
    # A sparse region may have longer edges, but a thin part, whose neighbours are far along it, not much longer.
    usual = np.median(distances[:, -1])
    reach = distances[faces, -1].min(axis=1).clip(usual, 2 * usual)
    return Mesh(points, faces[edges.max(axis=1) < _LONGEST_EDGE * reach])


def spans_surface(points: np.ndarray) -> bool:
    """Tell whether `triangulated` will find triangles, which it does not among points on lines alone."""
    around = points[nearest(points[:: len(points) // _PROBES + 1], points, _NEIGHBOURS + 1)[1]]
    spreads = np.linalg.svd(around - around.mean(axis=1, keepdims=True), compute_uv=False)
    return bool(np.mean(spreads[:, 1] > _THINNEST * spreads[:, 0]) > _LEAST_SURFACE)


@jit
def _fans(flat: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Return for each neighbour the next one anticlockwise around its point's cell, or -1 if it has none.

    `flat` (N, K, 2) are the neighbours in each point's tangent plane, and `squares` (N, K) their squared distances.
    """
    partners = np.full(squares.shape, -1)
    for row in range(len(flat)):
        for a in range(flat.shape[1]):
            x, y = flat[row, a, 0], flat[row, a, 1]
            scale = squares[row, a] / (x * x + y * y + 1e-30)
            low, high, partner = -np.inf, np.inf, -1  # the stretch of a's bisector that the others leave
            for b in range(flat.shape[1]):
                across = x * flat[row, b, 1] - y * flat[row, b, 0]
                room = squares[row, b] - scale * (x * flat[row, b, 0] + y * flat[row, b, 1])
                if b == a or across == 0:
                    high = high if b == a or room >= 0 else -np.inf
                elif across < 0:
                    low = max(low, room / across)
                elif room / across < high:
                    high, partner = room / across, b
                if low > high + 1e-6 or high == -np.inf:
                    partner = -1
                    break
            partners[row, a] = partner
    return partners

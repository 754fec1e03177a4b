"""Surface nets (Gibson 1998): the boundary of a solid on a lattice, with one vertex in each cell that it crosses.

The result is closed and manifold because the solid is first made well-composed (Latecki 1997): no two of its vertices,
and no two outside it, touch across a diagonal alone.
"""

import itertools

import numpy as np

from pcctool.completion.surface.mesh import Mesh
from pcctool.ops.cells import group_rows

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_CLEARANCE = 0.02  # cells between a crossing and a lattice vertex, which keeps the mesh's vertices apart
_BARELY_INSIDE = -0.05


def _is_critical(code: int) -> bool:
    """Tell whether a cell, whose corners are inside by the bits of `code`, has a checkered face or a lone diagonal."""
    inside = np.array([code >> corner & 1 for corner in range(8)]).reshape(2, 2, 2)
    faces = (inside.take(side, axis) for axis in range(3) for side in (0, 1))
    lone_diagonals = [1 << corner | 128 >> corner for corner in range(4)]
    return any(a == d != b == c for (a, b), (c, d) in faces) or code in lone_diagonals or 255 - code in lone_diagonals


_CRITICAL = np.array([_is_critical(code) for code in range(256)])


def make_well_composed(distances: np.ndarray) -> None:
    """Add vertices to the solid, in place, until no cell is critical. The lattice's border must be outside."""
    inside: np.ndarray = (distances < 0).view(np.uint8)
    for axis, shift in enumerate((4, 2, 1)):
        inside = np.delete(inside, -1, axis) | np.delete(inside, 0, axis) << shift
    cells, last = np.argwhere(_CRITICAL.take(inside)), np.array(inside.shape) - 1
    while len(cells):
        corners = cells[:, None] + _CORNERS
        values = distances[tuple(corners.T)].T
        critical = _CRITICAL[(values < 0) @ (1 << np.arange(8))]
        on_border = ((corners == 0) | (corners > last)).any(axis=2)
        outside = np.where((values < 0) | on_border, np.inf, values)[critical]
        added = corners[critical][np.arange(len(outside)), outside.argmin(axis=1)]
        distances[tuple(added.T)] = _BARELY_INSIDE
        cells = (added[:, None] - _CORNERS).reshape(-1, 3)
        cells = cells[group_rows(cells).first]


def surface_net(distances: np.ndarray) -> Mesh:
    """Return the outward-facing boundary of a well-composed solid."""
    flat, inside = distances.ravel(), distances.ravel() < 0
    strides = np.array([distances.shape[1] * distances.shape[2], distances.shape[2], 1])
    crossings, quads = [], []
    for axis, step in enumerate(strides):
        lower = np.flatnonzero(inside[:-step] != inside[step:])
        places = np.column_stack(np.unravel_index(lower, distances.shape)).astype(np.float64)
        places[:, axis] += (flat[lower] / (flat[lower] - flat[lower + step])).clip(_CLEARANCE, 1 - _CLEARANCE)
        u, v = strides[(axis + 1) % 3], strides[(axis + 2) % 3]
        around = lower[:, None] - np.array([u + v, v, 0, u])  # the edge's four cells, anticlockwise about its axis
        crossings.append(places)
        quads.append(np.where(inside[lower, None], around, around[:, ::-1]))
    cells, places = np.concatenate(quads), np.concatenate(crossings).repeat(4, axis=0)
    crossed = np.zeros(len(flat), bool)
    crossed[cells] = True
    corners = (crossed.cumsum(dtype=np.int32) - 1)[cells].astype(np.int64)
    sums = np.column_stack([np.bincount(corners.ravel(), column) for column in places.T])
    vertices = sums / np.bincount(corners.ravel())[:, None]
    return Mesh(vertices, _triangles(vertices, corners))


def _triangles(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Split each quad along its shorter diagonal."""
    a, b, c, d = (vertices.take(corner, axis=0) for corner in quads.T)
    turned = np.einsum("nd,nd->n", a - c, a - c) > np.einsum("nd,nd->n", b - d, b - d)
    quads = np.where(turned[:, None], np.roll(quads, 1, axis=1), quads)
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

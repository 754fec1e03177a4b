"""Make the solid's boundary follow the measured points, far more finely than the lattice could."""

import numpy as np

from pcctool.completion.surface.field import interpolated
from pcctool.completion.surface.mesh import Mesh, smoothed, subdivided, vertex_normals
from pcctool.completion.surface.solid import HALF_THICKNESS
from pcctool.ops.neighbours import nearest

MOST_FACES = 4_000_000
_POINTS_PER_VERTEX = 3  # more add nothing but time
_FARTHEST = 1.5  # cells from the surface, for a point to pull it
_MOST_ROUNDS = 6
_THINNING = 0.65 * HALF_THICKNESS


def thinned(mesh: Mesh, predicted: np.ndarray) -> Mesh:
    """Take back most of the thickness that thin parts were given for the lattice's sake, and its ripples with it."""
    excess = interpolated(predicted, mesh.vertices).clip(0, _THINNING)[:, None]
    vertices = mesh.vertices + excess / _THINNING * (smoothed(mesh.vertices, mesh.faces, 1) - mesh.vertices)
    normals = smoothed(vertex_normals(Mesh(vertices, mesh.faces)), mesh.faces, 1)
    return Mesh(vertices - smoothed(excess, mesh.faces, 1) * normals, mesh.faces)


def fitted(mesh: Mesh, points: np.ndarray, facing: np.ndarray, spacing: float, edge: float, prior: float) -> Mesh:
    """Pull a mesh onto points (N, 3), seen from `facing` (N, 3), splitting its faces down to `edge` spacings."""
    length = 1.0
    mesh = _pulled(mesh, points, facing, length, int(np.clip(spacing**2, 1, _MOST_ROUNDS)), prior)
    while length > edge * spacing and 4 * len(mesh.faces) <= MOST_FACES:
        length /= 2
        vertices, faces = subdivided(mesh)
        mesh = _pulled(Mesh(smoothed(vertices, faces, 1), faces), points, facing, length, 1, prior)
    return mesh


def _pulled(mesh: Mesh, points: np.ndarray, facing: np.ndarray, length: float, rounds: int, prior: float) -> Mesh:
    """Move vertices along their normals. Each point pulls the vertex nearest to it, so a sheet keeps its far side.

    The pull spreads for some `rounds`, without which sparse points would each raise a spike.
    """
    stride = len(points) // (_POINTS_PER_VERTEX * len(mesh.vertices)) + 1
    points, facing, normals = points[::stride], facing[::stride], vertex_normals(mesh)
    distances, pulled = (column[:, 0] for column in nearest(points + length / 2 * facing, mesh.vertices))
    own_normals = normals.take(pulled, axis=0)
    offsets = np.einsum("nd,nd->n", points - mesh.vertices.take(pulled, axis=0), own_normals)
    weights = (distances < _FARTHEST) & (np.einsum("nd,nd->n", facing, own_normals) >= 0)
    sums = np.column_stack([np.bincount(pulled, column, len(normals)) for column in (weights, weights * offsets)])
    close = smoothed(sums, mesh.faces, rounds)
    sums = close + 0.1 * smoothed(close, mesh.faces, 3)  # the pull fades out over a few edges, which leaves no step
    shifts = (sums[:, 1:] / (sums[:, :1] + prior)).clip(-length, length)
    return Mesh(mesh.vertices + shifts * smoothed(normals, mesh.faces, 1), mesh.faces)

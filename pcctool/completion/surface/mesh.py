"""Closed triangle meshes, and the few operations on them that fitting and sampling need."""

from typing import NamedTuple

import numpy as np

from pcctool.ops.cells import group_rows
from pcctool.runtime.jit import jit


class Mesh(NamedTuple):
    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int64, anticlockwise from outside


def vertex_normals(mesh: Mesh) -> np.ndarray:
    """Return outward unit normals (V, 3)."""
    sums = _summed_normals(*mesh)
    return sums / (np.sqrt(np.einsum("nd,nd->n", sums, sums))[:, None] + 1e-300)


def smoothed(values: np.ndarray, faces: np.ndarray, rounds: int) -> np.ndarray:
    """Replace the values (V, C) of each vertex by the mean over its faces, so many times."""
    degrees = np.bincount(faces.ravel(), minlength=len(values))[:, None]
    for _ in range(rounds):
        values = _summed_over_faces(np.ascontiguousarray(values), faces) / (3 * degrees)
    return values


def subdivided(mesh: Mesh) -> Mesh:
    """Split every face in four. The old vertices come first."""
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()
    edges = group_rows(np.minimum(starts, ends) * len(mesh.vertices) + np.maximum(starts, ends))
    middles = (mesh.vertices.take(starts[edges.first], axis=0) + mesh.vertices.take(ends[edges.first], axis=0)) / 2
    corners = np.hstack([mesh.faces, len(mesh.vertices) + edges.of_row.reshape(-1, 3)])
    faces = corners.take([0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5], axis=1).reshape(-1, 3)
    return Mesh(np.concatenate([mesh.vertices, middles]), faces)


@jit
def _summed_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    sums = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            area = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            area -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            sums[a, axis] += area
            sums[b, axis] += area
            sums[c, axis] += area
    return sums


@jit
def _summed_over_faces(values: np.ndarray, faces: np.ndarray) -> np.ndarray:
    sums = np.zeros_like(values)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for column in range(values.shape[1]):
            total = values[a, column] + values[b, column] + values[c, column]
            sums[a, column] += total
            sums[b, column] += total
            sums[c, column] += total
    return sums

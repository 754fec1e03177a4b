"""Measuring where one side or both is a mesh: from points spread over it, and to the nearest spot on its triangles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.comparison.geometry import Geometry, Mesh, colours_of, normals_of
from pcctool.comparison.metrics import NORMAL_NEIGHBOURS, Errors, Match, colour_errors, fitted_normals, mean_square
from pcctool.open3d_bridge import import_open3d
from pcctool.ops.neighbours import NeighbourIndex
from pcctool.runtime.threads import thread_count

SAMPLES = 200_000  # points that stand for a mesh
_FARTHEST = 1e9  # in sizes of the mesh; any spot on it is then the nearest, and squares stay finite


class Spots(NamedTuple):
    """Places on a cloud or a mesh."""

    points: np.ndarray  # (N, 3)
    colours: np.ndarray | None  # (N, 3) from 0 to 255
    parts: np.ndarray  # (N,) the cloud's rows, or the mesh's triangles


class CloudSurface:
    def __init__(self, cloud: PointCloud) -> None:
        self._cloud, self._points, self._colours = cloud, cloud.xyz, colours_of(cloud)
        self._tree = NeighbourIndex(self._points, NORMAL_NEIGHBOURS)

    def samples(self) -> Spots:
        return Spots(self._points, self._colours, np.arange(len(self._points)))

    def closest(self, points: np.ndarray) -> Spots:
        rows = self._tree.query(points, 1)[1][:, 0]
        return Spots(self._points[rows], None if self._colours is None else self._colours[rows], rows)

    def normals(self) -> np.ndarray:
        normals = normals_of(self._cloud)
        if (missing := ~normals.any(axis=1)).any():
            normals[missing] = fitted_normals(self._points[missing], self._points, self._tree)
        return normals


class MeshSurface:
    def __init__(self, mesh: Mesh) -> None:
        self._vertices, self._triangles, self._colours = mesh.vertices.xyz, mesh.triangles, colours_of(mesh.vertices)
        self._area_vectors = mesh.area_vectors()

    def samples(self) -> Spots:
        """Spread points evenly by area, the same ones each time."""
        rng, areas = np.random.default_rng(0), np.linalg.norm(self._area_vectors, axis=1).cumsum()
        triangles = np.searchsorted(areas, (np.arange(SAMPLES) + 0.5) * (areas[-1] / SAMPLES))
        uv = rng.random((SAMPLES, 2))
        return self._spots(triangles, np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv))

    def closest(self, points: np.ndarray) -> Spots:
        """Open3D searches in float32, so the mesh is brought to the origin and to a size of 1 for it."""
        centre, size = self._vertices.mean(axis=0), np.ptp(self._vertices, axis=0).max()
        scene = import_open3d().t.geometry.RaycastingScene(thread_count())
        scene.add_triangles(((self._vertices - centre) / size).astype(np.float32), self._triangles.astype(np.uint32))
        queries = ((points - centre) / size).clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        found = scene.compute_closest_points(queries, thread_count())
        return self._spots(found["primitive_ids"].numpy(), found["primitive_uvs"].numpy().astype(np.float64))

    def normals(self) -> np.ndarray:
        return self._area_vectors / np.linalg.norm(self._area_vectors, axis=1, keepdims=True)

    def _spots(self, triangles: np.ndarray, uv: np.ndarray) -> Spots:
        def blend(values: np.ndarray) -> np.ndarray:
            first, second, third = values[self._triangles[triangles].T]
            return first + uv[:, :1] * (second - first) + uv[:, 1:] * (third - first)

        return Spots(blend(self._vertices), None if self._colours is None else blend(self._colours), triangles)


def surface_of(geometry: Geometry) -> CloudSurface | MeshSurface:
    return MeshSurface(geometry) if isinstance(geometry, Mesh) else CloudSurface(geometry)


def measure(reference: Geometry, other: Geometry) -> tuple[Match, Errors]:
    """Return distances and errors. D2 runs along the reference's normal at its end of each distance."""
    a_surface, b_surface = surface_of(reference), surface_of(other)
    a, b, normals = a_surface.samples(), b_surface.samples(), a_surface.normals()
    a_on_b, b_on_a = b_surface.closest(a.points), a_surface.closest(b.points)
    onward, back = a.points - a_on_b.points, b.points - b_on_a.points
    match = Match(np.linalg.norm(onward, axis=1), np.linalg.norm(back, axis=1))
    d2 = max(mean_square(np.vecdot(onward, normals[a.parts])), mean_square(np.vecdot(back, normals[b_on_a.parts])))
    if a.colours is None or b.colours is None:
        return match, Errors(match.d1_error(), d2)
    return match, Errors(match.d1_error(), d2, *colour_errors(a.colours - a_on_b.colours, b.colours - b_on_a.colours))

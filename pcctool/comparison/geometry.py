"""What `compare` and `view` work on: a cloud of finite points, or a mesh."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcctool.cloud import PointCloud, as_cloud
from pcctool.errors import PcctoolError
from pcctool.formats import is_mesh
from pcctool.formats.names import rescale, resolve


@dataclass(frozen=True)
class Mesh:
    """Unlike Open3D's mesh, this keeps every field of its vertices."""

    vertices: PointCloud
    triangles: np.ndarray  # (F, 3) rows of the vertices

    @classmethod
    def from_open3d(cls, mesh: Any) -> Mesh:
        from pcctool.formats.meshes import check_mesh, cloud_of

        mesh = mesh.to_legacy() if hasattr(mesh, "to_legacy") else mesh
        check_mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles))
        return cls(cloud_of(mesh), np.array(mesh.triangles))

    def part(self, kept: np.ndarray) -> Mesh:
        """Return the triangles of a mask (F,), with only the vertices that they use."""
        used = np.zeros(len(self.vertices), bool)
        used[self.triangles[kept]] = True
        return Mesh(
            PointCloud(self.vertices.fields).take(np.flatnonzero(used)), (used.cumsum() - 1)[self.triangles[kept]]
        )

    def area_vectors(self) -> np.ndarray:
        """Return each triangle's normal (F, 3), whose length is twice its area."""
        first, second, third = self.vertices.xyz[self.triangles.T]
        return np.cross(second - first, third - first)


Geometry = PointCloud | Mesh


def geometry_of(content: Any) -> Geometry:
    """Take a PointCloud, an array, or an Open3D cloud or mesh, without NaN rows and triangles with no area."""
    if not (isinstance(content, Mesh) or is_mesh(content)):
        return finite_part(content)
    mesh = content if isinstance(content, Mesh) else Mesh.from_open3d(content)
    with np.errstate(invalid="ignore"):
        areas = np.abs(mesh.area_vectors()).sum(axis=1)
    if not (has_area := np.isfinite(areas) & (areas > 0)).any():
        raise PcctoolError("no triangle of a mesh has any area; pass --vertices to take it as a cloud")
    return mesh.part(has_area)


def cloud_in(geometry: Geometry) -> PointCloud:
    """Return a cloud itself, or a mesh's vertices."""
    return geometry.vertices if isinstance(geometry, Mesh) else geometry


def finite_part(points: Any) -> PointCloud:
    """Return the points of a PointCloud, an array or an Open3D cloud that have finite coordinates."""
    cloud = as_cloud(points)
    finite = cloud.finite
    if not finite.any():
        raise PcctoolError("a cloud has no point with finite coordinates; give one that has")
    return cloud if finite.all() else cloud.take(np.flatnonzero(finite))


def colours_of(cloud: PointCloud) -> np.ndarray | None:
    """Return (N, 3) colours from 0 to 255, whatever their depth in the file, or None if the cloud has none."""
    channels = _columns(cloud, "colour")
    return None if channels is None else np.stack(rescale(list(channels.T), np.uint16), axis=1) / 257


def normals_of(cloud: PointCloud) -> np.ndarray:
    """Return the cloud's own normals (N, 3) at length 1, and zeros where they are absent or unusable."""
    if (given := _columns(cloud, "normals")) is None:
        return np.zeros((len(cloud), 3))
    normals = np.nan_to_num(given.astype(np.float64), posinf=0, neginf=0)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    return np.divide(normals, lengths, out=np.zeros_like(normals), where=lengths > 0)


def _columns(cloud: PointCloud, group: str) -> np.ndarray | None:
    names = resolve(group, cloud.fields)
    stacked = np.column_stack([cloud.fields[name] for name in names]) if names else None
    return stacked if stacked is not None and stacked.shape[1] == 3 else None

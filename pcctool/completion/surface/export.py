"""Closed surfaces as Open3D meshes, with the scan's colour."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.completion.surface.colours import blended
from pcctool.completion.surface.merge import colours_of
from pcctool.completion.surface.mesh import Mesh
from pcctool.formats.meshes import make_mesh
from pcctool.formats.names import rescale
from pcctool.ops.neighbours import nearest


class ColouredMesh(NamedTuple):
    mesh: Mesh
    colours: np.ndarray | None  # (V, 3) from 0 to 1


def coloured(mesh: Mesh, cloud: PointCloud, rows: np.ndarray) -> ColouredMesh:
    """Colour a mesh from some rows of a cloud."""
    stored = colours_of(cloud, rows)
    if stored is None:
        return ColouredMesh(mesh, None)
    points, colours = cloud.take(rows).xyz, np.column_stack(rescale(list(stored.T), np.uint8)) / 255
    gaps = nearest(mesh.vertices, points)[0][:, 0]
    return ColouredMesh(mesh, blended(mesh.vertices, gaps, points, colours).clip(0, 1))


def as_open3d(parts: Sequence[ColouredMesh]) -> Any:
    """Return one `open3d.geometry.TriangleMesh` of all the parts."""
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh, _ in parts)])
    faces = np.concatenate([mesh.faces + start for (mesh, _), start in zip(parts, starts, strict=False)])
    colours = [own for _, own in parts if own is not None]
    return make_mesh(
        np.concatenate([mesh.vertices for mesh, _ in parts]), faces, np.concatenate(colours) if colours else None
    )

"""Reading triangle meshes, which are Open3D's `geometry.TriangleMesh`, with float64 vertices."""

import re
from pathlib import Path
from typing import Any

import fastnumbers
import numpy as np

from pcctool.cloud import COLOUR, Metadata, PointCloud, Ragged
from pcctool.errors import PcctoolError
from pcctool.formats.names import has_colour, rescale
from pcctool.open3d_bridge import import_open3d, quiet_open3d

_CORNER_LISTS = ("vertex_indices", "vertex_index")
_OBJ_ROW = re.compile(rb"(?m)^[ \t]*([vf])[ \t]+([^#\r\n]*)")
_OBJ_TEXTURE_AND_NORMAL = re.compile(rb"/\S*")


def make_mesh(vertices: np.ndarray, triangles: np.ndarray, colours: np.ndarray | None = None) -> Any:
    """Return a mesh of (V, 3) vertices, (F, 3) indices and (V, 3) colours from 0 to 1, after checking them."""
    check_mesh(vertices, triangles)
    open3d = import_open3d()
    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(np.array(vertices, np.float64, order="C")),
        open3d.utility.Vector3iVector(np.array(triangles, np.int32, order="C")),
    )
    if colours is not None:
        mesh.vertex_colors = open3d.utility.Vector3dVector(np.array(colours, np.float64, order="C"))
    return mesh


def check_mesh(vertices: np.ndarray, triangles: np.ndarray) -> None:
    """Raise unless there are triangles, and all their corners are points in space."""
    if not len(triangles):
        raise PcctoolError("the mesh has no triangles; use the points as a cloud, in PLY")
    _check_corners(triangles, len(vertices))
    if not np.isfinite(vertices).all():
        raise PcctoolError("the mesh has vertices with NaN or infinite coordinates; export it again")


def triangles_of(cloud: PointCloud) -> np.ndarray | None:
    """Return the (F, 3) triangles of a cloud that was read from a PLY file with faces, and None for any other."""
    face = cloud.meta.elements.get("face", {})
    corners = next((face[name] for name in _CORNER_LISTS if name in face), None)
    if not isinstance(corners, Ragged) or not (corners.lengths >= 3).any():
        return None
    _check_corners(triangles := _fans(corners).astype(np.int64), len(cloud))
    return triangles


def mesh_of(cloud: PointCloud) -> Any | None:
    """Return the mesh of a cloud with faces, and None for any other."""
    if (triangles := triangles_of(cloud)) is None:
        return None
    channels = rescale([cloud.fields[name] for name in COLOUR], np.uint16) if has_colour(cloud.fields) else None
    return make_mesh(cloud.xyz, triangles, None if channels is None else np.stack(channels, axis=1) / 65535)


def cloud_of(mesh: Any) -> PointCloud:
    """Return the vertices, with their normals and 8-bit colour, and the triangles as PLY faces."""
    fields = PointCloud.from_xyz(np.asarray(mesh.vertices)).fields
    if mesh.has_vertex_normals():
        fields |= zip(("nx", "ny", "nz"), np.asarray(mesh.vertex_normals).T, strict=True)
    if mesh.has_vertex_colors():
        fields |= zip(COLOUR, np.rint(np.asarray(mesh.vertex_colors).clip(0, 1).T * 255).astype(np.uint8), strict=True)
    corners = Ragged(np.full(len(mesh.triangles), 3, np.uint8), np.asarray(mesh.triangles).ravel())
    return PointCloud(fields, Metadata(elements={"face": {_CORNER_LISTS[0]: corners}}))


def read_by_open3d(path: Path, format: str) -> Any:
    """Read STL or GLB. Corners at one position become one vertex, as STL lists each triangle's own."""
    with quiet_open3d() as open3d:
        mesh = open3d.io.read_triangle_mesh(str(path))
    if not mesh.has_triangles():
        raise PcctoolError(f"it is not a whole {format.upper()} mesh; copy or export the file again")
    check_mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles))
    if format == "stl":
        mesh.vertex_normals.clear()  # each is that of one of the vertex's triangles
        mesh.remove_duplicated_vertices()
    return mesh


def read_obj(data: bytes) -> Any:
    """Read vertices, their colours, and faces. Open3D would round the vertices to float32 and skip quads."""
    rows = _OBJ_ROW.findall(data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n"))
    is_vertex = np.array([kind == b"v" for kind, _ in rows], bool)
    vertices = [text.split() for kind, text in rows if kind == b"v"]
    faces = [_OBJ_TEXTURE_AND_NORMAL.sub(b"", text).split() for kind, text in rows if kind == b"f"]
    width = 6 if vertices and min(map(len, vertices)) >= 6 else 3
    try:
        values = fastnumbers.try_array([word for row in vertices for word in row[:width]]).reshape(len(vertices), width)
        numbers = fastnumbers.try_array([word for row in faces for word in row], dtype=np.int64)
    except (ValueError, OverflowError) as error:
        raise PcctoolError("a v or f line of it is cut short or holds a word; export the mesh again") from error
    lengths = np.array([len(row) for row in faces], np.int64)
    known = np.repeat(np.cumsum(is_vertex)[~is_vertex], lengths)  # negative numbers count back from the last vertex
    triangles = _fans(Ragged(lengths, np.where(numbers < 0, known + numbers, numbers - 1)))
    colours = np.stack(rescale(list(values.T[3:]), np.uint16), axis=1) / 65535 if width == 6 else None
    return make_mesh(values[:, :3], triangles, colours)


def _check_corners(triangles: np.ndarray, vertices: int) -> None:
    if triangles.min() < 0 or triangles.max() >= vertices:
        raise PcctoolError(f"a face names a vertex that is not among its {vertices:,}; export the mesh again")


def _fans(polygons: Ragged) -> np.ndarray:
    """Cut each polygon into the (F, 3) triangles that share its first corner."""
    lengths = polygons.lengths.astype(np.int64)
    counts = np.maximum(lengths - 2, 0)
    first = np.repeat(np.cumsum(lengths) - lengths, counts)
    second = first + 1 + np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return polygons.values[np.stack([first, second, second + 1], axis=1)]

"""Writing triangle meshes with Open3D, whose writers round, and report success on a full disk."""

import errno
import io
import re
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from pcctool import formats
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.meshes import check_mesh, cloud_of, make_mesh
from pcctool.formats.rows import write_rows
from pcctool.open3d_bridge import quiet_open3d, scratch_path

_ROUNDING_PER_EDGE = 0.02  # float32 may move a vertex by this share of the median edge
_EDGE_SAMPLE = 10_000
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_STL_HEADER, _STL_TRIANGLE, _PLY_TRIANGLE = 84, 50, 13  # bytes
_MATERIAL_LINE = re.compile(rb"(?m)^(?:mtllib|usemtl) .*\n")  # they name a second file, which says nothing


def write(mesh: Any, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write a mesh of either of Open3D's classes. Returns remarks."""
    encoding = options.mesh_encoding_for(format)
    mesh = mesh.to_legacy() if hasattr(mesh, "to_legacy") else mesh
    vertices, triangles = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    check_mesh(vertices, triangles)
    if format == "ply" and (encoding != "binary" or options.float32):  # Open3D prints six digits
        return formats.dump(cloud_of(mesh), stream, format, options)
    if format == "ply":
        stream.write(_ply(mesh))
        return []
    error, edge = _float32_error(vertices), _median_edge(vertices, triangles)
    colours = np.asarray(mesh.vertex_colors).clip(0, 1) if mesh.has_vertex_colors() else None
    if error <= _ROUNDING_PER_EDGE * edge:
        stream.write(_FLOAT32_WRITERS[format](make_mesh(_distinct_float32(vertices), triangles, colours)))
    elif format == "obj":
        _write_lines(stream, b"v ", vertices if colours is None else np.hstack([vertices, colours.round(6)]))
        _write_lines(stream, b"f ", triangles + 1)
    else:
        raise PcctoolError(
            f"{format.upper()} holds float32, which this far from the origin would move vertices by up to {error:.3g} "
            f"where edges are {edge:.3g} long; write OBJ, or PLY with --mesh, which keep every digit"
        )
    return []


def _float32_error(vertices: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.abs(vertices.astype(np.float32) - vertices).max())


def _median_edge(vertices: np.ndarray, triangles: np.ndarray) -> float:
    corners = vertices[triangles[:: 1 + len(triangles) // _EDGE_SAMPLE]]
    return float(np.median(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)))


def _distinct_float32(vertices: np.ndarray) -> np.ndarray:
    """Round to float32, keeping distinct vertices a last digit apart: readers of STL join corners by position."""
    rounded = np.ascontiguousarray(vertices, np.float32) + np.float32(0)  # -0 and 0 are one position
    while True:
        keys = rounded.view(np.uint32) @ _HASH_FACTORS
        ordered = np.sort(keys)
        rows = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
        rows = rows[np.lexsort([*vertices[rows].T, *rounded[rows].T])]
        together = (rounded[rows[1:]] == rounded[rows[:-1]]).all(axis=1)
        merged = together & (vertices[rows[1:]] != vertices[rows[:-1]]).any(axis=1)
        if not merged.any():
            return rounded
        rank = np.cumsum(merged)  # then counted from the first vertex at each position
        rank -= np.maximum.accumulate(np.where(together, 0, rank))
        rows, axes = rows[1:], np.abs(rounded[rows[1:]]).argmax(axis=1)
        rounded.view(np.uint32)[rows, axes] += rank.astype(np.uint32)


def _ply(mesh: Any) -> bytes:
    size = len(mesh.vertices) * (24 + 24 * mesh.has_vertex_normals() + 3 * mesh.has_vertex_colors())
    size += len(mesh.triangles) * _PLY_TRIANGLE
    return _by_open3d(mesh, "ply", lambda data: len(data.partition(b"end_header\n")[2]) == size)


def _stl(mesh: Any) -> bytes:
    size = _STL_HEADER + _STL_TRIANGLE * len(mesh.triangles)
    return _by_open3d(mesh.compute_triangle_normals(), "stl", lambda data: len(data) == size)


def _glb(mesh: Any) -> bytes:
    mesh.compute_vertex_normals()
    normals = np.asarray(mesh.vertex_normals)
    normals[~(np.abs((normals**2).sum(axis=1) - 1) < 1e-6)] = (0, 0, 1)  # glTF demands unit length
    return _by_open3d(mesh, "glb", lambda data: len(data) == int.from_bytes(data[8:12], "little") > 0)


def _obj(mesh: Any) -> bytes:
    data = _by_open3d(mesh, "obj", lambda data: data.count(b"\nf ") == len(mesh.triangles) and data.endswith(b"\n"))
    return _MATERIAL_LINE.sub(b"", data, count=2)


_FLOAT32_WRITERS = {"stl": _stl, "glb": _glb, "obj": _obj}


def _by_open3d(mesh: Any, format: str, is_whole: Callable[[bytes], bool]) -> bytes:
    """Return the file that Open3D writes. Its older API prints six digits in OBJ, and cannot read its own GLB."""
    with quiet_open3d() as open3d, scratch_path(format, _PLY_TRIANGLE * len(mesh.triangles)) as path:
        if format in ("obj", "glb"):
            written = open3d.t.io.write_triangle_mesh(str(path), open3d.t.geometry.TriangleMesh.from_legacy(mesh))
        else:
            written = open3d.io.write_triangle_mesh(str(path), mesh)
        if not (written and is_whole(data := path.read_bytes())):
            raise OSError(errno.ENOSPC, "no room in the temporary folder (TMPDIR)")
    return data


def _write_lines(stream: BinaryIO, keyword: bytes, table: np.ndarray) -> None:
    write_rows(rows := io.BytesIO(), [table])
    stream.write(keyword + rows.getvalue()[:-1].replace(b"\n", b"\n" + keyword) + b"\n")

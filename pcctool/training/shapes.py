"""Meshes to train on: a packed corpus or a folder of the user's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from pcctool.completion.labels import known_label
from pcctool.errors import PcctoolError
from pcctool.formats import read
from pcctool.open3d_bridge import import_open3d
from pcctool.training.scanner import Mesh, joined

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".off", ".ply", ".stl")
_CORPUS_KEYS = ("vertices", "faces", "vertex_offsets", "face_offsets")


class Shape(NamedTuple):
    mesh: Mesh
    label: str | None  # one of `labels.LABELS`, if its category or its folder names one


def load_meshes(source: Path) -> list[Mesh]:
    return [shape.mesh for shape in load_shapes(source)]


def load_shapes(source: Path) -> list[Shape]:
    """Read a `.npz` corpus, or every mesh below a folder; each comes back centred, with a diagonal of 1."""
    shapes = []
    for name, category, vertices, faces in _folder(source) if source.is_dir() else _corpus(source):
        if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
            raise PcctoolError(f"{name} has no readable triangles; training needs meshes, not point clouds")
        a, b, c = vertices[faces].transpose(1, 0, 2)
        if not 0 < np.abs(np.cross(b - a, c - a)).sum() < np.inf:
            raise PcctoolError(f"{name} has no surface, or coordinates that are not finite; repair or remove it")
        shapes.append(Shape(unit_mesh(vertices, faces), known_label(category)))
    if not shapes:
        raise PcctoolError(f"no meshes found; expected files that end in {', '.join(MESH_SUFFIXES)}")
    return shapes


def unit_mesh(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Drop unused vertices, centre the bounding box on the origin and scale its diagonal to 1."""
    used, faces = np.unique(faces, return_inverse=True)
    low, high = vertices[used].min(axis=0), vertices[used].max(axis=0)
    return Mesh((vertices[used] - (low + high) / 2) / np.linalg.norm(high - low), faces.reshape(-1, 3))


def _corpus(path: Path) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    try:
        with np.load(path) as corpus:
            vertices, faces, v, f = (corpus[key] for key in _CORPUS_KEYS)
            categories = corpus.get("category", [""] * len(v))
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise PcctoolError(f"expected a folder of meshes, or an .npz with {', '.join(_CORPUS_KEYS)}") from error
    for i in range(len(v) - 1):
        own_vertices, own_faces = vertices[v[i] : v[i + 1]], faces[f[i] : f[i + 1]]
        yield f"mesh {i}", str(categories[i]), own_vertices.astype(np.float64), own_faces.astype(np.int64)


def _folder(folder: Path) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in MESH_SUFFIXES and not path.name.startswith("."):
            name = str(path.relative_to(folder))
            try:
                yield name, path.absolute().parent.name, *_read_mesh(path)
            except PcctoolError as error:
                raise PcctoolError(f"{name}: {error}") from error


def _read_mesh(path: Path) -> Mesh:
    open3d = import_open3d()
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        if path.suffix.lower() == ".ply":
            read(path)  # refuses a truncated file, of which Open3D would return a part
            parts = [open3d.io.read_triangle_mesh(path)]
        else:  # read_triangle_mesh would drop quads
            parts = [part.mesh for part in open3d.io.read_triangle_model(str(path)).meshes]
    parts = parts or [open3d.geometry.TriangleMesh()]
    return joined([Mesh(np.array(part.vertices), np.array(part.triangles, np.int64)) for part in parts])

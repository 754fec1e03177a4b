"""Meshes to train on: a packed corpus or a folder of the user's own."""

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
    shapes = open_shapes(source)
    return [shapes[number] for number in range(len(shapes))]


def open_shapes(source: Path) -> "MeshFolder | MeshCorpus":
    """Return the shapes of `load_shapes`, each to be read when it is asked for."""
    shapes = MeshFolder(source) if source.is_dir() else MeshCorpus(source)
    if not len(shapes):
        raise PcctoolError(f"no meshes found; expected files that end in {', '.join(MESH_SUFFIXES)}")
    return shapes


class MeshFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        paths = (path for path in folder.rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
        self.names = [str(path.relative_to(folder)) for path in sorted(paths) if not path.name.startswith(".")]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> Shape:
        name = self.names[number]
        path = (self.folder / name).absolute()
        try:
            mesh = _read_mesh(path)
        except PcctoolError as error:
            raise PcctoolError(f"{name}: {error}") from error
        return Shape(checked_mesh(name, mesh), self.label(number))

    def label(self, number: int) -> str | None:
        return known_label((self.folder / self.names[number]).absolute().parent.name)


class MeshCorpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with np.load(path) as corpus:
                self.vertices, self.faces, self.vertex_offsets, self.face_offsets = (corpus[k] for k in _CORPUS_KEYS)
                self.categories = corpus.get("category", [""] * len(self))
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise PcctoolError(f"expected a folder, or an .npz with {', '.join(_CORPUS_KEYS)}") from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return MeshCorpus, (self.path,)  # a worker reads the file for itself

    def __len__(self) -> int:
        return max(len(self.vertex_offsets) - 1, 0)

    def __getitem__(self, number: int) -> Shape:
        vertices = self.vertices[slice(*self.vertex_offsets[number : number + 2])].astype(np.float64)
        faces = self.faces[slice(*self.face_offsets[number : number + 2])].astype(np.int64)
        return Shape(checked_mesh(f"mesh {number}", Mesh(vertices, faces)), self.label(number))

    def label(self, number: int) -> str | None:
        return known_label(str(self.categories[number]))


def checked_mesh(name: str, mesh: Mesh) -> Mesh:
    """Return the `unit_mesh` of a mesh that has a surface."""
    vertices, faces = mesh
    if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise PcctoolError(f"{name} has no readable triangles; repair it, or move it out from among the meshes")
    a, b, c = vertices[faces].transpose(1, 0, 2)
    if not 0 < np.abs(np.cross(b - a, c - a)).sum() < np.inf:
        raise PcctoolError(f"{name} has no surface, or coordinates that are not finite; repair or remove it")
    return unit_mesh(vertices, faces)


def unit_mesh(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Drop unused vertices, centre the bounding box on the origin and scale its diagonal to 1."""
    used, faces = np.unique(faces, return_inverse=True)
    low, high = vertices[used].min(axis=0), vertices[used].max(axis=0)
    return Mesh((vertices[used] - (low + high) / 2) / np.linalg.norm(high - low), faces.reshape(-1, 3))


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

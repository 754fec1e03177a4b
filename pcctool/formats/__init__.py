"""Read and write point cloud files. NumPy and each format's module load on first use."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from pcctool.atomic import atomic_write
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.catalogue import (
    FORMATS,
    READABLE,
    STREAM_MAGIC,
    WriteOptions,
    column_names,
    detect,
    format_of,
    mesh_format_of,
    output_format,
)

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud

__all__ = [
    "FORMATS",
    "STREAM_MAGIC",
    "WriteOptions",
    "dump",
    "dumps",
    "format_of",
    "load",
    "loads",
    "read",
    "read_mesh",
    "write",
    "write_mesh",
]

_HEAD_BYTES = 4096


def read(path: str | os.PathLike[str], *, columns: str | Sequence[str] | None = None) -> PointCloud:
    """Read a cloud. The format is known from the file's first bytes or, if it has no signature, from its suffix.

    `columns` names, in order, the columns of text, of a .bin or of a plain array; "_" skips one.
    """
    with opened(path) as stream:
        return load(stream, os.fspath(path), columns=columns)


def read_mesh(path: str | os.PathLike[str]) -> Any:
    """Read STL, OBJ, GLB or a PLY with faces as an `open3d.geometry.TriangleMesh`."""
    from pcctool.formats import meshes

    format = mesh_format_of(os.fspath(path))
    with opened(path) as stream:
        if format:
            return meshes.read_obj(stream.read()) if format == "obj" else meshes.read_by_open3d(Path(path), format)
        if (mesh := meshes.mesh_of(load(stream, os.fspath(path)))) is None:
            raise PcctoolError("it has no faces; read it as a cloud")
        return mesh


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file to read it, turning the system's errors into PcctoolError."""
    try:
        with Path(path).open("rb") as stream:
            yield stream
    except OSError as error:
        raise PcctoolError(f"cannot be read: {error.strerror or error}; check the path and its permissions") from error


def loads(data: bytes, name: str = "", *, columns: str | Sequence[str] | None = None) -> PointCloud:
    """Read a cloud from a file's bytes. A `name` such as "sweep.bin" tells formats that have no signature."""
    return load(io.BytesIO(data), name, columns=columns)


def load(stream: BinaryIO, name: str = "", *, columns: str | Sequence[str] | None = None) -> PointCloud:
    """Read a cloud from a binary file, which may be a pipe."""
    if not stream.seekable() or stream.tell():
        stream = io.BytesIO(stream.read())
    format = detect(stream.read(_HEAD_BYTES), name)
    stream.seek(0)
    cloud: PointCloud = import_module(READABLE[format].module).read(stream, format, column_names(columns))
    if not cloud.finite.any():
        cause = f"all {len(cloud):,} points have NaN or infinite coordinates" if len(cloud) else "it holds no points"
        raise PcctoolError(f"{cause}; export the scan again")
    return cloud


def write(
    cloud: Any, path: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = True, **options: Any
) -> list[str]:
    """Write a PointCloud, an array, or an Open3D cloud or mesh, whole or not at all, by default as the suffix says.

    `options` are the attributes of WriteOptions. A write that would lose a field or precision is refused unless
    they ask for it. Returns remarks on what was rounded or left out.
    """
    format = output_format(os.fspath(path), format)
    with atomic_write(path, overwrite=overwrite) as stream:
        return dump(cloud, stream, format, WriteOptions(**options))


def write_mesh(mesh: Any, path: str | os.PathLike[str], format: str | None = None, **options: Any) -> list[str]:
    """Write an Open3D mesh as STL, OBJ, GLB or PLY, as `write` does."""
    if not is_mesh(mesh):
        raise UsageError(f"a {type(mesh).__name__} is not an Open3D TriangleMesh; write clouds with `write`")
    return write(mesh, path, format, **options)


def is_mesh(content: object) -> bool:
    """Tell whether something is a TriangleMesh of either of Open3D's APIs, without importing Open3D."""
    return type(content).__name__ == "TriangleMesh" and type(content).__module__.startswith("open3d")


def dumps(cloud: Any, format: str = "ply", **options: Any) -> bytes:
    """Return the bytes that `write` would put in a file."""
    stream = io.BytesIO()
    dump(cloud, stream, format, WriteOptions(**options))
    return stream.getvalue()


def dump(cloud: Any, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write to a binary file or pipe, which is left untouched by a refusal. Returns remarks, as `write` does."""
    from pcctool.cloud import as_cloud
    from pcctool.formats.selection import select

    if is_mesh(cloud):
        from pcctool.formats import mesh_writer

        return mesh_writer.write(cloud, stream, format, options)
    cloud = as_cloud(cloud)
    options = replace(options, encoding=options.encoding_for(format, cloud.meta.encoding))
    cloud, remarks = select(cloud, format, options)
    return remarks + import_module(FORMATS[format].module).write(cloud, stream, format, options)

"""Reading for `compare` and `view`, which take clouds, streams and meshes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool import formats
from pcctool.cli.inputs import read_any
from pcctool.errors import PcctoolError

if TYPE_CHECKING:
    from pcctool.comparison.geometry import Geometry

Vertices = Annotated[bool, typer.Option("--vertices", help="Take a mesh's vertices as a cloud, and ignore its faces.")]


def read_geometry(name: str, weights: Path | None, columns: str | None, *, vertices: bool) -> "Geometry":
    """Read a mesh if the file has faces and `vertices` is not set, and otherwise a cloud. Errors name the file."""
    from pcctool.comparison.geometry import Mesh
    from pcctool.datasets.shapes import Source, is_hdf5
    from pcctool.formats.meshes import triangles_of

    if is_hdf5(name):
        return Source(name).read()
    cloud = None if formats.mesh_format_of(name) else read_any(name, weights, columns)
    try:
        if cloud is None:
            mesh = Mesh.from_open3d(formats.read_mesh(name))
            return mesh.vertices if vertices else mesh
        triangles = None if vertices else triangles_of(cloud)
        return cloud if triangles is None else Mesh(cloud, triangles)
    except PcctoolError as error:
        raise PcctoolError(f"{name}: {error}") from error

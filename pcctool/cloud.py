"""PointCloud: coordinates in their own types, named fields, and what the file said besides."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcctool.errors import PcctoolError, UsageError
from pcctool.open3d_bridge import import_open3d

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

AXES = ("x", "y", "z")
COLOUR = ("red", "green", "blue")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
MAX_COLUMNS = 512  # of a table without names; more is a table on its side

_OPEN3D_TRIPLES = {"positions": AXES, "normals": NORMAL_NAMES[0], "colors": COLOUR}
_VIEWPORT = ("viewporty", "viewportx")


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list per row, as PLY faces are: row i owns the next `lengths[i]` entries of `values`."""

    lengths: np.ndarray  # (N,), in the file's count type
    values: np.ndarray  # (lengths.sum(),)

    def take(self, rows: np.ndarray) -> Ragged:
        """Return the lists of the given row indices."""
        lengths = self.lengths.astype(np.int64)
        starts, kept = np.cumsum(lengths) - lengths, lengths[rows]
        index = np.repeat(starts[rows] - (np.cumsum(kept) - kept), kept) + np.arange(kept.sum())
        return Ragged(self.lengths[rows], self.values[index])


@dataclass(frozen=True)
class LasHeader:
    """The lattice of a LAS file, on which a coordinate is integer * scale + offset, and the rest of its header."""

    scale: tuple[float, float, float]
    offset: tuple[float, float, float]
    template: bytes  # an uncompressed LAS file with no points: version, point format, CRS and other records


@dataclass(frozen=True, eq=False)
class Metadata:
    """What a file holds besides one value per point and field."""

    format: str | None = None  # the source's format, as `--to` names it: "ply", "pcd", "las", "laz", ...
    encoding: str | None = None  # "ascii", "binary", "big-endian" or "compressed", where the format has a choice
    comments: tuple[str, ...] = ()
    obj_info: tuple[str, ...] = ()  # PLY's second kind of comment
    viewpoint: tuple[float, ...] | None = None  # tx ty tz qw qx qy qz
    organised: tuple[int, int] | None = None  # (height, width) of a cloud stored as an image, row by row
    elements: dict[str, dict[str, np.ndarray | Ragged]] = field(default_factory=dict)  # PLY faces, edges, cameras
    las: LasHeader | None = None
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by field, the word that each value stands for


@dataclass(frozen=True, eq=False)
class PointCloud:
    """N points as named columns, in the file's order and types. Rows with NaN coordinates are kept."""

    fields: dict[str, np.ndarray]  # (N,) or (N, K) in native byte order; "x", "y" and "z" are among them
    meta: Metadata = field(default_factory=Metadata)
    lists: dict[str, Ragged] = field(default_factory=dict)  # PLY list properties of the points

    def __post_init__(self) -> None:
        if missing := [axis for axis in AXES if axis not in self.fields]:
            raise PcctoolError(f"the points have no {', '.join(missing)} coordinate; x, y and z are needed")
        if len({len(column) for column in self.fields.values()}) > 1:
            raise PcctoolError("the fields differ in length; each needs one value per point")

    @classmethod
    def from_xyz(cls, xyz: ArrayLike, **fields: np.ndarray) -> PointCloud:
        """Make a cloud from (N, 3) coordinates, whose type is kept, and further (N,) fields."""
        xyz = np.asarray(xyz)
        if xyz.ndim != 2 or xyz.shape[1] != 3:
            raise PcctoolError(f"coordinates must have shape (N, 3), not {xyz.shape}")
        return cls(dict(zip(AXES, xyz.T, strict=True)) | fields)

    @classmethod
    def from_array(cls, array: ArrayLike) -> PointCloud:
        """Make a cloud from records with x, y and z, or from (N, C) or (H, W, C) numbers that start with x, y, z."""
        array = np.asarray(array)
        if array.dtype.names:
            grid = array.shape
            columns = {name: array.reshape(-1)[name] for name in array.dtype.names}
        elif array.ndim in (2, 3) and 3 <= array.shape[-1] <= (16 if array.shape[:-1] == (3,) else MAX_COLUMNS):
            grid = array.shape[:-1]
            columns = dict(zip(default_names(array.shape[-1]), array.reshape(-1, array.shape[-1]).T, strict=True))
        else:
            raise PcctoolError(f"an array of shape {array.shape} is not x, y and z; give one row per point, as (N, 3)")
        if odd := [name for name, column in columns.items() if column.dtype.kind not in "biuf" or column.ndim > 2]:
            raise PcctoolError(f"{odd[0]} has type {columns[odd[0]].dtype}; fields must be numbers or rows of numbers")
        fields = {name: column.astype(column.dtype.newbyteorder("="), copy=False) for name, column in columns.items()}
        return cls(fields, Metadata(organised=(grid[0], grid[1]) if len(grid) == 2 else None))

    @classmethod
    def from_open3d(cls, cloud: Any) -> PointCloud:
        """Make a cloud from an `open3d.geometry.PointCloud` or an `open3d.t.geometry.PointCloud`."""
        if hasattr(cloud, "point"):
            arrays = {name: tensor.cpu().numpy() for name, tensor in cloud.point.items()}
        else:
            arrays = {"positions": cloud.points, "normals": cloud.normals, "colors": cloud.colors}
            arrays = {name: np.array(values) for name, values in arrays.items() if len(values)}
            if "colors" in arrays and np.array_equal(
                np.rint(arrays["colors"] * 255) / 255, arrays["colors"].clip(0, 1)
            ):
                arrays["colors"] = np.rint(arrays["colors"] * 255).astype(np.uint8)
        fields: dict[str, np.ndarray] = {}
        for attribute, names in _OPEN3D_TRIPLES.items():
            if attribute in arrays:
                fields.update(zip(names, arrays.pop(attribute).T, strict=True))
        return cls(fields | {name: a[:, 0] if a.shape[1:] == (1,) else a for name, a in arrays.items()})

    def to_open3d(self) -> Any:
        """Return an `open3d.t.geometry.PointCloud` with every field; its `to_legacy()` gives the older class."""
        open3d = import_open3d()
        rest, arrays = dict(self.fields), {}
        for attribute, names in (_OPEN3D_TRIPLES | {"normals": self.normal_names}).items():
            if names and set(names) <= rest.keys():
                arrays[attribute] = np.stack([rest.pop(name) for name in names], axis=1)
        if arrays["positions"].dtype != np.float32:
            arrays["positions"] = self.xyz
        for name, column in rest.items():
            arrays[name] = (column.astype(np.float32) if column.dtype == np.float16 else column).reshape(len(self), -1)
        plain = {name: array.copy().view(array.dtype.name) for name, array in arrays.items()}  # it refuses "<u2"
        return open3d.t.geometry.PointCloud({name: open3d.core.Tensor(array) for name, array in plain.items()})

    def __len__(self) -> int:
        return len(self.fields["x"])

    @property
    def xyz(self) -> np.ndarray:
        """A new (N, 3) float64 array of the coordinates."""
        return np.stack([self.fields[axis] for axis in AXES], axis=1, dtype=np.float64)

    @property
    def finite(self) -> np.ndarray:
        """(N,) bool: which points have three finite coordinates."""
        return np.isfinite(self.fields["x"]) & np.isfinite(self.fields["y"]) & np.isfinite(self.fields["z"])

    @property
    def normal_names(self) -> tuple[str, str, str] | None:
        """The three fields that hold normals, if there are any."""
        return next((names for names in NORMAL_NAMES if set(names) <= self.fields.keys()), None)

    @property
    def viewport(self) -> tuple[int, int] | None:
        """The (height, width) in a PLY camera, if it is the layout of these points, as PCL writes and reads it."""
        sides = [np.ravel(self.meta.elements.get("camera", {}).get(name, ())) for name in _VIEWPORT]  # type: ignore[arg-type]
        if all(side.shape == (1,) and side.dtype.kind in "iu" and side[0] > 0 for side in sides):
            height, width = (int(side[0]) for side in sides)
            return (height, width) if height * width == len(self) else None
        return None

    def meta_for(self, count: int) -> Metadata:
        """Return the metadata for `count` points in place of these: no layout, by which PCL would cut or pad them."""
        elements = {name: element for name, element in self.meta.elements.items() if name != "range_grid"}
        if self.viewport:
            elements["camera"] = elements["camera"] | dict(zip(_VIEWPORT, np.array([[1], [count]], "i4"), strict=True))
        obj_info = tuple(line for line in self.meta.obj_info if not line.startswith(("num_cols ", "num_rows ")))
        return replace(self.meta, organised=None, obj_info=obj_info, elements=elements)

    def take(self, rows: np.ndarray) -> PointCloud:
        """Return the given row indices, without the metadata that depends on point order (layout, faces)."""
        return PointCloud(
            {name: column[rows] for name, column in self.fields.items()},
            replace(self.meta, organised=None, elements={}),
            {name: column.take(rows) for name, column in self.lists.items()},
        )


def as_cloud(points: Any) -> PointCloud:
    """Return a PointCloud for a PointCloud, an Open3D cloud or an array."""
    if isinstance(points, PointCloud):
        return points
    if type(points).__module__.startswith("open3d") and type(points).__name__ == "PointCloud":
        return PointCloud.from_open3d(points)
    return PointCloud.from_array(points)


def default_names(count: int) -> list[str]:
    """Return names for columns that have none: x, y, z, column_4, column_5, ..."""
    return [*AXES, *(f"column_{number}" for number in range(4, count + 1))]


def axis_direction(name: str) -> np.ndarray:
    """Return the unit vector of an axis named such as "y" or "-Z"."""
    sign, axis = name[:-1], name[-1:].lower()
    if sign not in ("", "+", "-") or axis not in AXES:
        raise UsageError(f"{name!r} is not an axis; give one of x, y, z, -x, -y and -z")
    return np.eye(3)[AXES.index(axis)] * (-1 if sign == "-" else 1)

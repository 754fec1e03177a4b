"""PointCloud: coordinates in their own types, named fields, and what the file said besides."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from pcctool.errors import PcctoolError

AXES = ("x", "y", "z")
COLOUR = ("red", "green", "blue")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))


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
    encoding: str | None = None  # "ascii", "binary" or "compressed", where the format has a choice
    comments: tuple[str, ...] = ()
    obj_info: tuple[str, ...] = ()  # PLY's second kind of comment
    viewpoint: tuple[float, ...] | None = None  # tx ty tz qw qx qy qz
    organised: tuple[int, int] | None = None  # (height, width) of a cloud stored as an image, row by row
    elements: dict[str, dict[str, np.ndarray | Ragged]] = field(default_factory=dict)  # PLY faces, edges, cameras
    las: LasHeader | None = None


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

    def __len__(self) -> int:
        return len(self.fields["x"])

    @property
    def xyz(self) -> np.ndarray:
        """A new (N, 3) float64 array of the coordinates."""
        return np.stack([self.fields[axis] for axis in AXES], axis=1, dtype=np.float64)

    @property
    def normal_names(self) -> tuple[str, str, str] | None:
        """The three fields that hold normals, if there are any."""
        return next((names for names in NORMAL_NAMES if set(names) <= self.fields.keys()), None)

    def take(self, rows: np.ndarray) -> PointCloud:
        """Return the given row indices, without the metadata that depends on point order (layout, faces)."""
        return PointCloud(
            {name: column[rows] for name, column in self.fields.items()},
            replace(self.meta, organised=None, elements={}),
            {name: column.take(rows) for name, column in self.lists.items()},
        )

"""Which fields are known to be continuous, which are time stamps, and which must be taken for labels."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, PointCloud
from pcctool.compression.stream.attributes import parts
from pcctool.compression.stream.attributes.surface import dot
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.ops.neighbours import NeighbourIndex

# Names are compared in lower case, without separators or CloudCompare's prefix "scalar".
_COLOURS = (COLOUR, ("r", "g", "b"), ("diffusered", "diffusegreen", "diffuseblue"))
_SCALARS = frozenset(
    {"intensity", "reflectance", "reflectivity", "remission", "amplitude", "signal"}
    | {"ambient", "nir", "nearir", "infrared", "curvature", "range"}
)
_TIMES = frozenset({"gpstime", "time", "timestamp", "t", "offsettime", "timeoffset", "scanangle"})
# A field holds labels, whatever its name, if it has so few values and so many points have their neighbour's.
_FEW_VALUES, _COHERENT = 32, 0.6
_LARGEST = 1e30  # a value beyond this is a marker, as FLT_MAX is
_UNIT_TOLERANCE = 0.04  # of a normal's squared length
_SAMPLE = 1 << 16


class Continuous(NamedTuple):
    """A scalar, a colour or a normal, whose values may be averaged."""

    method: int  # parts.SCALAR, parts.COLOUR or parts.NORMALS
    names: tuple[str, ...]
    markers: tuple[float, ...] = ()  # values that stand for "no data"

    def values(self, cloud: PointCloud, rows: np.ndarray | slice) -> np.ndarray:
        """Return the (N, components) float64 values of some rows."""
        with np.errstate(invalid="ignore"):
            return np.stack([cloud.fields[name][rows] for name in self.names], axis=1, dtype=np.float64)

    def is_ordinary(self, values: np.ndarray) -> np.ndarray:
        """Tell which rows of such values are measurements. The others are only ever copied."""
        if self.method == parts.NORMALS:
            with np.errstate(all="ignore"):
                return np.abs(dot(values, values)[:, 0] - 1) < _UNIT_TOLERANCE
        return np.logical_and.reduce([(abs(part) < _LARGEST) & ~np.isin(part, self.markers) for part in values.T])


class Roles(NamedTuple):
    """The fields of a cloud other than x, y and z."""

    continuous: list[Continuous]
    copied: list[str]  # continuous by name but labels by their values
    labels: list[str]  # with the time stamps last
    times: list[str]

    @classmethod
    def of(cls, cloud: PointCloud) -> Roles:
        """Sort the fields by their names, types and values."""
        names = [name for name in cloud.fields if name not in AXES]
        numbers = [name for name in names if _holds_numbers(cloud, name)]
        continuous: list[Continuous] = []
        copied: list[str] = []
        for field in _continuous_by_name(cloud, numbers):
            if field.method != parts.NORMALS and _paints_classes(cloud, field):
                copied += field.names
            elif field.method == parts.SCALAR:
                continuous.append(field._replace(markers=_markers(cloud.fields[field.names[0]])))
            else:
                continuous.append(field)
        time_names = _TIMES - {"t"} if "s" in cloud.fields else _TIMES  # s and t are PLY's texture coordinates
        times = [name for name in numbers if _plain(name) in time_names and not _has_few_values(cloud.fields[name])]
        taken = {*copied, *times, *(name for field in continuous for name in field.names)}
        return cls(continuous, copied, [name for name in names if name not in taken] + times, times)


def _plain(name: str) -> str:
    return re.sub(r"^scalar|[-_ ]", "", name.lower())


def _holds_numbers(cloud: PointCloud, name: str) -> bool:
    column = cloud.fields[name]
    return column.ndim == 1 and column.dtype.kind in "iuf" and name not in cloud.meta.words


def _continuous_by_name(cloud: PointCloud, names: list[str]) -> list[Continuous]:
    by_plain, found = {_plain(name): name for name in names}, []
    for method, triples in ((parts.COLOUR, _COLOURS), (parts.NORMALS, NORMAL_NAMES)):
        for triple in triples:
            if not all(_plain(name) in by_plain for name in triple):
                continue
            field = Continuous(method, tuple(by_plain[_plain(name)] for name in triple))
            alike = len({cloud.fields[name].dtype for name in field.names}) == 1
            if alike and (method == parts.COLOUR or _has_unit_vectors(cloud, field)):
                found.append(field)
            else:
                found += [Continuous(parts.SCALAR, (name,)) for name in field.names]
    return found + [Continuous(parts.SCALAR, (name,)) for name in names if _plain(name) in _SCALARS]


def _has_unit_vectors(cloud: PointCloud, field: Continuous) -> bool:
    """Tell whether most of the normals that are there at all have unit length."""
    sample = field.values(cloud, slice(None, None, len(cloud) // _SAMPLE + 1))
    present = np.count_nonzero(np.isfinite(sample).all(axis=1) & sample.any(axis=1))
    return cloud.fields[field.names[0]].dtype.kind == "f" and field.is_ordinary(sample).sum() >= 0.9 * present


def _paints_classes(cloud: PointCloud, field: Continuous) -> bool:
    """Tell classes, which come in patches, from a measurement that merely has few levels."""
    if not all(_has_few_values(cloud.fields[name]) for name in field.names):
        return False
    xyz, sample = cloud.xyz, slice(None, None, len(cloud) // _SAMPLE + 1)
    pairs = NeighbourIndex(xyz, 2).query(xyz[sample])[1]
    bits = (to_bits(cloud.fields[name][pairs]) for name in field.names)
    return bool(np.logical_and.reduce([pair[:, 0] == pair[:, -1] for pair in bits]).mean() >= _COHERENT)


def _has_few_values(column: np.ndarray) -> bool:
    seen = np.zeros(0, np.int64)
    for start in range(0, len(column), _SAMPLE):
        if len(seen := np.union1d(seen, to_bits(column[start : start + _SAMPLE]))) > _FEW_VALUES:
            return False
    return True


def _markers(column: np.ndarray) -> tuple[float, ...]:
    """Return the least or greatest value if, like -9999, it is farther from the others than they are spread."""
    if column.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            column = column[np.abs(column) < np.float64(_LARGEST)]
    if not len(column) or not len(inner := column[(column > column.min()) & (column < column.max())]):
        return ()
    low, high, inner_low, inner_high = map(float, (column.min(), column.max(), inner.min(), inner.max()))
    gaps = {low: inner_low - low, high: high - inner_high}
    return tuple(value for value, gap in gaps.items() if gap > inner_high - inner_low)

"""A scanner's stations, each measured in its own frame, as one cloud."""

from dataclasses import dataclass

import numpy as np

from pcctool.cloud import AXES, NORMAL_NAMES, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.columns import Columns

_POSE_DECIMALS = 15


@dataclass(frozen=True)
class Station:
    """One scan. Its point p lies at `rotation @ p + position`."""

    fields: Columns  # x, y and z are float64
    rotation: np.ndarray  # (3, 3)
    position: np.ndarray  # (3,)
    name: str = ""


def join(stations: list[Station], format: str, comments: tuple[str, ...] = ()) -> PointCloud:
    """Return all points in the common frame, with a field `station` from 0 and each pose in a comment.

    A field that some stations lack is 0 for their points.
    """
    if not stations:
        raise PcctoolError("it holds no points; export the scan again")
    moved = [_moved(station) for station in stations]
    counts = [len(fields["x"]) for fields in moved]
    types = {name: column.dtype for fields in moved for name, column in fields.items()}
    joined = {
        name: np.concatenate([fields.pop(name, np.zeros(n, dtype)) for fields, n in zip(moved, counts, strict=True)])
        for name, dtype in types.items()
    }
    joined["station"] = np.repeat(np.arange(len(stations), dtype=np.min_scalar_type(len(stations) - 1)), counts)
    poses = (
        f"station {number} at {_listed(each.position)} rotated by {_listed(each.rotation)} {each.name}".strip()
        for number, each in enumerate(stations)
    )
    return PointCloud(joined, Metadata(format, comments=(*comments, *poses)))


def _moved(station: Station) -> Columns:
    fields = dict(station.fields)
    for names, shift in ((AXES, station.position), (NORMAL_NAMES[0], np.zeros(3))):
        if set(names) <= fields.keys():
            a, b, c = (fields[name] for name in names)
            for name, row, add in zip(names, station.rotation, shift, strict=True):
                fields[name] = (row[0] * a + row[1] * b + row[2] * c + add).astype(a.dtype, copy=False)
    return {axis: fields[axis] for axis in AXES} | fields


def _listed(values: np.ndarray) -> str:
    return " ".join(f"{value:.15g}" for value in values.ravel().round(_POSE_DECIMALS) + 0)

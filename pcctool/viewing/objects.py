"""Picking one object out of completed scenes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.comparison.geometry import Geometry, Mesh, cloud_in, geometry_of
from pcctool.errors import PcctoolError

FIELD = "object_id"
_MOST_LISTED = 20
_MARGIN = 0.02  # of the object's longest side


def one_object(geometries: Sequence[Geometry], number: int) -> list[Geometry]:
    """Keep what has this `object_id`. Files without the field, such as the scan itself, keep what is in its box."""
    geometries = [geometry_of(geometry) for geometry in geometries]
    clouds = [cloud_in(geometry) for geometry in geometries]
    numbered = [(cloud, numbers) for cloud in clouds if (numbers := _numbers(cloud)) is not None]
    if not numbered:
        raise PcctoolError(f"no file has an {FIELD} field; --object is for scenes that `pcctool complete` wrote")
    points = np.concatenate([cloud.xyz[numbers == number] for cloud, numbers in numbered])
    if not len(points):
        known = np.unique(np.concatenate([numbers for _, numbers in numbered]))
        choice = f"{known[0]} to {known[-1]}" if len(known) > _MOST_LISTED else ", ".join(map(str, known))
        raise PcctoolError(f"there is no object {number}; choose from {choice}")
    margin = _MARGIN * np.ptp(points, axis=0).max()
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    parts: list[Geometry] = []
    for place, (geometry, cloud) in enumerate(zip(geometries, clouds, strict=True), 1):
        if (numbers := _numbers(cloud)) is not None:
            kept = numbers == number
        else:
            kept = ((cloud.xyz >= low) & (cloud.xyz <= high)).all(axis=1)
        kept = kept[geometry.triangles].all(axis=1) if isinstance(geometry, Mesh) else kept
        if not kept.any():
            raise PcctoolError(f"file {place} has nothing of object {number}; leave that file out")
        parts.append(geometry.part(kept) if isinstance(geometry, Mesh) else geometry.take(np.flatnonzero(kept)))
    return parts


def _numbers(cloud: PointCloud) -> np.ndarray | None:
    """If a scan had such a field of its own, that of `complete` comes later, as `object_id_2`."""
    found = [each for name, each in cloud.fields.items() if re.fullmatch(rf"{FIELD}(_\d+)?", name) and each.ndim == 1]
    return found[-1] if found else None

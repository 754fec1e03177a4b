"""Carrying a cloud's fields over to the points that replace it."""

from __future__ import annotations

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.ops.neighbours import NeighbourIndex

_NORMAL_STEPS = 256  # per unit; a normal turns by 0.2 degrees at most
_QUERIES_AT_ONCE = 1 << 21  # bounds the memory of a search


def transfer_fields(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """Return a cloud of (M, 3) positions, each with the fields of the nearest point, so that none is ever averaged.

    Normals are rounded, as their last digits would otherwise be most of the stream.
    """
    result = cloud.take(_nearest_rows(cloud, xyz))
    result.fields.update(zip(AXES, xyz.T, strict=True))
    for name in cloud.normal_names or ():
        column = result.fields[name]
        if column.dtype.kind == "f":
            usual = np.abs(column) <= 1
            column[usual] = np.rint(column[usual] * _NORMAL_STEPS) / _NORMAL_STEPS + 0.0
    return result


def _nearest_rows(cloud: PointCloud, xyz: np.ndarray) -> np.ndarray:
    index, chunks = NeighbourIndex(cloud.xyz), np.array_split(xyz, len(xyz) // _QUERIES_AT_ONCE + 1)
    return np.concatenate([index.query(chunk)[1][:, 0] for chunk in chunks])

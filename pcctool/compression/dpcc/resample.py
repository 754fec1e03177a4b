"""Changing which points a cloud has: to a fixed count, or to new positions that inherit its fields."""

from __future__ import annotations

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.compression.tiles import in_parallel
from pcctool.ops.neighbours import NeighbourIndex

_NORMAL_STEPS = 256  # per unit; a normal turns by 0.2 degrees at most
_QUERIES_AT_ONCE = 1 << 18


def fit_count(xyz: np.ndarray, count: int) -> np.ndarray:
    """Return `count` rows of finite (N, 3) points: a farthest-point sample, or all with evenly spread repeats."""
    if count >= len(xyz):
        return np.concatenate([np.arange(len(xyz)), _spread(len(xyz), count - len(xyz))])
    import torch

    from pcctool.ops import farthest_points

    centred = xyz - xyz[0].astype(np.float64)
    unit = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    rows = farthest_points(torch.from_numpy(unit), count).numpy()
    repeats = np.flatnonzero(rows[1:] == 0) + 1  # once only duplicates are left, the sampler has no more to say
    unused = np.delete(np.arange(len(xyz)), rows)
    rows[repeats] = unused[_spread(len(unused), len(repeats))]
    return rows


def _spread(rows: int, count: int) -> np.ndarray:
    return np.arange(count) * rows // max(count, 1)


def transfer_fields(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """Return, for each of (M, 3) positions, the row of the cloud's nearest point, so that no value is ever averaged.

    Normals are rounded, as their last digits would otherwise be most of the stream.
    """
    index = NeighbourIndex(cloud.xyz)
    chunks = np.array_split(xyz, len(xyz) // _QUERIES_AT_ONCE + 1)
    result = cloud.take(np.concatenate(in_parallel(lambda chunk: index.query(chunk)[1][:, 0], chunks)))
    for name in cloud.normal_names or ():
        column = result.fields[name]
        if column.dtype.kind == "f":
            usual = np.abs(column) <= 1
            column[usual] = np.rint(column[usual] * _NORMAL_STEPS) / _NORMAL_STEPS + 0.0
    return result

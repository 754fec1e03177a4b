"""Copying a cloud's fields to the points that replace it, for `--exact-fields`."""

from __future__ import annotations

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.attributes.matching import nearest_rows

_NORMAL_STEPS = 256  # per unit; a normal turns by 0.2 degrees at most


def transfer_fields(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """Return a cloud of (M, 3) positions, each with the fields of the nearest point, so that none is ever averaged.

    Normals are rounded, as their last digits would otherwise be most of the stream.
    """
    result = cloud.take(nearest_rows(xyz, cloud.xyz))
    result.fields.update(zip(AXES, xyz.T, strict=True))
    for name in cloud.normal_names or ():
        column = result.fields[name]
        if column.dtype.kind == "f":
            usual = np.abs(column) <= 1
            column[usual] = np.rint(column[usual] * _NORMAL_STEPS) / _NORMAL_STEPS + 0.0
    return result

"""The facts that `pcctool info` gives about a cloud."""

from typing import Any

import numpy as np

from pcctool.cloud import AXES, PointCloud, Ragged
from pcctool.ops.neighbours import median_spacing


def summarise(cloud: PointCloud) -> dict[str, Any]:
    """Return plain values. Bounds and spacing (the median distance to the nearest other point) skip NaN points."""
    meta, finite = cloud.meta, cloud.finite
    axes = [cloud.fields[axis][finite] for axis in AXES]
    fields = {name: c.dtype.name + (f"[{c.shape[1]}]" if c.ndim > 1 else "") for name, c in cloud.fields.items()}
    fields |= {name: f"{len(words) - 1:,} different words" for name, words in meta.words.items()}
    facts = {
        "format": meta.format,
        "encoding": meta.encoding,
        "points": len(cloud),
        "invalid_points": len(cloud) - len(axes[0]),
        "bounds": {
            "min": [float(str(axis.min() + 0)) for axis in axes],  # by way of text, so that float32 0.1 shows as 0.1
            "max": [float(str(axis.max() + 0)) for axis in axes],
        },
        "spacing": median_spacing(np.stack(axes, axis=1)),
        "fields": fields | {name: f"list of {column.values.dtype.name}" for name, column in cloud.lists.items()},
        "organised": meta.organised and dict(zip(("height", "width"), meta.organised, strict=True)),
        "viewpoint": meta.viewpoint,
        "elements": {name: _rows(element) for name, element in meta.elements.items()},
        "comments": list(meta.comments),
        "obj_info": list(meta.obj_info),
        "las": None,
    }
    if meta.las:
        from pcctool.formats.las.template import describe_header

        facts["las"] = describe_header(meta.las)
    return facts


def _rows(element: dict[str, np.ndarray | Ragged]) -> int:
    return max(
        (len(column.lengths if isinstance(column, Ragged) else column) for column in element.values()), default=0
    )

"""Quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pcctool.cloud import AXES, PointCloud, as_stored
from pcctool.compression import dpcc, exact, fields
from pcctool.compression.container import QUALITY, Header
from pcctool.compression.schema import Schema, flat_columns
from pcctool.compression.wire import Reader, Writer
from pcctool.errors import PcctoolError


def encode(cloud: PointCloud, quality: int, weights: Path | None) -> tuple[Header, bytes, PointCloud, float]:
    """Encode a cloud of finite points. Return the header, the body, what it decodes to, and the D1 error."""
    if not len(cloud):
        raise PcctoolError("no point has finite coordinates, so there is no shape to code; leave out --quality")
    stored = partial(as_stored, dtypes=[cloud.fields[axis].dtype for axis in AXES], meta=cloud.meta)
    geometry = dpcc.encode_geometry(cloud.xyz, quality, weights, lambda xyz: np.stack(stored(xyz), 1, dtype=np.float64))
    xyz = stored(geometry.xyz)
    result = dpcc.transfer_fields(cloud, geometry.xyz) if len(cloud.fields) > 3 or cloud.lists else cloud
    result = replace(result, fields=result.fields | dict(zip(AXES, xyz, strict=True)), meta=cloud.meta)
    writer = Writer().blob(geometry.payload)
    if len(result.fields) > 3:
        writer.blob(fields.encode_fields(flat_columns(result)[3:], geometry.frame.anchors(geometry.xyz)))
    exact.write_extras(writer, result)
    header = Header(QUALITY, len(result), len(cloud), Schema.of(result), quality=quality, weights=geometry.weights_id)
    return header, writer.getvalue(), result, geometry.error


def decode(reader: Reader, header: Header, weights: Path | None) -> PointCloud:
    """Undo `encode`."""
    schema = header.schema
    xyz, frame = dpcc.decode_geometry(reader.blob(), header.points, header.weights, weights)
    has_fields = len(schema.fields) > 3
    others = fields.decode_fields(reader.blob(), schema.other_types, frame.anchors(xyz)) if has_fields else []
    return exact.finish_cloud(reader, schema, as_stored(xyz, schema.axis_types, schema.meta) + others)

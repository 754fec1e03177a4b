"""Quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pcctool.cloud import AXES, PointCloud, as_stored
from pcctool.compression import dpcc, exact, fields, tiles
from pcctool.compression.container import ANCHOR_BITS, QUALITY, Header
from pcctool.compression.schema import Schema, flat_columns
from pcctool.compression.wire import Reader, Writer
from pcctool.errors import PcctoolError

_TOLD_APART = 0.97  # with fewer of the points in cells of their own, fields cost more bytes


def encode(cloud: PointCloud, quality: int, weights: Path | None) -> tuple[Header, bytes, PointCloud, float]:
    """Encode a cloud of finite points. Return the header, the body, what it decodes to, and the D1 error."""
    if not len(cloud):
        raise PcctoolError("no point has finite coordinates, so there is no shape to code; leave out --quality")
    stored = partial(as_stored, dtypes=[cloud.fields[axis].dtype for axis in AXES], meta=cloud.meta)
    geometry = dpcc.encode_geometry(cloud.xyz, quality, weights, lambda xyz: np.stack(stored(xyz), 1, dtype=np.float64))
    result = dpcc.transfer_fields(cloud, geometry.xyz) if len(cloud.fields) > 3 or cloud.lists else cloud
    writer, coarsening = Writer().blob(geometry.payload), 0
    if len(result.fields) > 3:
        coarsening = _coarsening(geometry)
        writer.blob(fields.encode_fields(flat_columns(result)[3:], geometry.frame.anchors(geometry.xyz, coarsening)))
    result = replace(result, fields=result.fields | dict(zip(AXES, stored(geometry.xyz), strict=True)), meta=cloud.meta)
    exact.write_extras(writer, result)
    header = Header(
        QUALITY,
        len(result),
        len(cloud),
        Schema.of(result),
        quality=quality,
        weights=geometry.weights_id,
        coarsening=coarsening,
    )
    return header, writer.getvalue(), result, geometry.error


def decode(reader: Reader, header: Header, weights: Path | None) -> PointCloud:
    """Undo `encode`."""
    schema = header.schema
    xyz, frame = dpcc.decode_geometry(reader.blob(), header.points, header.weights, weights)
    others = []
    if len(schema.fields) > 3:
        others = fields.decode_fields(reader.blob(), schema.other_types, frame.anchors(xyz, header.coarsening))
    return exact.finish_cloud(reader, schema, as_stored(xyz, schema.axis_types, schema.meta) + others)


def _coarsening(geometry: dpcc.Geometry) -> int:
    """Return how many bits the anchors can lose and still tell the points apart. Each saves a level of searching."""
    cells = geometry.frame.anchors(tiles.sample_cubes(geometry.xyz, 4 * geometry.frame.size, 30_000), 0)
    distinct = len(cells := tiles.group_cells(cells)[0])
    for bits in range(ANCHOR_BITS):
        if len(cells := tiles.group_cells(cells >> 1)[0]) < _TOLD_APART * distinct:
            return bits
    return ANCHOR_BITS

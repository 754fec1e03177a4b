"""Writing quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.columns.fields import encode_fields
from pcctool.compression.encoder.dpcc.geometry import Geometry, encode_geometry
from pcctool.compression.encoder.dpcc.transfer import transfer_fields
from pcctool.compression.encoder.modes.exact import write_extras
from pcctool.compression.encoder.sampling import group_cells, sample_cubes
from pcctool.compression.stream.container import ANCHOR_BITS, QUALITY, Header
from pcctool.compression.stream.rounding import as_stored
from pcctool.compression.stream.schema import Schema, flat_columns
from pcctool.compression.stream.wire import Writer
from pcctool.errors import PcctoolError

_TOLD_APART = 0.97  # with fewer of the points in cells of their own, fields cost more bytes


def encode_quality(cloud: PointCloud, quality: int, weights: Path | None) -> tuple[Header, bytes, PointCloud, float]:
    """Encode a cloud of finite points. Return the header, the body, what it decodes to, and the D1 error."""
    if not len(cloud):
        raise PcctoolError("no point has finite coordinates, so there is no shape to code; leave out --quality")
    stored = partial(as_stored, dtypes=[cloud.fields[axis].dtype for axis in AXES], meta=cloud.meta)
    geometry = encode_geometry(cloud.xyz, quality, weights, lambda xyz: np.stack(stored(xyz), 1, dtype=np.float64))
    result = transfer_fields(cloud, geometry.xyz) if len(cloud.fields) > 3 or cloud.lists else cloud
    writer, coarsening = Writer().blob(geometry.payload), 0
    if len(result.fields) > 3:
        coarsening = _coarsening(geometry)
        writer.blob(encode_fields(flat_columns(result)[3:], geometry.frame.anchors(geometry.xyz, coarsening)))
    result = replace(result, fields=result.fields | dict(zip(AXES, stored(geometry.xyz), strict=True)), meta=cloud.meta)
    write_extras(writer, result)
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


def _coarsening(geometry: Geometry) -> int:
    """Return how many bits the anchors can lose and still tell the points apart. Each saves a level of searching."""
    cells = geometry.frame.anchors(sample_cubes(geometry.xyz, 4 * geometry.frame.size, 30_000), 0)
    distinct = len(cells := group_cells(cells)[0])
    for bits in range(ANCHOR_BITS):
        if len(cells := group_cells(cells >> 1)[0]) < _TOLD_APART * distinct:
            return bits
    return ANCHOR_BITS

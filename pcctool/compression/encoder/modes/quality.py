"""Writing quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.columns.fields import encode_fields
from pcctool.compression.encoder.dpcc.geometry import Geometry, encode_geometry
from pcctool.compression.encoder.dpcc.transfer import transfer_fields
from pcctool.compression.encoder.modes.exact import write_extras
from pcctool.compression.encoder.options import Coded, Options
from pcctool.compression.encoder.sampling import sample_cubes
from pcctool.compression.encoder.verification import check_same
from pcctool.compression.stream.checksum import cloud_checksum
from pcctool.compression.stream.container import ANCHOR_BITS, QUALITY, Header
from pcctool.compression.stream.rounding import as_stored
from pcctool.compression.stream.schema import Schema, flat_columns
from pcctool.compression.stream.wire import Writer
from pcctool.errors import PcctoolError
from pcctool.ops.cells import group_rows

_TOLD_APART = 0.97  # with fewer of the points in cells of their own, fields cost more bytes


def encode_quality(cloud: PointCloud, options: Options) -> Coded:
    """Encode a cloud of finite points."""
    if not len(cloud):
        raise PcctoolError("no point has finite coordinates, so there is no shape to code; leave out --quality")
    quality, weights = int(options.quality or 0), options.weights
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
        checksum=cloud_checksum(result),
    )
    return Coded(header, writer.getvalue(), partial(check_same, result), geometry.error)


def _coarsening(geometry: Geometry) -> int:
    """Return how many bits the anchors can lose and still tell the points apart. Each saves a level of searching."""
    cells = geometry.frame.anchors(sample_cubes(geometry.xyz, 4 * geometry.frame.size, 30_000), 0)
    distinct = len(group_rows(cells))
    for bits in range(ANCHOR_BITS):
        if len(group_rows(cells >> bits + 1)) < _TOLD_APART * distinct:
            return bits
    return ANCHOR_BITS

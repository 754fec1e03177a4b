"""Writing quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.attributes.report import check_fidelity
from pcctool.compression.encoder.attributes.roles import Continuous
from pcctool.compression.encoder.attributes.section import Points, encode_attributes
from pcctool.compression.encoder.columns.fields import encode_fields
from pcctool.compression.encoder.dpcc.geometry import Geometry, encode_geometry
from pcctool.compression.encoder.dpcc.transfer import transfer_fields
from pcctool.compression.encoder.modes.exact import write_extras
from pcctool.compression.encoder.options import Coded, FieldReport, Options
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


class _Fields(NamedTuple):
    """The fields besides x, y and z, at the decoded points."""

    cloud: PointCloud  # its coordinates do not count
    data: bytes
    reports: list[FieldReport]
    continuous: list[Continuous]  # those that were coded with loss
    coarsening: int = 0


def encode_quality(cloud: PointCloud, options: Options) -> Coded:
    """Encode a cloud of finite points."""
    if not len(cloud):
        raise PcctoolError("no point has finite coordinates, so there is no shape to code; leave out --quality")
    quality, has_fields = int(options.quality or 0), len(cloud.fields) > 3
    stored = partial(as_stored, dtypes=[cloud.fields[axis].dtype for axis in AXES], meta=cloud.meta)

    def rounded(xyz: np.ndarray) -> np.ndarray:
        return np.stack(stored(xyz), 1, dtype=np.float64)

    geometry = encode_geometry(cloud.xyz, quality, options.weights, rounded)
    if lossy := has_fields and not options.exact_fields:
        fields = _lossy_fields(cloud, Points(geometry.xyz, rounded, quality, geometry.error))
    else:
        fields = _exact_fields(cloud, geometry)
    axes = dict(zip(AXES, stored(geometry.xyz), strict=True))
    result = replace(fields.cloud, fields=fields.cloud.fields | axes, meta=cloud.meta)
    writer = Writer().blob(geometry.payload)
    write_extras(writer.blob(fields.data) if has_fields else writer, result)
    header = Header(
        QUALITY,
        len(result),
        len(cloud),
        Schema.of(result),
        quality=quality,
        weights=geometry.weights_id,
        coarsening=fields.coarsening,
        lossy_fields=lossy,
        checksum=cloud_checksum(result),
    )

    def check(decoded: PointCloud) -> None:
        check_same(result, decoded)
        check_fidelity(cloud, decoded, fields.continuous, fields.reports)

    reports = FieldReport(AXES, len(geometry.payload)), *fields.reports
    return Coded(header, writer.getvalue(), check, geometry.error, reports)


def _lossy_fields(cloud: PointCloud, points: Points) -> _Fields:
    coded = encode_attributes(cloud, points)
    lists = {name: column.take(coded.donors) for name, column in cloud.lists.items()}
    result = PointCloud(cloud.fields | coded.fields, lists=lists)  # D-PCC keeps the number of points
    return _Fields(result, coded.data, coded.reports, coded.continuous)


def _exact_fields(cloud: PointCloud, geometry: Geometry) -> _Fields:
    names = tuple(name for name in cloud.fields if name not in AXES)
    result = transfer_fields(cloud, geometry.xyz) if names or cloud.lists else cloud
    if not names:
        return _Fields(result, b"", [], [])
    coarsening = _coarsening(geometry)
    data = encode_fields(flat_columns(result)[3:], geometry.frame.anchors(geometry.xyz, coarsening))
    return _Fields(result, data, [FieldReport(names, len(data))], [], coarsening)


def _coarsening(geometry: Geometry) -> int:
    """Return how many bits the anchors can lose and still tell the points apart. Each saves a level of searching."""
    cells = geometry.frame.anchors(sample_cubes(geometry.xyz, 4 * geometry.frame.size, 30_000), 0)
    distinct = len(group_rows(cells))
    for bits in range(ANCHOR_BITS):
        if len(group_rows(cells >> bits + 1)) < _TOLD_APART * distinct:
            return bits
    return ANCHOR_BITS

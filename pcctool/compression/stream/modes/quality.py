"""Quality mode: coordinates by D-PCC, and the other fields at the points that it decodes."""

from __future__ import annotations

from pathlib import Path

from pcctool.cloud import PointCloud
from pcctool.compression.stream.attributes.parts import read_attributes
from pcctool.compression.stream.columns.fields import decode_fields
from pcctool.compression.stream.container import Header
from pcctool.compression.stream.dpcc.payload import decode_geometry
from pcctool.compression.stream.modes.exact import finish_cloud
from pcctool.compression.stream.rounding import as_stored
from pcctool.compression.stream.wire import Reader


def read_quality(reader: Reader, header: Header, weights: Path | None) -> PointCloud:
    """Read the points and their fields. `weights` are needed unless the stream's ship with pcctool."""
    schema = header.schema
    xyz, frame = decode_geometry(reader.blob(), header.points, header.weights, weights)
    others = []
    if header.lossy_fields:
        others = read_attributes(reader.blob(), schema.other_types, xyz)
    elif len(schema.fields) > 3:
        others = decode_fields(reader.blob(), schema.other_types, frame.anchors(xyz, header.coarsening))
    return finish_cloud(reader, schema, as_stored(xyz, schema.axis_types, schema.meta) + others)

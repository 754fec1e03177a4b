"""Exact mode: every value of a cloud, in order. The other modes store lists and faces this way too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.compression.scales import LINEAR, Scale
from pcctool.compression.schema import Field, Schema, flat_columns, gather, spread
from pcctool.compression.table import read_table, write_table
from pcctool.compression.wire import Reader, Writer, damaged


def write(writer: Writer, cloud: PointCloud, known: Mapping[int, Scale] | None = None) -> None:
    """Append the cloud's values. `known` gives the scales that its coordinates are likely to lie on."""
    height, width = cloud.meta.organised or (1, 0)
    stride = width if height > 1 else 0
    write_table(writer, flat_columns(cloud), has_xyz=True, stride=stride, known=known or las_scales(cloud.meta))
    write_extras(writer, cloud)


def read(reader: Reader, schema: Schema, count: int) -> PointCloud:
    """Undo `write`."""
    return finish_cloud(reader, schema, read_table(reader, schema.axis_types + schema.other_types, count))


def las_scales(meta: Metadata) -> dict[int, Scale]:
    """Return the scale of each axis of a LAS file, or nothing for other files."""
    pairs = zip(meta.las.scale, meta.las.offset, strict=True) if meta.las else ()
    return {axis: Scale(LINEAR, step=float(step), offset=float(offset)) for axis, (step, offset) in enumerate(pairs)}


def write_extras(writer: Writer, cloud: PointCloud) -> None:
    """Append the points' lists and the other elements."""
    groups: list[Mapping[str, np.ndarray | Ragged]] = [cloud.lists, *cloud.meta.elements.values()]
    for group in groups:
        write_table(writer, spread(group.values()))
        for column in group.values():
            if isinstance(column, Ragged):
                write_table(writer, [column.values])


def finish_cloud(reader: Reader, schema: Schema, columns: list[np.ndarray]) -> PointCloud:
    """Read what `write_extras` wrote, which ends a stream, and join it to the points' flat columns."""
    count = len(columns[0])
    lists = {name: c for name, c in _read_group(reader, schema.lists, count).items() if isinstance(c, Ragged)}
    elements = {name: _read_group(reader, fields, rows) for name, (rows, fields) in schema.elements.items()}
    reader.finish()
    return PointCloud(schema.assemble(columns, count), replace(schema.meta, elements=elements), lists)


def _read_group(reader: Reader, fields: list[Field], count: int) -> dict[str, np.ndarray | Ragged]:
    columns = iter(read_table(reader, [dtype for field in fields for dtype in field.dtypes], count))
    group: dict[str, np.ndarray | Ragged] = {}
    for field in fields:
        group[field.name] = column = gather(field, columns, count)
        if field.counter is not None:
            if column.min(initial=0) < 0 or column.sum(dtype=np.float64) != field.total:
                raise damaged(f"the lengths of the lists in {field.name!r} do not add up")
            group[field.name] = Ragged(column, read_table(reader, [field.dtype], field.total)[0])
    return group

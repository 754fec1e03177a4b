"""Exact mode: every value of a cloud, in order. The other modes store lists and faces this way too."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pcctool.cloud import PointCloud, Ragged
from pcctool.compression.stream.columns.table import read_table
from pcctool.compression.stream.container import Header
from pcctool.compression.stream.schema import Field, Schema, gather
from pcctool.compression.stream.wire import Reader, damaged


def read_in_order(reader: Reader, header: Header) -> PointCloud:
    """Read the points, and the extras that end the stream."""
    schema = header.schema
    columns = read_table(reader, schema.axis_types + schema.other_types, header.points)
    return finish_cloud(reader, schema, columns)


def finish_cloud(reader: Reader, schema: Schema, columns: list[np.ndarray]) -> PointCloud:
    """Read the lists and elements, which end a stream, and join them to the points' flat columns."""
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

"""PLY. Open3D takes the points of ordinary binary files; plyfile makes headers, and NumPy does the rest."""

import io
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import plyfile

from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.errors import PcctoolError
from pcctool.formats import by_open3d, notes, ply_lists
from pcctool.formats.catalogue import ColumnNames, WriteOptions
from pcctool.formats.columns import (
    PADDING,
    Columns,
    axis_names,
    cast_exactly,
    pack,
    read_records,
    require_bytes,
    require_end,
    surplus,
)
from pcctool.formats.ply_header import BYTE_ORDERS, Element, Header, read_header
from pcctool.formats.ply_lists import Table
from pcctool.formats.rows import RowReader, read_table, write_rows

# The points' own lists go to this element, row for row, so that other programs find a plain table in `vertex`.
_LISTS = "vertex_lists"
_STAND_INS = notes.SMALL_TYPES | {"int64": "float64", "uint64": "float64"}


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read the vertices as the cloud, and the other elements as its metadata."""
    header = read_header(stream)
    vertex = next((element for element in header.elements if element.name.lower() == "vertex"), None)
    if vertex is None:
        raise PcctoolError("it has no vertex element, and so no points; export the scan again")
    usual = axis_names([each.name for each in vertex.properties])
    tables = (_read_ascii if header.encoding == "ascii" else _read_binary)(stream, header, vertex)
    points = zip(usual, tables.pop(vertex.name).values(), strict=True)
    fields, lists = _part({name: column for name, column in points if not name.startswith(PADDING)})
    if any(e.name == _LISTS and e.count == vertex.count for e in header.elements) and not _part(tables[_LISTS])[0]:
        lists |= _part(tables.pop(_LISTS))[1]
    meta = Metadata("ply", header.encoding, tuple(header.comments), tuple(header.obj_info), elements=tables)
    axis_names(list(fields))
    cloud = notes.restore(fields, meta, lists)
    layout = cloud.viewport
    return replace(cloud, meta=replace(cloud.meta, organised=layout)) if layout and layout[0] > 1 else cloud


def _read_ascii(stream: BinaryIO, header: Header, vertex: Element) -> dict[str, Table]:
    reader = RowReader(stream, header.lines)
    tables: dict[str, Table] = {}
    for element in header.elements:
        if element.has_lists:
            tables[element.name] = ply_lists.read_ascii(reader, element)
        else:
            layout = [(each.name, each.type, 1) for each in element.properties]
            tables[element.name] = {**read_table(reader, layout, element.count, _noun(element))} if layout else {}
    if reader.next_block():
        raise surplus(vertex.count)
    return tables


def _read_binary(stream: BinaryIO, header: Header, vertex: Element) -> dict[str, Table]:
    order, types = BYTE_ORDERS[header.encoding], {each.name: each.type for each in vertex.properties}
    ordinary = header.standard and header.elements[0] is vertex and vertex.name == "vertex"
    ordinary = ordinary and notes.all_plain([*header.comments, *header.obj_info])
    ordinary = ordinary and not any(element.has_lists and element.count for element in header.elements)
    tables: dict[str, Table] = {}
    for element in header.elements:
        if element.has_lists:
            tables[element.name] = ply_lists.read_binary(stream, element, order)
            continue
        dtype = element.record(order)
        require_bytes(stream, element.count, dtype.itemsize, _noun(element))
        if element is vertex and ordinary and by_open3d.reads(stream, "ply", types, vertex.count):
            stream.seek(element.count * dtype.itemsize, io.SEEK_CUR)
        else:
            tables[element.name] = {**read_records(stream, dtype, element.count)} if dtype.itemsize else {}
    require_end(stream, vertex.count)
    if vertex.name not in tables:
        tables[vertex.name] = {**by_open3d.read(stream, "ply", list(types), vertex.count)}
    return tables


def _noun(element: Element) -> str:
    return "points" if element.name == "vertex" else f"{element.name} rows"


def _part(table: Table) -> tuple[Columns, dict[str, Ragged]]:
    columns = {name: column for name, column in table.items() if isinstance(column, np.ndarray)}
    return columns, {name: column for name, column in table.items() if isinstance(column, Ragged)}


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write the vertices, then the other elements."""
    columns, recipes = notes.flatten(cloud.fields, _STAND_INS)
    tables: dict[str, Table] = {"vertex": {**columns}}
    if cloud.lists:
        tables[_LISTS] = _storable({**cloud.lists})
    tables |= {name: _storable(table) for name, table in cloud.meta.elements.items()}
    obj_info = cloud.meta.obj_info if notes.all_plain(cloud.meta.obj_info) else ()
    meta = replace(cloud.meta, obj_info=cloud.meta.obj_info[len(obj_info) :])
    comments = notes.to_comments(meta, {"fields": recipes}, native=["elements"])
    order = BYTE_ORDERS.get(options.encoding or "")
    try:
        elements = [_declare(name, table) for name, table in tables.items()]
        head = f"{plyfile.PlyData(elements, order is None, order or '=', comments, obj_info).header}\n".encode()
    except ValueError as error:
        raise PcctoolError(f"PLY cannot hold the name of an element or list ({error}); rename it") from error
    if order == "<" and by_open3d.write(stream, "ply", head, columns):
        del tables["vertex"]
    else:
        stream.write(head)
    for table in filter(None, tables.values()):
        values, lists = _part(table)
        if lists:
            ply_lists.write(stream, table, order)
        elif order:
            stream.write(pack(values, order).data)
        else:
            write_rows(stream, list(values.values()))
    return []


def _declare(name: str, table: Table) -> plyfile.PlyElement:
    properties, count = [], 0
    for key, column in table.items():
        if isinstance(column, Ragged):
            properties.append(plyfile.PlyListProperty(key, column.lengths.dtype.name, column.values.dtype.name))
            count = len(column.lengths)
        else:
            properties.append(plyfile.PlyProperty(key, column.dtype.name))
            count = len(column)
    return plyfile.PlyElement(name, properties, count)


def _storable(table: Table) -> Table:
    """Return the table in PLY's types: faces made with NumPy are often int64."""

    def narrow(name: str, column: np.ndarray) -> np.ndarray:
        stand_in = (notes.SMALL_TYPES | {"int64": "int32", "uint64": "uint32"}).get(column.dtype.name, column.dtype)
        if (cast := cast_exactly(column, stand_in)) is None:
            raise PcctoolError(f"PLY has no 64-bit integers, which {name} needs; store it in a smaller type")
        return cast

    return {
        name: Ragged(narrow(name, c.lengths), narrow(name, c.values)) if isinstance(c, Ragged) else narrow(name, c)
        for name, c in table.items()
    }

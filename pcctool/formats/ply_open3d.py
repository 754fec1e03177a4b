"""Large, ordinary ASCII PLY files through Open3D, whose import is a small part of the work at that size.

Open3D reports no error and returns uninitialised memory after a bad row, so the text is checked before and after.
"""

import io
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.columns import Columns
from pcctool.formats.ply_header import Header
from pcctool.formats.rows import RowReader, read_table
from pcctool.open3d_bridge import import_open3d

MIN_VALUES = 25_000_000

_TRIPLES = {AXES: ("float32", "float64"), NORMAL_NAMES[0]: ("float32", "float64"), COLOUR: ("uint8",)}
_NEAR_ORIGIN = 1000  # further out, the text may have more digits than float32


def suits(stream: BinaryIO, header: Header) -> bool:
    """Tell whether the header describes a file that Open3D reads whole and right, and large enough to be worth it."""
    vertex = header.elements[0]
    types = {each.name: each.type.name for each in vertex.properties}
    triples = [names for names in _TRIPLES if names[0] in types]
    return (
        header.standard
        and len(header.elements) == 1
        and not vertex.has_lists
        and vertex.count * len(types) >= MIN_VALUES
        and list(types) == [name for names in triples for name in names]
        and all(tuple({types[name] for name in names}) in [(type,) for type in _TRIPLES[names]] for names in triples)
        and all(0 < len(line) < 1000 for line in (*header.comments, *header.obj_info))
        and isinstance(stream, io.BufferedReader)
        and isinstance(stream.name, str)
        and stream.name.isascii()
    )


def read(stream: BinaryIO, header: Header) -> Columns | None:
    """Return the vertices, or None if the text is not plain rows of plain numbers or Open3D cannot load."""
    (vertex,) = header.elements
    ends = _first_and_last_rows(stream, vertex.count, len(vertex.properties))
    if ends is None:
        return None
    try:
        layout = [(each.name, each.type, 1) for each in vertex.properties]
        expected = read_table(RowReader(io.BytesIO(ends), 0), layout, 2, "points")
        if any(type == np.float32 and np.abs(expected[name]).max() > _NEAR_ORIGIN for name, type, _ in layout):
            return None
        open3d = import_open3d()
        with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
            columns = PointCloud.from_open3d(open3d.t.io.read_point_cloud(stream.name, format="ply")).fields
    except PcctoolError:
        return None
    right = all(np.array_equal(columns[name][[0, -1]], values) for name, values in expected.items())
    return {name: np.ascontiguousarray(columns[name]) for name in expected} if right else None


def _first_and_last_rows(stream: BinaryIO, count: int, width: int) -> bytes | None:
    """Return those two lines, provided that there are `count` lines of `width` numbers with one space between."""
    start, row, rows = stream.tell(), b" " * (width - 1) + b"\n", 0
    first = last = b""
    while text := stream.read(1 << 20) + stream.readline(1 << 20):
        skeleton = text.translate(None, b"0123456789.+-eE")
        if skeleton != row * (len(skeleton) // width) or not text.endswith(b"\n"):
            rows = -1
            break
        rows += len(skeleton) // width
        first, last = first or text[: text.index(b"\n") + 1], text[text.rfind(b"\n", 0, -1) + 1 :]
    stream.seek(start)
    return first + last if rows == count else None

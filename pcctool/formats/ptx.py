"""Leica's PTX: for each station its grid's size, its pose, and a row of text for each ray, column by column."""

import codecs
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import ColumnNames
from pcctool.formats.columns import truncated
from pcctool.formats.rows import RowReader, read_table
from pcctool.formats.stations import Station, join

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # columns, rows, the scanner's position and axes, the matrix
_FIELDS = (*AXES, "intensity", *COLOUR, *NORMAL_NAMES[0])


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read every station. Rays with no return, written as 0 0 0, are left out."""
    stream.seek(3 if stream.read(3) == codecs.BOM_UTF8 else 0)
    reader, stations = RowReader(stream, 0), []
    while reader.peek():
        stations.append(_read_station(reader))
    return join(stations, format)


def _read_station(reader: RowReader) -> Station:
    blocks = list(reader.take(len(_HEADER_WIDTHS), "lines before a station's points"))
    header = np.concatenate([block.numbers() for block in blocks])
    counted = np.isfinite(header).all() and (header[:2] >= 0).all() and not (header[:2] % 1).any()
    if [width for block in blocks for width in block.widths] != _HEADER_WIDTHS or not counted:
        raise blocks[0].fault(0, "should start a station: its columns, its rows, and eight lines of its pose")
    columns, rows, matrix = int(header[0]), int(header[1]), header[-16:].reshape(4, 4)  # it multiplies row vectors
    if matrix[:3, 3].any():
        raise PcctoolError(f"the matrix after line {blocks[0].lines[0]} is not a pose as PTX has it; export it again")
    first = reader.peek() if columns * rows else None
    if first is None and columns * rows:
        raise truncated(f"a station counts {columns * rows:,} rays, but none follows")
    if first and first.widths[0] not in (3, 4, 7, 10):
        raise first.fault(0, f"has {first.widths[0]} values, where PTX has x, y, z, intensity and perhaps colour")
    names = _FIELDS[: first.widths[0] if first else 3]
    layout = [(name, np.dtype(np.uint8 if name in COLOUR else np.float64), 1) for name in names]
    fields = read_table(reader, layout, columns * rows, "rays")
    returns = np.flatnonzero((fields["x"] != 0) | (fields["y"] != 0) | (fields["z"] != 0))
    fields = {name: column[returns] for name, column in fields.items()}
    fields["column"], fields["row"] = (each.astype(np.int32) for each in np.divmod(returns, max(rows, 1)))
    return Station(fields, matrix[:3, :3].T, matrix[3, :3])

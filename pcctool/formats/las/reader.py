"""From a LAS or LAZ file to a cloud."""

from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, LasHeader, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import notes
from pcctool.formats.catalogue import ColumnNames
from pcctool.formats.columns import Columns, unpack
from pcctool.formats.las import container, template
from pcctool.formats.las.dimensions import DEFAULTS, RAW_AXES, Dimensions
from pcctool.formats.las.lattice import in_type
from pcctool.formats.names import has_colour


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read float64 coordinates and every dimension of the point format."""
    file = container.read_file(stream)
    if not (np.isfinite([file.fields["scale"], file.fields["offset"]]).all() and file.fields["scale"].all()):
        raise PcctoolError("its header has a scale or offset that is zero or not a number; export the file again")
    dimensions, las, comments = Dimensions.of(file), template.to_template(file), template.comments_of(file)
    raw = unpack(file.points.view(dimensions.dtype))
    del file  # a large cloud has no room for its records beside its columns
    columns = _columns(raw, dimensions, las)
    with notes.checked():
        _undo_las_notes(columns, notes.parse(comments)[1], las)
    encoding = "compressed" if format == "laz" else "binary"
    return notes.restore(columns, Metadata(format, encoding, tuple(comments), las=las))


def _columns(raw: Columns, dimensions: Dimensions, las: LasHeader) -> Columns:
    with np.errstate(over="ignore"):
        columns: Columns = {
            axis: raw.pop(RAW_AXES[at]) * las.scale[at] + las.offset[at] for at, axis in enumerate(AXES)
        }
    bits = dimensions.bits
    for name in dimensions.standard:
        columns[name] = (raw[bits[name].byte] & bits[name].mask) >> bits[name].shift if name in bits else raw[name]
    return columns | {extra.name: extra.scaled(raw[extra.name]) for extra in dimensions.extra}


def _undo_las_notes(columns: Columns, noted: notes.Notes, las: LasHeader) -> None:
    """Take back what the writer did to fit LAS, where no other program has changed those values since."""
    for name in noted.get("unused", ()):
        if name in columns and (columns[name] == DEFAULTS.get(name, 0)).all():
            del columns[name]
    if noted.get("octets") and has_colour(columns) and not any((columns[name] % 257).any() for name in COLOUR):
        columns |= {name: (columns[name] // 257).astype(np.uint8) for name in COLOUR}
    for axis, scale in zip(AXES, las.scale, strict=True):
        exact, position = noted.get("exact", {}).get(axis), columns[axis]
        if exact in columns:
            source = columns[exact]
        elif axis in noted.get("axes", ()):
            source = in_type(position, notes.number_type(noted["axes"][axis]))
        else:
            source = np.round(position, *noted["decimals"]) if "decimals" in noted else position
        if source is not position and (np.abs(source - position) <= abs(scale)).all():
            columns[axis] = source
            columns.pop(exact, None)

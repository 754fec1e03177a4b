"""Where, in a file of each binary format, the cloud's values lie. The file has been read, and so is whole."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, PointCloud, Ragged
from pcctool.formats.archive.frozen import Term
from pcctool.formats.archive.recording import ListRows, Records
from pcctool.formats.columns import remaining

Spans = Iterator[Records | ListRows]

_LONGEST_LIST = 64  # that is worth a term for each entry


def _ply(stream: BinaryIO, cloud: PointCloud) -> Spans:
    from pcctool.formats import ply_header, ply_lists

    header = ply_header.read_header(stream)
    order = ply_header.BYTE_ORDERS[header.encoding]
    for element in header.elements:
        start, own = stream.tell(), element.name if element.name in cloud.meta.elements else None
        if not element.has_lists:
            stream.seek(start + element.count * element.record(order).itemsize)
            yield Records(start, element.count, element.record(order), own)
            continue
        table = ply_lists.read_binary(stream, element, order)
        if not element.count:
            continue
        lengths = {name: column.lengths for name, column in table.items() if isinstance(column, Ragged)}
        layout: list[tuple[str, str, tuple[int, ...]]] = []
        properties, known = [], {}
        for name, type, length_type in element.properties:
            counter = None if length_type is None else np.dtype(order + length_type.char).str
            properties.append((name, np.dtype(order + type.char).str, counter))
            if counter:
                layout.append((f"{name} length", counter, ()))
                known[f"{name} length"] = list[Term]()
            layout.append((name, properties[-1][1], (int(lengths[name][0]),) if counter else ()))
        if all((each == each[0]).all() and each[0] <= _LONGEST_LIST for each in lengths.values()):  # all triangles, say
            yield Records(start, element.count, np.dtype(layout), own, known)
        else:
            yield ListRows(start, stream.tell(), own, properties)


def _pcd(stream: BinaryIO, cloud: PointCloud) -> Spans:
    from pcctool.formats import pcd

    record = pcd.record_type(pcd.read_header(stream).layout)
    octets = [Term(place, "|u1", name) for place, name in enumerate((*COLOUR[::-1], "alpha"))]
    packed = {"rgb", "rgba"} & set(record.names or ()) - cloud.fields.keys()
    known = {name: octets * (record[name].itemsize == len(octets)) for name in packed}
    yield Records(stream.tell(), len(cloud), record, known=known)


def _las(stream: BinaryIO, cloud: PointCloud) -> Spans:
    from pcctool.formats.las import container
    from pcctool.formats.las.dimensions import RAW_AXES, Dimensions

    file = container.read_without_points(stream)
    dimensions = Dimensions.of(file)
    lattice = zip(RAW_AXES, AXES, file.fields["scale"].tolist(), file.fields["offset"].tolist(), strict=True)
    known = {raw: [Term(0, "<i4", axis, scale=scale, offset=offset)] for raw, axis, scale, offset in lattice}
    for name, (byte, _, shift) in dimensions.bits.items():
        is_integer = name in cloud.fields and cloud.fields[name].dtype.kind in "iu"
        known.setdefault(byte, []).extend([Term(0, "|u1", name, shift=shift)] * is_integer)
    for name in set(COLOUR) & set(dimensions.standard) & cloud.fields.keys():
        if cloud.fields[name].dtype == np.uint8:  # stored times 257
            known[name] = [Term(0, "|u1", name), Term(1, "|u1", name)]
    for extra in dimensions.extra:
        if extra.scaling:
            base, scaling = extra.dtype.base, enumerate(np.transpose(extra.scaling).tolist())
            known[extra.name] = [
                Term(at * base.itemsize, base.str, extra.name, at if extra.dtype.shape else None, 0, scale, offset)
                for at, (scale, offset) in scaling
            ]
    yield Records(int(file.fields["points_start"]), len(cloud), dimensions.dtype, known=known)


def _bin(stream: BinaryIO, cloud: PointCloud) -> Spans:
    yield Records(0, len(cloud), _row("<f4", remaining(stream) // (4 * len(cloud)), cloud))


def _npy(stream: BinaryIO, cloud: PointCloud) -> Spans:
    from pcctool.formats import npy

    shape, by_columns, dtype = npy.read_header(stream)
    record = dtype if dtype.names else _row(dtype, shape[-1], cloud)
    if dtype.names or not by_columns:
        yield Records(stream.tell(), len(cloud), record)
    else:
        for at, name in enumerate(record.names or ()):
            yield Records(stream.tell() + at * len(cloud) * dtype.itemsize, len(cloud), np.dtype([(name, dtype)]))


def _row(dtype: np.dtype | str, width: int, cloud: PointCloud) -> np.dtype:
    """Return the type of a row of values with no names. They are the cloud's fields, unless some were skipped."""
    names = list(cloud.fields) if len(cloud.fields) == width else [f"value {at}" for at in range(width)]
    return np.dtype([(name, dtype) for name in names])


LOCATORS: dict[tuple[str | None, str | None], Callable[[BinaryIO, PointCloud], Spans]] = {  # by format and encoding
    ("ply", "binary"): _ply,
    ("ply", "big-endian"): _ply,
    ("pcd", "binary"): _pcd,
    ("las", "binary"): _las,
    ("laz", "compressed"): _las,
    ("bin", None): _bin,
    ("bin", "plain"): _bin,
    ("npy", None): _npy,
}

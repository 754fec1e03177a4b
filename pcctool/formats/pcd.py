"""PCD, the Point Cloud Library's format: ascii, binary and binary_compressed. Open3D takes ordinary binary ones."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import lzf
import numpy as np

from pcctool.cloud import AXES, COLOUR, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import by_open3d, notes
from pcctool.formats.catalogue import ColumnNames, WriteOptions
from pcctool.formats.columns import (
    PADDING,
    Columns,
    axis_names,
    header_lines,
    pack,
    read_records,
    remaining,
    require_bytes,
    require_end,
    surplus,
    truncated,
)
from pcctool.formats.names import has_colour, rescale
from pcctool.formats.rows import RowReader, read_table, write_rows

_ENCODINGS = {"ascii": "ascii", "binary": "binary", "binary_compressed": "compressed"}
_KEYWORDS = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
_LONGEST_LINE = 1000
_TYPES = {"i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"}
_BANNER = ".PCD v0.7 - Point Cloud Data file format"
_IDENTITY = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_PACKED = ("rgb", "rgba")
_ALPHA = np.uint32(0xFF00_0000)
_LZF_BEST_RATIO = 88  # three bytes stand for at most 264


@dataclass(frozen=True)
class Header:
    """All that precedes the data."""

    layout: list[tuple[str, np.dtype, int]]  # name, type, components
    count: int
    lines: int
    meta: Metadata
    standard: bool  # with every entry in the order and spelling of the specification, and no line too long for Open3D


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read every field but padding. Packed colour becomes red, green, blue and perhaps alpha."""
    header = read_header(stream)
    if header.meta.encoding == "ascii":
        columns = _read_ascii(stream, header)
    elif header.meta.encoding == "compressed":
        columns = _read_compressed(stream, header)
    else:
        columns = _read_binary(stream, header)
    columns = {name: column for name, column in columns.items() if not name.startswith(PADDING)}
    return notes.restore(_unpack_colour(columns), header.meta)


def read_header(stream: BinaryIO) -> Header:
    """Parse the header, leaving the stream at the first byte of data."""
    entries: dict[str, list[str]] = {}
    comments, plain, length = [], True, 0
    for number, line in enumerate(header_lines(stream), start=1):
        keyword, *words = line.split() or [""]
        plain &= (
            line.isascii() and line.isprintable() and len(line) < _LONGEST_LINE and line.startswith(("#", *_KEYWORDS))
        )
        length += len(line) + 1
        keyword = keyword.upper().replace("COLUMNS", "FIELDS")
        if keyword in _KEYWORDS:
            entries[keyword] = words
        elif keyword.startswith("#"):
            if not line.lstrip("# ").startswith(".PCD v"):
                comments.append(line.lstrip()[1:].removeprefix(" "))
        elif keyword:
            raise PcctoolError(f'header line {number}, "{line[:60]}", is not valid PCD; correct it, or export it again')
        if keyword == "DATA":
            break

    def entry(keyword: str, convert: type, length: int, default: list | None = None) -> list:
        try:
            values = [convert(word) for word in entries[keyword]] if keyword in entries else default
        except ValueError:
            values = None
        if values is None or len(values) != length or (convert is int and not all(0 <= v < 2**63 for v in values)):
            raise PcctoolError(f"the header's {keyword} line is missing or wrong; correct it, or export the file again")
        return values

    names = axis_names([f"{PADDING}{at}" if name == "_" else name for at, name in enumerate(entries.get("FIELDS", []))])
    kinds, sizes = entry("TYPE", str, len(names), ["F"] * len(names)), entry("SIZE", int, len(names), [4] * len(names))
    layout = []
    for name, kind, size, components in zip(
        names, kinds, sizes, entry("COUNT", int, len(names), [1] * len(names)), strict=True
    ):
        if f"{kind.lower()}{size}" not in _TYPES or components > (1 if name in AXES else 1 << 20) or not components:
            raise PcctoolError(
                f"{name} cannot have TYPE {kind}, SIZE {size} and COUNT {components}; correct the header"
            )
        layout.append((name, np.dtype(f"{kind.lower()}{size}"), components))
    (height,) = entry("HEIGHT", int, 1, [1])
    (width,) = entry("WIDTH" if "WIDTH" in entries else "POINTS", int, 1)
    (count,) = entry("POINTS", int, 1, [width * height])
    if count != width * height and width * height:
        raise PcctoolError(f"POINTS is {count:,}, but WIDTH x HEIGHT is {width * height:,}; correct the header")
    (data,) = entry("DATA", str, 1)
    if data.lower() not in _ENCODINGS:
        raise PcctoolError(f"DATA {data} is not one of {', '.join(_ENCODINGS)}; export the file again")
    viewpoint = tuple(entry("VIEWPOINT", float, 7, list(_IDENTITY)))
    meta = Metadata(
        "pcd",
        _ENCODINGS[data.lower()],
        tuple(comments),
        viewpoint=None if viewpoint == _IDENTITY else viewpoint,
        organised=(height, width) if height > 1 and width else None,
    )
    plain &= length == stream.tell() and data.islower() and "".join(kinds).isupper() and names == entries["FIELDS"]
    return Header(layout, count, number, meta, plain and tuple(entries) == _KEYWORDS and count == width * height)


def record_type(layout: list[tuple[str, np.dtype, int]]) -> np.dtype:
    """Return the type of a point in a binary file."""
    return np.dtype([(name, type.newbyteorder("<"), (n,) if n > 1 else ()) for name, type, n in layout])


def _suits_open3d(stream: BinaryIO, header: Header) -> bool:
    types = {name: type for name, type, _ in header.layout}
    packed = [types[name] for name in _PACKED if name in types]
    if packed and (len(packed) > 1 or packed[0].itemsize != 4 or header.meta.encoding == "compressed"):
        return False  # it drops alpha, which only a binary file lets us read beside it
    single = all(components == 1 for _, _, components in header.layout)
    return header.standard and single and by_open3d.reads(stream, "pcd", types, header.count)


def _read_binary(stream: BinaryIO, header: Header) -> Columns:
    record, start = record_type(header.layout), stream.tell()
    require_bytes(stream, header.count, record.itemsize)
    stream.seek(start + header.count * record.itemsize)
    require_end(stream, header.count)
    stream.seek(start)
    if not _suits_open3d(stream, header):
        return read_records(stream, record, header.count)
    columns = by_open3d.read(stream, "pcd", record.names or (), header.count)
    for name in columns.keys() & set(_PACKED):
        columns[name] |= np.memmap(stream, record, "r", start, header.count)[name].view("<u4") & _ALPHA
        columns[name] = columns[name].view(record[name])
    return columns


def _read_ascii(stream: BinaryIO, header: Header) -> Columns:
    packed = [name for name, type, n in header.layout if name in _PACKED and type == np.float32 and n == 1]
    layout = [(name, np.dtype(np.float64) if name in packed else type, n) for name, type, n in header.layout]
    start, reader = stream.tell(), RowReader(stream, header.lines)
    columns = read_table(reader, layout, header.count, "points")
    if reader.next_block():
        raise surplus(header.count)
    for name in packed:  # under TYPE F, writers print either the float that has the colour's bits, or the bits' integer
        stream.seek(start)
        place = sum(n for _, _, n in layout[: [each[0] for each in layout].index(name)])
        printed = RowReader(stream, header.lines).next_block()
        as_integers = printed and all(token.isdigit() for token in printed.tokens[place :: printed.widths[0]])
        with np.errstate(all="ignore"):
            integers = columns[name].astype(np.uint32)
            columns[name] = (
                integers if as_integers and (integers == columns[name]).all() else columns[name].astype(np.float32)
            )
    return columns


def _read_compressed(stream: BinaryIO, header: Header) -> Columns:
    if remaining(stream) < 8:
        raise truncated("the compressed block is missing")
    packed_size, size = struct.unpack("<II", stream.read(8))
    if packed_size > remaining(stream):
        raise truncated(f"the compressed block has {remaining(stream):,} of its {packed_size:,} bytes")
    layout = header.layout
    if size != header.count * record_type(layout).itemsize:  # PCL leaves padding out of the block
        layout = [field for field in layout if not field[0].startswith(PADDING)]
    record = record_type(layout)
    if size != header.count * record.itemsize or size > packed_size * _LZF_BEST_RATIO:
        raise truncated(f"the compressed block does not hold the {header.count:,} points that the header counts")
    if _suits_open3d(stream, header):
        return by_open3d.read(stream, "pcd", record.names or (), header.count)
    try:
        data = lzf.decompress(stream.read(packed_size), size) if size else b""
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise PcctoolError("the compressed block is damaged; copy or export the file again")
    columns, offset = {}, 0
    for name, type, _ in layout:
        columns[name] = np.frombuffer(data, record[name], header.count, offset).astype(type)
        offset += columns[name].nbytes
    return columns


def _unpack_colour(columns: Columns) -> Columns:
    packed = next((name for name in _PACKED if name in columns), None)
    if not packed or set(COLOUR) & columns.keys() or columns[packed].ndim > 1 or columns[packed].itemsize != 4:
        return columns
    bits = columns[packed].view(np.uint32)
    channels = {name: (bits >> shift).astype(np.uint8) for name, shift in zip(COLOUR, (16, 8, 0), strict=True)}
    alpha = (bits >> 24).astype(np.uint8)
    if "alpha" not in columns and (packed == "rgba" or (alpha != alpha[:1]).any()):
        channels["alpha"] = alpha
    return dict(_splice(columns, {packed}, channels))


def _pack_colour(columns: Columns) -> tuple[Columns, list[str]]:
    """Return the columns with packed colour, and its name if it is only a preview beside deeper colour."""
    if not has_colour(columns) or set(_PACKED) & columns.keys():
        return columns, []
    names = list(COLOUR)
    exact = all(columns[name].dtype == np.uint8 for name in names)
    if exact and "alpha" in columns and columns["alpha"].dtype == np.uint8 and columns["alpha"].ndim == 1:
        names.append("alpha")
    channels = [columns[name] for name in names]
    red, green, blue, *alpha = channels if exact else rescale(channels, np.uint8)
    bits = alpha[0].astype(np.uint32) if alpha else np.zeros(len(red), np.uint32)
    for channel in (red, green, blue):
        bits <<= 8
        bits |= channel
    packed = {"rgba" if len(names) == 4 else "rgb": bits}
    return (dict(_splice(columns, set(names), packed)), []) if exact else (columns | packed, ["rgb"])


def _splice(columns: Columns, old: set[str], new: Columns) -> Iterator[tuple[str, np.ndarray]]:
    for name, column in columns.items():
        yield from new.items() if name in old else [(name, column)]


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write version 0.7."""
    columns, recipes = notes.flatten(cloud.fields, notes.SMALL_TYPES, vectors=True, reserved=["_"])
    columns, previews = _pack_colour(columns)
    if "rgb" in columns and columns["rgb"].dtype in (np.uint32, np.float32) and columns["rgb"].ndim == 1:
        # PCL's colour types expect a float, but printing one can change its bits.
        columns["rgb"] = columns["rgb"].view(np.uint32 if options.encoding == "ascii" else np.float32)
    if options.encoding == "compressed" and _room_to_compress(columns) >= 1 << 31:
        raise PcctoolError("compressed PCD holds less than 2 GB of points; use --encoding binary")
    height, width = cloud.meta.organised or (1, len(cloud))
    comments = notes.to_comments(cloud.meta, {"fields": recipes, "previews": previews}, ["viewpoint", "organised"])
    entries = {
        "VERSION": [0.7],
        "FIELDS": list(columns),
        "SIZE": [column.itemsize for column in columns.values()],
        "TYPE": [column.dtype.kind.upper() for column in columns.values()],
        "COUNT": [column[0].size for column in columns.values()],
        "WIDTH": [width],
        "HEIGHT": [height],
        "VIEWPOINT": [repr(float(value)).removesuffix(".0") for value in cloud.meta.viewpoint or _IDENTITY],
        "POINTS": [len(cloud)],
        "DATA": [next(data for data, encoding in _ENCODINGS.items() if encoding == options.encoding)],
    }
    lines = [f"# {comment}" for comment in (_BANNER, *comments)]
    lines += [" ".join(map(str, [keyword, *words])) for keyword, words in entries.items()]  # type: ignore[misc]
    head, compressed = "\n".join([*lines, ""]).encode(), options.encoding == "compressed"
    if options.encoding == "ascii":
        stream.write(head)
        write_rows(stream, list(columns.values()))
    elif not by_open3d.write(stream, "pcd", head, columns, compressed):
        stream.writelines([head, _compress(columns) if compressed else pack(columns).data])
    return []


def _room_to_compress(columns: Columns) -> int:
    size = sum(column.nbytes for column in columns.values())
    return size + size // 16 + 64  # data that does not compress grows by a 32nd


def _compress(columns: Columns) -> bytes:
    data = b"".join(np.ascontiguousarray(column, column.dtype.newbyteorder("<")).data for column in columns.values())
    block = lzf.compress(data, _room_to_compress(columns))
    return struct.pack("<II", len(block), len(data)) + block

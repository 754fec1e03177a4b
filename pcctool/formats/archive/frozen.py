"""FROZEN: stored streams hold archives, so what this module makes of one must never change.

It uses no file writer and no library but zstd's decoder. An archive is the byte 1, then a zstd frame whose dictionary
is USUAL and the start of the cloud's LAS template. The frame holds JSON, a zero byte, and a pool of bytes. The JSON is
[the file's CRC-32, its pieces], and each piece is one of:

    ["bytes", n]                                        the pool's next n bytes
    ["template", n]                                     the last n bytes of the LAS template
    ["records", element, count, size, terms, patched]   see `records`; the byte at each offset in `patched` is then
                                                        XORed, row by row, with the pool's next `count` bytes
    ["lists", element, properties]                      see `list_rows`

An element is null for the points' own fields and lists.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard

from pcctool.cloud import PointCloud, Ragged
from pcctool.errors import PcctoolError

Buffer = bytes | memoryview
Table = Mapping[str, np.ndarray | Ragged]

VERSION = b"\x01"
USUAL = (
    b"\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (, 3), }                               "
    b"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z intensity rgb normal_x normal_y normal_z\n"
    b"SIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH \nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS \nDATA binary\n"
    b'[0,"<i4","x",null,0,0.01,0.0],[4,"<i4","y",null,0,0.001,-0.0],[8,"<i4","z",null,0,0.01,0.0],[12,"<u2","intensity"],'
    b'[14,"|u1","return_number",null,0],[14,"|u1","number_of_returns",null,3],[14,"|u1","scan_direction_flag",null,6],'
    b'[14,"|u1","edge_of_flight_line",null,7],[15,"|u1","classification"],[15,"|u1","synthetic",null,5],'
    b'[15,"|u1","key_point",null,6],[15,"|u1","withheld",null,7],[15,"|u1","overlap",null,3],'
    b'[15,"|u1","scanner_channel",null,4],[16,"|i1","scan_angle_rank"],[17,"|u1","user_data"],'
    b'[18,"<u2","point_source_id"],[20,"<f8","gps_time"],[28,"<u2","red"],[30,"<u2","green"],[32,"<u2","blue"]],[]],'
    b'[[0,"<f8","x"],[8,"<f8","y"],[16,"<f8","z"],[12,"<f4","nx"],[16,"<f4","ny"],[20,"<f4","nz"],[12,"<f4","intensity"]'
    b"property double x\nproperty double y\nproperty double z\nproperty float nx\nproperty float ny\n"
    b"property float nz\nproperty float intensity\nelement face \nproperty list uchar int vertex_indices\n"
    b"comment Created by Open3D\n"
    b',[["bytes",],["records",null,,[[0,"<f4","x"],[4,"<f4","y"],[8,"<f4","z"],[12,"|u1","red"],[13,"|u1","green"],'
    b'[14,"|u1","blue"]],[]]]]\0ply\nformat binary_little_endian 1.0\nelement vertex \nproperty float x\n'
    b"property float y\nproperty float z\nproperty uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
)

_TEMPLATE_IN_DICTIONARY = 1 << 20
_BATCH_BYTES = 1 << 18  # changes only the speed


class Term(NamedTuple):
    """One value in each record: field[:, component] << shift, or else the nearest to (field - offset) / scale."""

    place: int  # of its first byte
    type: str
    field: str
    component: int | None = None  # of a field of several values, or of lists of one length
    shift: int = 0
    scale: float | None = None
    offset: float = 0.0


def dictionary(cloud: PointCloud) -> zstandard.ZstdCompressionDict:
    """Return zstd's dictionary for the cloud's archive."""
    template = cloud.meta.las.template[:_TEMPLATE_IN_DICTIONARY] if cloud.meta.las else b""
    return zstandard.ZstdCompressionDict(USUAL + template, zstandard.DICT_TYPE_RAWCONTENT)


def size_limit(cloud: PointCloud) -> int:
    """Return the most bytes that the frame may hold."""
    return (256 << 20) + 256 * len(cloud)


def table_of(cloud: PointCloud, element: str | None) -> Table:
    """Return the columns that a piece's terms or properties name."""
    return {**cloud.fields, **cloud.lists} if element is None else cloud.meta.elements[element]


def checksum_in(cloud: PointCloud, archive: bytes) -> int:
    """Return the CRC-32 of the file that was archived."""
    return int(_contents(cloud, archive)[0])


def rebuild(cloud: PointCloud, archive: bytes) -> list[Buffer]:
    """Return the file in pieces."""
    expected, pieces, pool = _contents(cloud, archive)
    parts: list[Buffer] = []
    checksum = 0
    try:
        for kind, *details in pieces:
            if kind == "bytes":
                part, pool = pool[: details[0]], pool[details[0] :]
            elif kind == "template" and cloud.meta.las:
                part = memoryview(cloud.meta.las.template)[-details[0] :]
            elif kind == "lists":
                part = list_rows(table_of(cloud, details[0]), details[1]).data
            else:
                element, count, size, terms, patched = details
                rows = records(table_of(cloud, element), count, size, [Term(*term) for term in terms])
                for place in patched:
                    rows[:, place] ^= np.frombuffer(pool, np.uint8, count)
                    pool = pool[count:]
                part = rows.reshape(-1).data
            parts.append(part)
            checksum = zlib.crc32(part, checksum)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _damaged() from error
    if checksum != expected:
        raise _damaged()
    return parts


def records(table: Table, count: int, size: int, terms: Sequence[Term]) -> np.ndarray:
    """Return (count, size) bytes: zeros, XORed with the bytes of each term's values."""
    rows, step = np.zeros((count, size), np.uint8), max(1, _BATCH_BYTES // size)
    sources = [column_of(table, term.field, term.component) for term in terms]
    slots = [np.ndarray(count, f"u{np.dtype(term.type).itemsize}", rows, term.place, (size,)) for term in terms]
    for start in range(0, count, step):
        for term, source, slot in zip(terms, sources, slots, strict=True):
            slot[start : start + step] ^= values_of(term, source[start : start + step]).view(slot.dtype)
    return rows


def column_of(table: Table, name: str, component: int | None) -> np.ndarray:
    """Return the (N,) values that a term is made of."""
    column = table[name]
    array = column.values.reshape(len(column.lengths), -1) if isinstance(column, Ragged) else column
    return array if component is None else array[:, component]


def values_of(term: Term, source: np.ndarray) -> np.ndarray:
    """Return a term's values in its type. Every conversion whose result could depend on the processor gives 0."""
    dtype = np.dtype(term.type)
    with np.errstate(all="ignore"):
        if term.scale is not None:
            source = (source.astype(np.float64, copy=False) - term.offset) / term.scale
        if source.dtype.kind == "f" and (term.scale is not None or source.dtype != dtype.newbyteorder("=")):
            source = np.where(np.abs(source) < np.float64(2**62), source, 0)
            source = source if dtype.kind == "f" else np.rint(source).astype(np.int64)
        return (source << term.shift if term.shift else source).astype(dtype, copy=False)


def list_rows(table: Table, properties: Sequence[Sequence[Any]]) -> np.ndarray:
    """Return the bytes of PLY rows whose properties are each [field, type, the type of its length or null]."""
    runs = []  # in the order of a row: the number of entries in each row, and all the entries
    for name, type, length_type in properties:
        column = table[name]
        single = column.lengths.astype(length_type) if isinstance(column, Ragged) else column.astype(type)
        runs.append((np.ones(len(single), np.int64), single))
        if isinstance(column, Ragged):
            runs.append((column.lengths.astype(np.int64), column.values.astype(type)))
    sizes = np.sum([lengths * entries.itemsize for lengths, entries in runs], axis=0)
    data, starts = np.zeros(sizes.sum() + 8, np.uint8), np.cumsum(sizes) - sizes
    for lengths, entries in runs:
        width = entries.itemsize
        places = np.repeat(starts - (np.cumsum(lengths) - lengths) * width, lengths) + np.arange(len(entries)) * width
        np.ndarray(len(data) - 8, f"u{width}", data, strides=(1,))[places] = entries.view(f"u{width}")
        starts += lengths * width
    return data[:-8]


def _contents(cloud: PointCloud, archive: bytes) -> tuple[int, list[Any], memoryview]:
    try:
        if archive[:1] != VERSION or not 0 <= zstandard.frame_content_size(archive[1:]) <= size_limit(cloud):
            raise _damaged()
        content = zstandard.ZstdDecompressor(dictionary(cloud)).decompress(archive[1:])
        end = content.index(b"\0")
        checksum, pieces = json.loads(content[:end])
    except (zstandard.ZstdError, ValueError, TypeError, RecursionError) as error:
        raise _damaged() from error
    return checksum, pieces, memoryview(content)[end + 1 :]


def _damaged() -> PcctoolError:
    return PcctoolError("what the stream says of its source file's bytes is damaged, or from a newer pcctool")

"""A cloud's names, types and metadata as bytes, and its values as flat columns."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcctool.cloud import AXES, LasHeader, Metadata, PointCloud, Ragged
from pcctool.compression.stream.wire import damaged
from pcctool.errors import PcctoolError

_TYPE = re.compile("b1|[iu][1248]|f[248]")
MAX_WIDTH = 1 << 16  # values a row in one field
MAX_FLAT_COLUMNS = 1 << 20  # in all fields and elements
# What a schema may inflate to, in bytes: these sizes or, if that is more, _MAX_INFLATION times its stored size.
_MAX_TEXT, _MAX_LAS_RECORDS, _MAX_INFLATION = 16 << 20, 256 << 20, 20
# Deflate's preset dictionary, and so part of the format. With it, a usual schema takes a handful of bytes.
_USUAL = (
    b'"comments":["obj_info":["viewpoint":[0.0,0.0,0.0,1.0,0.0,0.0,0.0],"organised":[480,640],"lists":[["elements":'
    b'{"face":[["vertex_indices","i4","u1",["nx","f4"],["ny","f4"],["nz","f4"],["normal_x","f4"],["normal_y","f4"],'
    b'["normal_z","f4"],["curvature","f4"],["alpha","u1"],["label","u4"],["intensity","u2"],["return_number","u1"],'
    b'["number_of_returns","u1"],["scan_direction_flag","u1"],["edge_of_flight_line","u1"],["classification","u1"],'
    b'["synthetic","u1"],["key_point","u1"],["withheld","u1"],["overlap","u1"],["scanner_channel","u1"],'
    b'["scan_angle","i2"],["scan_angle_rank","i1"],["user_data","u1"],["point_source_id","u2"],["gps_time","f8"],'
    b'["red","u2"],["green","u2"],["blue","u2"]],"format":"laz","encoding":"compressed","las":[[0.01,0.01,0.01],'
    b'[0.001,0.001,0.001],"format":"pcd","encoding":"ascii"["red","u1"],["green","u1"],["blue","u1"]],["intensity","f4"]'
    b'{"fields":[["x","f8"],["y","f8"],["z","f8"]],"format":"ply","encoding":"binary"}'
    b'{"fields":[["x","f4"],["y","f4"],["z","f4"]],"format":"ply","encoding":"binary"}'
)


class Field(NamedTuple):
    """One value per row, `width` values, or a list whose length has the type `counter`."""

    name: str
    dtype: np.dtype
    width: int | None = None
    counter: np.dtype | None = None
    total: int = 0  # of all its lists' lengths

    @classmethod
    def of(cls, name: str, column: np.ndarray | Ragged) -> Field:
        """Describe a column."""
        if isinstance(column, Ragged):
            return cls(name, _checked(name, column.values), None, _checked(name, column.lengths), len(column.values))
        return cls(name, _checked(name, column), column.shape[1] if column.ndim == 2 else None)

    @property
    def dtypes(self) -> list[np.dtype]:
        """The types of its flat columns, which for a list are its lengths."""
        return [self.counter] if self.counter is not None else [self.dtype] * (1 if self.width is None else self.width)


@dataclass(frozen=True)
class Schema:
    """Everything about a cloud but its values."""

    fields: list[Field]
    lists: list[Field]
    elements: dict[str, tuple[int, list[Field]]]  # the number of rows, and the fields
    meta: Metadata  # without elements

    @classmethod
    def of(cls, cloud: PointCloud) -> Schema:
        """Describe a cloud."""
        elements = {name: (_row_count(group), _fields(group)) for name, group in cloud.meta.elements.items()}
        return cls(_fields(cloud.fields), _fields(cloud.lists), elements, cloud.meta)

    @property
    def axis_types(self) -> list[np.dtype]:
        """The types of x, y and z."""
        return [next(field.dtype for field in self.fields if field.name == axis) for axis in AXES]

    @property
    def other_types(self) -> list[np.dtype]:
        """The types of the flat columns of the other fields."""
        return [dtype for field in self.fields if field.name not in AXES for dtype in field.dtypes]

    def assemble(self, columns: list[np.ndarray], count: int) -> dict[str, np.ndarray]:
        """Undo `flat_columns`."""
        axes, others = dict(zip(AXES, columns, strict=False)), iter(columns[3:])
        return {f.name: axes[f.name] if f.name in axes else gather(f, others, count) for f in self.fields}

    def decoded_size(self, points: int) -> int:
        """Return the bytes that the values of such a cloud take."""
        groups = [(points, self.fields + self.lists), *self.elements.values()]
        return sum(
            rows * sum(dtype.itemsize for dtype in field.dtypes) + field.total * field.dtype.itemsize
            for rows, fields in groups
            for field in fields
        )

    def to_bytes(self) -> bytes:
        """Return deflated JSON, followed for LAS by a zero byte and the header."""
        meta, las = self.meta, self.meta.las
        record = {
            "fields": _listed(self.fields),
            "lists": _listed(self.lists),
            "elements": {name: [_listed(fields), int(rows)] for name, (rows, fields) in self.elements.items()},
            "format": meta.format,
            "encoding": meta.encoding,
            "comments": meta.comments,
            "obj_info": meta.obj_info,
            "viewpoint": meta.viewpoint and [float(value) for value in meta.viewpoint],
            "organised": meta.organised and [int(size) for size in meta.organised],
            "words": meta.words,
            "las": las and [[float(value) for value in triple] for triple in (las.scale, las.offset)],
        }
        text = json.dumps({key: value for key, value in record.items() if value}, separators=(",", ":")).encode()
        deflater = zlib.compressobj(9, wbits=-15, zdict=_USUAL)
        data = deflater.compress(text + b"\0" + las.template if las else text) + deflater.flush()
        if excess := _excess(len(data), len(text), len(las.template) if las else 0) or self._excess_columns():
            raise PcctoolError(f"it has {excess}, which is more than a stream holds; remove some and encode it again")
        return data

    @classmethod
    def from_bytes(cls, data: bytes) -> Schema:
        """Undo `to_bytes`."""
        try:
            text, template = _inflate(data)
            record = json.loads(text)
            fields = [_parsed(*entry) for entry in record["fields"]]
            lists = [_parsed(*entry) for entry in record.get("lists", ())]
            elements = {
                name: (_size(rows), [_parsed(*entry) for entry in entries])
                for name, (entries, rows) in record.get("elements", {}).items()
            }
            meta = _parsed_meta(record, template)
        except (zlib.error, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError) as error:
            raise damaged("its list of fields cannot be read") from error
        plain = {field.name for field in fields if field.width is None}
        misplaced = any(f.counter is not None for f in fields) or any(f.counter is None for f in lists)
        if misplaced or not plain >= set(AXES) or len({field.name for field in fields}) < len(fields):
            raise damaged("its fields are not those of a point cloud")
        if excess := (schema := cls(fields, lists, elements, meta))._excess_columns():
            raise damaged(f"it claims {excess}")
        return schema

    def _excess_columns(self) -> str | None:
        groups = [self.fields, self.lists, *(fields for _, fields in self.elements.values())]
        columns = sum(field.width or 1 for fields in groups for field in fields)
        return f"over {MAX_FLAT_COLUMNS:,} columns" if columns > MAX_FLAT_COLUMNS else None


def _excess(stored: int, text: int, las_records: int) -> str | None:
    """Name the part of a schema that passes its limit, given the sizes in bytes."""
    if text > max(_MAX_TEXT, _MAX_INFLATION * stored):
        return f"over {_MAX_TEXT >> 20} MiB of field names, comments and words"
    if las_records > max(_MAX_LAS_RECORDS, _MAX_INFLATION * stored):
        return f"over {_MAX_LAS_RECORDS >> 20} MiB of LAS records"
    return None


def _inflate(data: bytes) -> tuple[bytes, bytes]:
    """Return the JSON and the LAS records, inflating no more than it takes to see that one is too large."""
    inflater, allowance = zlib.decompressobj(-15, _USUAL), _MAX_INFLATION * len(data)
    text, separator, records = inflater.decompress(data, max(_MAX_TEXT, allowance) + 1).partition(b"\0")
    parts, size, pending = [records], len(records), inflater.unconsumed_tail
    while not (excess := _excess(len(data), len(text), size)):
        if not (separator and (part := inflater.decompress(pending, max(_MAX_TEXT, len(pending))))):
            return text, b"".join(parts)
        parts.append(part)
        size, pending = size + len(part), inflater.unconsumed_tail
    raise damaged(f"its header inflates to {excess}")


def flat_columns(cloud: PointCloud) -> list[np.ndarray]:
    """Return x, y, z and then the other fields, as (N,) columns."""
    others = (column for name, column in cloud.fields.items() if name not in AXES)
    return [*(cloud.fields[axis] for axis in AXES), *spread(others)]


def spread(columns: Iterable[np.ndarray | Ragged]) -> list[np.ndarray]:
    """Return the flat columns of fields."""
    arrays = (column.lengths if isinstance(column, Ragged) else column for column in columns)
    return [flat for array in arrays for flat in (array.T if array.ndim == 2 else [array])]


def gather(field: Field, columns: Iterator[np.ndarray], count: int) -> np.ndarray:
    """Take a field's flat columns and join them."""
    if field.width is None:
        return next(columns)
    return np.array([next(columns) for _ in range(field.width)], field.dtype).reshape(field.width, count).T.copy()


def _row_count(group: Mapping[str, np.ndarray | Ragged]) -> int:
    return next((len(c.lengths if isinstance(c, Ragged) else c) for c in group.values()), 0)


def has_connections(cloud: PointCloud) -> bool:
    """Return whether the cloud has faces or other rows that may refer to points by number."""
    return any(_row_count(group) for name, group in cloud.meta.elements.items() if name != "camera")


def _fields(group: Mapping[str, np.ndarray | Ragged]) -> list[Field]:
    return [Field.of(name, column) for name, column in group.items()]


def _checked(name: str, array: np.ndarray) -> np.dtype:
    shaped = array.ndim == 1 or (array.ndim == 2 and array.shape[1] <= MAX_WIDTH and name not in AXES)
    if not (shaped and array.dtype.isnative and _TYPE.fullmatch(array.dtype.str[1:])):
        raise PcctoolError(
            f"field {name!r} has type {array.dtype} and shape {array.shape}; a stream holds (N,) or (N, K) integers, "
            "booleans and floats of up to 64 bits in native byte order, so convert the field or leave it out"
        )
    return array.dtype


def _listed(fields: list[Field]) -> list[list[Any]]:
    def details(field: Field) -> list[Any]:
        if field.counter is not None:
            return [field.counter.str[1:], field.total]
        return [] if field.width is None else [field.width]

    return [[field.name, field.dtype.str[1:], *details(field)] for field in fields]


def _parsed(name: str, dtype: str, detail: Any = None, total: int | None = None) -> Field:
    if total is None:
        return Field(_text(name), _type(dtype), None if detail is None else _size(detail, MAX_WIDTH))
    return Field(_text(name), _type(dtype), None, _type(detail), _size(total))


def _parsed_meta(record: dict[str, Any], template: bytes) -> Metadata:
    las = organised = viewpoint = None
    if "las" in record:
        (a, b, c), (x, y, z) = (map(float, triple) for triple in record["las"])
        las = LasHeader((a, b, c), (x, y, z), template)
    if "organised" in record:
        height, width = map(_size, record["organised"])
        organised = height, width
    if "viewpoint" in record:
        viewpoint = tuple(map(float, record["viewpoint"]))
    format, encoding = (_text(record[key]) if key in record else None for key in ("format", "encoding"))
    comments, obj_info = (tuple(map(_text, record.get(key, ()))) for key in ("comments", "obj_info"))
    words = {name: tuple(map(_text, listed)) for name, listed in record.get("words", {}).items()}
    return Metadata(format, encoding, comments, obj_info, viewpoint, organised, las=las, words=words)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def _type(name: str) -> np.dtype:
    if not _TYPE.fullmatch(name):
        raise ValueError(name)
    return np.dtype(name)


def _size(value: Any, limit: int = 2**62) -> int:
    if type(value) is not int or not 0 <= value <= limit:
        raise ValueError(value)
    return value

"""Making an archive. Whatever is chosen here, the file comes back: a poor choice only makes the archive larger."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zstandard

from pcctool.cloud import PointCloud, Ragged
from pcctool.errors import PcctoolError
from pcctool.formats.archive import frozen
from pcctool.formats.archive.frozen import Buffer, Table, Term

_SAMPLE_ROWS = 256
_SMALL_BYTES, _SMALL_LEVEL, _LARGE_LEVEL = 1 << 16, 12, 3  # zstd's


@dataclass(frozen=True)
class Records:
    """Rows of one size in a file. The cloud's column for each of their values is looked for, unless it is `known`."""

    start: int
    count: int
    dtype: np.dtype
    element: str | None = None
    known: dict[str, list[Term]] = field(default_factory=dict)  # by name in `dtype`; places count from that value's


@dataclass(frozen=True)
class ListRows:
    """PLY rows that differ in size."""

    start: int
    end: int
    element: str | None
    properties: list[tuple[str, str, str | None]]


def record(data: bytes, spans: list[Records | ListRows], cloud: PointCloud) -> bytes:
    """Return the archive of a file in which these spans, in order, hold the cloud's values."""
    view, position = memoryview(data), 0
    pieces: list[list[Any]] = []
    pool: list[Buffer] = []

    def keep(part: memoryview) -> None:
        if len(part) and cloud.meta.las and position and cloud.meta.las.template.endswith(part):
            pieces.append(["template", len(part)])
        elif len(part):
            pieces.append(["bytes", len(part)])
            pool.append(part)

    for span in spans:
        table = frozen.table_of(cloud, span.element)
        if isinstance(span, Records) and span.count * span.dtype.itemsize:
            keep(view[position : span.start])
            position = span.start + span.count * span.dtype.itemsize
            terms, patches = _explain(view[span.start : position], span, table)
            pieces.append(["records", span.element, span.count, span.dtype.itemsize, terms, list(patches)])
            pool.extend(patches.values())
        elif isinstance(span, ListRows) and _lists_fit(view[span.start : span.end], span, table):
            keep(view[position : span.start])
            position = span.end
            pieces.append(["lists", span.element, span.properties])
    keep(view[position:])
    content = b"".join([json.dumps([zlib.crc32(data), pieces], separators=(",", ":")).encode(), b"\0", *pool])
    if len(content) > frozen.size_limit(cloud):
        raise PcctoolError(
            f"{len(content):,} of its bytes are not points, too many to keep; `pcctool convert` it first"
        )
    level = _SMALL_LEVEL if len(content) < _SMALL_BYTES else _LARGE_LEVEL
    return frozen.VERSION + zstandard.ZstdCompressor(level, frozen.dictionary(cloud)).compress(content)


def _lists_fit(data: memoryview, span: ListRows, table: Table) -> bool:
    named = all(name in table and isinstance(table[name], Ragged) == bool(kind) for name, _, kind in span.properties)
    return named and np.array_equal(frozen.list_rows(table, span.properties), np.frombuffer(data, np.uint8))


def _explain(data: memoryview, span: Records, table: Table) -> tuple[list[list[Any]], dict[int, Buffer]]:
    """Return the terms, as short lists, and the difference that they leave at each offset in a record."""
    terms = list(_terms(np.frombuffer(data, span.dtype), span, table))
    difference = frozen.records(table, span.count, span.dtype.itemsize, terms)
    difference ^= np.frombuffer(data, np.uint8).reshape(difference.shape)
    places = np.flatnonzero(difference.any(axis=0)).tolist() if difference.any() else []
    return [_shortened(term) for term in terms], {place: difference[:, place].tobytes() for place in places}


def _shortened(term: Term) -> list[Any]:
    if term.scale is not None:
        return list(term)
    return list(term[: 5 if term.shift else 3 if term.component is None else 4])


def _terms(rows: np.ndarray, span: Records, table: Table) -> Iterator[Term]:
    """Yield the term for each value: the column of its name or, as readers rename fields, one with equal values."""
    sample = slice(None, None, 1 + span.count // _SAMPLE_ROWS)
    columns = {key: frozen.column_of(table, *key)[sample] for key in _columns(table, span.count)}
    by_values: dict[str, dict[bytes, tuple[str, int | None]]] = {}
    for name, (dtype, start, *_) in (span.dtype.fields or {}).items():
        if name in span.known:
            usable = (term for term in span.known[name] if (term.field, term.component) in columns)
            yield from (term._replace(place=start + term.place) for term in usable)
        elif dtype.base.kind in "biuf" and dtype.base.itemsize <= 8:
            type = dtype.base.str
            if type not in by_values:
                cast = ((frozen.values_of(Term(0, type, ""), column).tobytes(), key) for key, column in columns.items())
                by_values[type] = dict(cast)
            stored = rows[name][sample]
            for index, values in enumerate(stored.reshape(len(stored), -1).T):
                own = (name, index if dtype.shape else None)
                if key := own if own in columns else by_values[type].get(values.tobytes()):
                    yield Term(start + index * dtype.base.itemsize, type, *key)


def _columns(table: Table, count: int) -> Iterator[tuple[str, int | None]]:
    """Yield the name and component of each column with a value in every row."""
    for name, column in table.items():
        if isinstance(column, Ragged):
            if len(column.lengths) == count and (column.lengths == column.lengths[0]).all():
                yield from ((name, index) for index in range(column.lengths[0]))
        elif len(column) == count:
            yield from ((name, index) for index in (range(column.shape[1]) if column.ndim > 1 else [None]))

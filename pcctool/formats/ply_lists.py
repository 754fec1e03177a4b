"""PLY elements with list properties, such as faces. Once the rows' starts are known, all rows are walked at once."""

import struct
from typing import BinaryIO

import numpy as np

from pcctool.cloud import Ragged
from pcctool.formats.columns import require_bytes, truncated
from pcctool.formats.ply_header import Element
from pcctool.formats.rows import RowReader, as_declared, format_rows

Table = dict[str, np.ndarray | Ragged]

_ROWS_PER_WRITE = 1 << 14


def read_binary(stream: BinaryIO, element: Element, order: str) -> Table:
    """Read one element."""
    least = sum((each.type if each.length_type is None else each.length_type).itemsize for each in element.properties)
    require_bytes(stream, element.count, least, f"{element.name} rows")
    origin = stream.tell()
    data = stream.read()
    position, end = _row_starts(data, element, order)
    stream.seek(origin + end)
    table: Table = {}
    for name, type, length_type in element.properties:
        if length_type is None:
            table[name] = _at_any_byte(data, type, order)[position].astype(type)
            position += type.itemsize
        else:
            lengths = _at_any_byte(data, length_type, order)[position].astype(length_type)
            position += length_type.itemsize
            values = _at_any_byte(data, type, order)[_spread(position, lengths, type.itemsize)]
            table[name] = Ragged(lengths, values.astype(type))
            position += lengths.astype(np.int64) * type.itemsize
    return table


def _row_starts(data: bytes, element: Element, order: str) -> tuple[np.ndarray, int]:
    """Return the offset of each row, and the end of the last."""
    lists, tail = [], 0  # per list: the bytes of plain values before it, its length's type, the size of an entry
    for _, type, length_type in element.properties:
        if length_type is None:
            tail += type.itemsize
        else:
            code = {1: "B", 2: "H", 4: "I", 8: "Q"}[length_type.itemsize]  # a negative length reads as too long
            lists.append((tail, struct.Struct(order + code), type.itemsize))
            tail = 0

    def walk(count: int) -> list[int]:
        starts, position = [0], 0
        for _ in range(count):
            for before, length, size in lists:
                position += before + length.size + size * length.unpack_from(data, position + before)[0]
            position += tail
            starts.append(position)
        if position > len(data):
            raise struct.error
        return starts

    try:
        stride = walk(min(1, element.count))[-1]
        if element.count and stride * element.count <= len(data):
            rows = np.frombuffer(data, np.uint8, stride * element.count).reshape(-1, stride)
            position, alike = 0, True
            for before, length, size in lists:
                lengths = rows[:, position + before : position + before + length.size]
                alike &= bool((lengths == lengths[0]).all())
                position += before + length.size + size * length.unpack_from(data, position + before)[0]
            if alike:  # all triangles, say
                return np.arange(element.count) * stride, stride * element.count
        *starts, end = walk(element.count)
    except (struct.error, OverflowError):
        raise truncated(f"the header counts {element.count:,} {element.name} rows, but the file ends sooner") from None
    return np.array(starts, np.int64), end


def read_ascii(reader: RowReader, element: Element) -> Table:
    """Read one element."""
    parts: dict[str, tuple[list[np.ndarray], list[np.ndarray]]] = {
        name: ([np.empty(0, type)], [np.empty(0, length_type)]) for name, type, length_type in element.properties
    }
    for block in reader.take(element.count, f"{element.name} rows"):
        numbers, ends = block.numbers(), np.cumsum(block.widths)
        position = ends - block.widths
        for name, type, length_type in element.properties:
            lengths = np.ones(len(ends), np.int64)
            if length_type is not None:
                declared = as_declared(block, numbers[np.minimum(position, ends - 1)], length_type, name)
                parts[name][1].append(declared)
                lengths, position = declared.astype(np.int64), position + 1
            if len(short := np.flatnonzero((lengths < 0) | (lengths > ends - position))):
                raise block.fault(short[0], f"ends before its {name} does")
            rows = np.repeat(np.arange(len(ends)), lengths)
            parts[name][0].append(as_declared(block, numbers[_spread(position, lengths, 1)], type, name, rows))
            position = position + lengths
        if len(long := np.flatnonzero(position != ends)):
            raise block.fault(long[0], "has more values than the header declares")
    table: Table = {}
    for name, _, length_type in element.properties:
        values, lengths = map(np.concatenate, parts[name])
        table[name] = values if length_type is None else Ragged(lengths, values)
    return table


def write(stream: BinaryIO, table: Table, order: str | None) -> None:
    """Write one element in the given byte order, or as text for None."""
    runs = []  # in file order: the entries per row, where each row's entries start, and all the entries
    for column in table.values():
        single = column.lengths if isinstance(column, Ragged) else column
        runs.append((np.ones(len(single), np.int64), np.arange(len(single) + 1), single))
        if isinstance(column, Ragged):
            lengths = column.lengths.astype(np.int64)
            runs.append((lengths, np.concatenate([[0], np.cumsum(lengths)]), column.values))
    count = len(runs[0][0])
    for start in range(0, count, _ROWS_PER_WRITE):
        stop = min(count, start + _ROWS_PER_WRITE)
        batch = [(lengths[start:stop], values[first[start] : first[stop]]) for lengths, first, values in runs]
        stream.write(_binary_rows(batch, order) if order else _text_rows(batch))


def _binary_rows(runs: list[tuple[np.ndarray, np.ndarray]], order: str) -> bytearray:
    sizes = np.sum([lengths * values.itemsize for lengths, values in runs], axis=0)
    position, data = np.cumsum(sizes) - sizes, bytearray(int(sizes.sum()))
    for lengths, values in runs:
        _at_any_byte(data, values.dtype, order)[_spread(position, lengths, values.itemsize)] = values
        position += lengths * values.itemsize
    return data


def _text_rows(runs: list[tuple[np.ndarray, np.ndarray]]) -> bytes:
    sizes = np.sum([lengths for lengths, _ in runs], axis=0) + 1
    position, tokens = np.cumsum(sizes) - sizes, np.full(sizes.sum(), b"\n", object)
    for lengths, values in runs:
        if len(values):
            tokens[_spread(position, lengths, 1)] = np.array(format_rows(values[None]).split(b","), object)
        position += lengths
    return b" ".join(tokens.tolist()).replace(b" \n ", b"\n")[:-2] + b"\n"


def _at_any_byte(data: bytes | bytearray, dtype: np.dtype, order: str) -> np.ndarray:
    """Return a view whose entry i is the value that starts at byte i."""
    count = max(0, len(data) - dtype.itemsize + 1)
    return np.ndarray((count,), dtype.newbyteorder(order), data, strides=(1,))  # type: ignore[arg-type]


def _spread(starts: np.ndarray, lengths: np.ndarray, step: int) -> np.ndarray:
    """Return starts[i], starts[i] + step, ... with lengths[i] entries for each i."""
    lengths = lengths.astype(np.int64)
    return np.repeat(starts - (np.cumsum(lengths) - lengths) * step, lengths) + np.arange(lengths.sum()) * step

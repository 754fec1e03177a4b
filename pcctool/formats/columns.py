"""Columns to and from fixed-size records, and checks that the formats share."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES
from pcctool.errors import PcctoolError

Columns = dict[str, np.ndarray]

PADDING = "_ "  # and a number names a column that only fills space; no field of PLY or PCD is named so

_BATCH_BYTES = 1 << 18  # records are transposed in pieces that stay in the CPU's cache
_HEADER_LIMIT, _LINE_BYTES = 64 << 20, 1 << 12


def truncated(detail: str) -> PcctoolError:
    """Return the error for a file that holds less than it claims."""
    return PcctoolError(f"truncated: {detail}; copy or export the file again")


def surplus(count: int) -> PcctoolError:
    """Return the error for a file that holds more than it claims."""
    return PcctoolError(f"more data follows the {count:,} points that the header counts; correct the count")


def uncertain(doubt: str) -> PcctoolError:
    """Return the error for a file whose columns cannot be known."""
    return PcctoolError(f"{doubt}; name the columns in order, as in --columns id,x,y,z (_ skips one)")


def path_of(stream: BinaryIO) -> str | None:
    """Return a name by which a library can open the stream's file, if it has one."""
    name = getattr(stream, "name", None) if isinstance(stream, io.BufferedReader) else None
    is_usable = isinstance(name, str) and name.isprintable() and not name.startswith("/dev/")
    return name if is_usable else None


def remaining(stream: BinaryIO) -> int:
    """Return the number of bytes from here to the end."""
    here = stream.tell()
    return stream.seek(0, io.SEEK_END) - stream.seek(here)


def require_bytes(stream: BinaryIO, count: int, size: int, noun: str = "points") -> None:
    """Raise unless `count` rows of `size` bytes follow."""
    if count * size > (left := remaining(stream)):
        raise truncated(f"the header counts {count:,} {noun}, but the file has room for {left // size:,}")


def require_end(stream: BinaryIO, count: int) -> None:
    """Raise unless only padding follows."""
    while tail := stream.read(_BATCH_BYTES):
        if tail.strip(b"\0\r\n "):
            raise surplus(count)


def header_lines(stream: BinaryIO) -> Iterator[str]:
    """Yield the lines of a text header for as long as the caller asks. Bytes that are not UTF-8 survive as escapes."""
    first = stream.readline(_LINE_BYTES)
    old_mac = b"\r" in first.rstrip(b"\r\n")  # its lines end in a bare CR
    stream.seek(-len(first), io.SEEK_CUR)
    while stream.tell() < _HEADER_LIMIT and (line := stream.readline(_LINE_BYTES if old_mac else _HEADER_LIMIT)):
        if old_mac and (length := line.find(b"\r") + 1):
            stream.seek(length - len(line), io.SEEK_CUR)
            line = line[:length]
        yield line.decode("utf-8", "surrogateescape").removeprefix("\ufeff").rstrip("\r\n")
    raise truncated("the header has no end")


def axis_names(names: Sequence[str]) -> list[str]:
    """Return the names with X, Y and Z in lower case, after checking that the axes are there and no name repeats."""
    names = [name.lower() if name.lower() in AXES and name.lower() not in names else name for name in names]
    if missing := [axis for axis in AXES if axis not in names]:
        found = ", ".join(names[:12])
        raise PcctoolError(f"the points have no {', '.join(missing)} coordinate, only {found}; export x, y and z")
    if len(set(names)) < len(names):
        repeated = next(name for index, name in enumerate(names) if name in names[:index])
        raise PcctoolError(f"two fields are named {repeated}; rename one")
    return names


def unpack(records: np.ndarray) -> Columns:
    """Return each field of the records as a contiguous array in native byte order."""
    records = np.asarray(records)
    names = records.dtype.names or ()
    columns = {name: np.empty(records[name].shape, records[name].dtype.newbyteorder("=")) for name in names}
    for rows in _batches(len(records), records.dtype):
        batch = records[rows]
        for name, column in columns.items():
            column[rows] = batch[name]
    return columns


def read_records(stream: BinaryIO, dtype: np.dtype, count: int) -> Columns:
    """Read `count` records as columns, if the file is long enough for them."""
    require_bytes(stream, count, dtype.itemsize)
    return unpack(np.frombuffer(stream.read(count * dtype.itemsize), dtype, count))


def pack(columns: Mapping[str, np.ndarray], byte_order: str = "<") -> np.ndarray:
    """Return the columns as packed records. After the first, a column may be one value for all rows."""
    dtype = np.dtype([(name, c.dtype.newbyteorder(byte_order), c.shape[1:]) for name, c in columns.items()])  # type: ignore[arg-type]
    records = np.empty(len(next(iter(columns.values()), ())), dtype)
    for rows in _batches(len(records), dtype):
        batch = records[rows]
        for name, column in columns.items():
            batch[name] = column[rows] if column.ndim else column
    return records


def cast_exactly(column: np.ndarray, dtype: np.dtype | type | str) -> np.ndarray | None:
    """Return the column in another type, or None if that would change a value."""
    if column.dtype == dtype:
        return column
    if column.dtype.kind in "iu" and np.dtype(dtype).kind in "iu" and column.size:
        limits = np.iinfo(dtype)
        return column.astype(dtype) if limits.min <= int(column.min()) and int(column.max()) <= limits.max else None
    with np.errstate(all="ignore"):
        cast = column.astype(dtype)
        same = (cast == column) & (cast.astype(column.dtype) == column) | (cast != cast) & (column != column)
    return cast if same.all() else None


def _batches(count: int, dtype: np.dtype) -> Iterator[slice]:
    step = max(1024, _BATCH_BYTES // max(1, dtype.itemsize))
    return (slice(start, start + step) for start in range(0, count, step))

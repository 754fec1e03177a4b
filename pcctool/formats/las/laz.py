"""The compressed points of a LAZ file, through lazrs."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from pcctool.errors import PcctoolError
from pcctool.formats.columns import remaining, surplus, truncated
from pcctool.formats.las.parts import LasFile, Record

KEY = (b"laszip encoded", 22204)

_TABLE_POINTER = struct.Struct("<q")  # before the first chunk
_LARGEST_CHUNK = 1 << 31  # bytes


def description(file: LasFile, variable_chunks: bool) -> Record:
    """Return the record that says how the points are compressed."""
    extra = int(file.fields["point_size"]) - laspy.PointFormat(file.point_format).size
    layout = lazrs.LazVlr.new_for_compression(file.point_format, extra, variable_chunks)
    return Record.new(KEY, b"http://laszip.org", layout.record_data())


def compress(file: LasFile, start: int, counts: list[int]) -> tuple[memoryview, list[tuple[int, int]]]:
    """Return the block that goes at `start`, and each chunk's offset and size. `counts` may give their points."""
    layout, stream = _layout(file), io.BytesIO()
    stream.write(bytes(start))  # the block holds an offset in the file
    compressor = lazrs.ParLasZipCompressor(stream, layout)
    if counts:
        compressor.compress_chunks(np.split(file.points, np.cumsum(counts[:-1], dtype=np.int64) * layout.item_size()))
    else:
        compressor.compress_many(file.points)
    compressor.done()
    stream.seek(start)
    return stream.getbuffer()[start:], [(offset, size) for _, offset, size in _chunks(stream, layout)]


def decompress(stream: BinaryIO, file: LasFile) -> np.ndarray:
    """Return the points' bytes."""
    if not file.count:
        return file.points
    with _lazrs_errors():
        layout = _layout(file)
        _check_count(stream, file, layout)
        stream.seek(int(file.fields["points_start"]))
        points = np.empty(file.count * layout.item_size(), np.uint8)
        lazrs.ParLasZipDecompressor(stream, layout.record_data()).decompress_many(points)
    return points


@contextmanager
def _lazrs_errors() -> Iterator[None]:
    """Turn what lazrs raises on bad bytes, a Rust panic included, into one error."""
    try:
        yield
    except (PcctoolError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise PcctoolError(f"its LAZ data is damaged or truncated ({error}); copy or export the file again") from error


def _layout(file: LasFile) -> lazrs.LazVlr:
    if (record := file.find(KEY)) is None:
        raise PcctoolError("the description of its compression is missing; copy or export the file again")
    return lazrs.LazVlr(record.data)


def _chunks(stream: BinaryIO, layout: lazrs.LazVlr) -> list[tuple[int, int, int]]:
    """Return the points, offset and size of each chunk that is not empty, for the block that starts here."""
    first = stream.tell() + _TABLE_POINTER.size
    table = lazrs.read_chunk_table(stream, layout)
    offsets = accumulate((size for _, size in table), initial=first)
    return [(points, offset, size) for (points, size), offset in zip(table, offsets, strict=False) if points]


def _check_count(stream: BinaryIO, file: LasFile, layout: lazrs.LazVlr) -> None:
    """Compare the count with the table of compressed chunks, whose sizes lazrs allocates unchecked."""
    stream.seek(0)
    size, start = remaining(stream), stream.seek(int(file.fields["points_start"]))
    (table_start,) = _TABLE_POINTER.unpack(stream.read(8))
    if table_start == -1:  # written to a pipe
        stream.seek(-8, io.SEEK_END)
        (table_start,) = _TABLE_POINTER.unpack(stream.read(8))
    if not start < table_start <= size - 8:
        raise truncated("the file ends before its compressed points do")
    stream.seek(table_start + 4)
    if int.from_bytes(stream.read(4), "little") > size // 8:
        raise truncated("its table of compressed chunks is larger than the file")
    stream.seek(start)
    chunks = _chunks(stream, layout)
    room, (last_room, last_offset, last_size) = sum(points for points, _, _ in chunks), chunks[-1]
    if file.count > room or last_offset + last_size > size:
        raise truncated(f"the header counts {file.count:,} points, more than its compressed chunks hold")
    if file.count <= room - last_room:
        raise surplus(file.count)
    if file.point_format >= 6:  # these chunks state their counts, after their first point
        stream.seek(last_offset + layout.item_size())
        held = room - last_room + int.from_bytes(stream.read(4), "little")
        if held != file.count:
            few = truncated(f"the header counts {file.count:,} points, but its chunks hold {held:,}")
            raise few if held < file.count else surplus(file.count)
    if layout.item_size() != file.fields["point_size"] or max(chunks)[0] * layout.item_size() > _LARGEST_CHUNK:
        raise PcctoolError("the description of its compression is damaged; copy or export the file again")

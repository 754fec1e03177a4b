"""Check a LAS or LAZ header's point count against the file, before any point is read."""

import io
import struct
from typing import BinaryIO

import laspy
import lazrs

from pcctool.errors import PcctoolError
from pcctool.formats.columns import remaining, surplus, truncated


def check_count(stream: BinaryIO, header: laspy.LasHeader) -> None:
    """Raise if the file holds fewer or more points than the header counts."""
    (_check_laz_count if header.are_points_compressed else _check_las_count)(stream, header)
    stream.seek(header.offset_to_point_data)


def _check_las_count(stream: BinaryIO, header: laspy.LasHeader) -> None:
    stream.seek(0)
    end = header.start_of_first_evlr if header.evlrs else remaining(stream)
    room = (end - header.offset_to_point_data) // header.point_format.size
    if room < header.point_count:
        raise truncated(f"the header counts {header.point_count:,} points, but the file has room for {room:,}")
    stream.seek(header.offset_to_point_data + header.point_count * header.point_format.size)
    if room > header.point_count and any(stream.read(header.point_format.size)):
        raise surplus(header.point_count)


def _check_laz_count(stream: BinaryIO, header: laspy.LasHeader) -> None:
    """Compare the count with the table of compressed chunks, whose sizes lazrs allocates unchecked."""
    if not header.point_count:
        return
    stream.seek(0)
    size = remaining(stream)
    stream.seek(header.offset_to_point_data)
    (table_start,) = struct.unpack("<q", stream.read(8))
    if table_start == -1:  # written to a pipe
        stream.seek(-8, io.SEEK_END)
        (table_start,) = struct.unpack("<q", stream.read(8))
    if not header.offset_to_point_data < table_start <= size - 8:
        raise truncated("the file ends before its compressed points do")
    stream.seek(table_start + 4)
    if int.from_bytes(stream.read(4), "little") > size // 8:
        raise truncated("its table of compressed chunks is larger than the file")
    stream.seek(header.offset_to_point_data)
    layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    chunks = [chunk for chunk in lazrs.read_chunk_table(stream, layout) if chunk[0]]
    room = sum(points for points, _ in chunks)
    if header.point_count > room or sum(length for _, length in chunks) > size:
        raise truncated(f"the header counts {header.point_count:,} points, more than its compressed chunks hold")
    if header.point_count <= room - chunks[-1][0]:
        raise surplus(header.point_count)
    if header.point_format.id >= 6:  # these chunks state their counts, after their first point
        stream.seek(header.offset_to_point_data + 8 + sum(length for _, length in chunks[:-1]) + layout.item_size())
        held = room - chunks[-1][0] + int.from_bytes(stream.read(4), "little")
        if held != header.point_count:
            few = truncated(f"the header counts {header.point_count:,} points, but its chunks hold {held:,}")
            raise few if held < header.point_count else surplus(header.point_count)
    if layout.item_size() != header.point_format.size or max(chunks)[0] * layout.item_size() > 1 << 31:
        raise PcctoolError("the description of its compression is damaged; copy or export the file again")

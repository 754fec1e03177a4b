"""A LAS or LAZ file to and from its parts. Every count and offset is checked against the file before it is used."""

import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pcctool.errors import PcctoolError
from pcctool.formats.columns import remaining, surplus, truncated
from pcctool.formats.las import copc, laz
from pcctool.formats.las.parts import (
    COMPRESSED,
    EXTENDED_HEAD,
    RECORD_HEAD,
    SHORTEST_HEADER,
    WAVEFORMS_ID,
    LasFile,
    Record,
)

Buffer = bytes | memoryview

_INTERNAL_WAVEFORMS = 0b10  # in `global_encoding`


def read_file(stream: BinaryIO) -> LasFile:
    """Read the header, the records and the points."""
    file, points_end = _read_around_points(stream)
    if file.fields["point_format"] & COMPRESSED:
        points = laz.decompress(stream, file)
    else:
        points = _read_points(stream, file, points_end)
    return replace(file.without(laz.KEY[0]), points=points)


def read_without_points(stream: BinaryIO) -> LasFile:
    """Read the header and the records, whatever number of points it states."""
    return _read_around_points(stream)[0]


def _read_around_points(stream: BinaryIO) -> tuple[LasFile, int]:
    """Return all but the points, and where the room for those ends."""
    stream.seek(0)
    size, start = remaining(stream), stream.read(SHORTEST_HEADER)
    if size < SHORTEST_HEADER:
        raise truncated("the file ends inside its header")
    header_size, points_start, record_count = struct.unpack_from("<HII", start, 94)
    if not SHORTEST_HEADER <= header_size <= points_start - record_count * RECORD_HEAD.size or points_start > size:
        raise truncated("the file ends before its points start")
    file = LasFile(start + stream.read(header_size - SHORTEST_HEADER))
    records = _read_records(stream, record_count, RECORD_HEAD, points_start)
    gap = stream.read(points_start - stream.tell())
    extended: dict[int, Record] = {}
    has_waveforms = file.fields["global_encoding"] & _INTERNAL_WAVEFORMS and file.fields["waveform_start"]
    for name, count in (("extended_start", file.fields["extended_count"]), ("waveform_start", bool(has_waveforms))):
        is_stale = name == "waveform_start" and any(record.key[1] == WAVEFORMS_ID for record in extended.values())
        if count and not is_stale and not (name == "waveform_start" and file.fields[name] in extended):
            if not points_start <= file.fields[name] <= size:
                raise truncated("the file ends before its extended records do")
            stream.seek(int(file.fields[name]))
            extended |= _read_records(stream, int(count), EXTENDED_HEAD, size)
    file = replace(file, records=tuple(records.values()), gap=gap, extended=tuple(extended.values()))
    for position, record in (records | extended).items():
        if record.key == copc.HIERARCHY:
            file = copc.with_pages_moved(file, -position - len(record.head))
    return file, min(extended, default=size)


def _read_records(stream: BinaryIO, count: int, layout: struct.Struct, end: int) -> dict[int, Record]:
    """Return the records by their positions."""
    records = {}
    for _ in range(count):
        position, head = stream.tell(), stream.read(layout.size)
        if position + layout.size > end or stream.tell() + (length := layout.unpack(head)[2]) > end:
            raise truncated("its variable length records end later than they can")
        records[position] = Record(head, stream.read(length))
    return records


def _read_points(stream: BinaryIO, file: LasFile, end: int) -> np.ndarray:
    start, size = int(file.fields["points_start"]), int(file.fields["point_size"])
    if not size:
        raise PcctoolError("its header gives points a size of 0 bytes; export the file again")
    room = (end - start) // size
    if room < file.count:
        raise truncated(f"the header counts {file.count:,} points, but the file has room for {room:,}")
    stream.seek(start)
    points = np.frombuffer(stream.read(file.count * size), np.uint8)
    if room > file.count and any(stream.read(size)):
        raise surplus(file.count)
    return points


def serialise(file: LasFile, compress: bool) -> list[Buffer]:
    """Return the header and records, the points, and the extended records. Only offsets in the header change."""
    block: Buffer = file.points.data
    if compress:
        chunks = copc.chunk_counts(file)
        file = file if chunks else file.without(copc.USER_ID)
        file = file.with_record(laz.description(file, variable_chunks=bool(chunks)))
    start = len(file.header) + sum(record.size for record in file.records) + len(file.gap)
    if compress:
        block, places = laz.compress(file, start, chunks)
        file = copc.with_chunks_at(file, places) if chunks else file
    position, waveforms = len(file.header), 0
    for number, record in enumerate((*file.records, *file.extended)):
        position = start + len(block) if number == len(file.records) else position
        if record.key == copc.HIERARCHY:
            file = copc.with_pages_moved(file, position + len(record.head))
        if number >= len(file.records) and (record.key[1] == WAVEFORMS_ID or file.fields["minor"] == 3):
            waveforms = waveforms or position
        position += record.size
    file = file.with_fields(
        points_start=start,
        record_count=len(file.records),
        point_format=file.point_format | COMPRESSED * compress,
        waveform_start=waveforms,
        extended_start=start + len(block) if file.extended else 0,
        extended_count=len(file.extended),
    )
    before, after = (b"".join(each.head + each.data for each in group) for group in (file.records, file.extended))
    return [file.header + before + file.gap, block, after]

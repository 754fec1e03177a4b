"""LAS headers through laspy: checked before they are trusted, and kept as a file with no points."""

import io
import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import laspy
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from pcctool.cloud import LasHeader
from pcctool.errors import PcctoolError
from pcctool.formats.columns import remaining, truncated

_NOTES_ID = "pcctool"
_NOTES_BYTES = 60_000  # a record holds at most 65,535
_GEOGRAPHIC_CRS_KEY, _PROJECTED_CRS_KEY, _USER_DEFINED = 2048, 3072, 32767  # GeoTIFF's
_RANGE_FLAGS = 0b110
_DATE = slice(90, 94)
_SHORTEST_HEADER, _RECORD_HEADER, _EXTENDED_RECORD_HEADER = 227, 54, 60

logging.getLogger("laspy").addHandler(logging.NullHandler())


@contextmanager
def las_errors() -> Iterator[None]:
    """Turn what laspy and lazrs raise on bad bytes, a Rust panic included, into one error."""
    try:
        yield
    except (PcctoolError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise PcctoolError(f"its LAS data is damaged or truncated ({error}); copy or export the file again") from error


def check_records(stream: BinaryIO) -> None:
    """Check the counts and sizes of the header's records against the file, as laspy would loop or allocate on them."""
    size, head = remaining(stream), stream.read(375)
    if size < _SHORTEST_HEADER:
        raise truncated("the file ends inside its header")
    points_start, records = struct.unpack_from("<II", head, 96)
    if not _SHORTEST_HEADER + records * _RECORD_HEADER <= points_start <= size:
        raise truncated("the file ends before its points start")
    if head[25] == 3 and head[6] & 2 and any(head[227:235]):
        raise PcctoolError("it holds LAS 1.3 waveforms, which would be lost; export it without them")
    if head[25] >= 4 and len(head) >= 247:
        position, extended = struct.unpack_from("<QI", head, 235)
        for _ in range(extended):
            if points_start <= position <= size - _EXTENDED_RECORD_HEADER:
                stream.seek(position + 20)
                position += _EXTENDED_RECORD_HEADER + int.from_bytes(stream.read(8), "little")
                if position <= size:
                    continue
            raise truncated("the file ends before its extended records do")
    stream.seek(0)


def take_comments(header: laspy.LasHeader) -> list[str]:
    """Remove pcctool's records from the header and return their lines."""
    ours = [record for record in header.vlrs if record.user_id == _NOTES_ID]
    for record in ours:
        header.vlrs.remove(record)
    return b"".join(record.record_data for record in ours).decode(errors="replace").splitlines()


def add_comments(header: laspy.LasHeader, lines: list[str]) -> None:
    """Store lines in records of pcctool's own."""
    text = "\n".join(lines).encode()
    for start in range(0, len(text), _NOTES_BYTES):
        header.vlrs.append(laspy.VLR(_NOTES_ID, 1, "comments and field types", text[start : start + _NOTES_BYTES]))


def from_template(template: bytes) -> laspy.LasHeader:
    """Return the header that `serialise` made a template of."""
    stream = io.BytesIO(template)
    with las_errors():
        check_records(stream)
        return laspy.LasHeader.read_from(stream, read_evlrs=True)


def serialise(
    header: laspy.LasHeader,
    dated_as: bytes | None,
    points: laspy.PackedPointRecord | None = None,
    compress: bool = False,
) -> memoryview:
    """Return a whole file. It has the creation date of the file `dated_as`, or none, so that runs give equal bytes."""
    if header.version.minor == 0:  # laspy reads 1.0 but writes from 1.1, whose layout is the same
        header.version = laspy.header.Version(1, 1)
    for records in (header.vlrs, header.evlrs or []):  # a COPC index describes byte ranges of the old file
        records[:] = [record for record in records if record.user_id != "copc"]
    for record in header.vlrs.get("ExtraBytesVlr"):
        for described in record.extra_bytes_structs:
            if described.data_type:  # laspy 2.7 would store the first point's value as both least and greatest
                described.options &= ~_RANGE_FLAGS
    stream = io.BytesIO()
    with laspy.LasWriter(stream, header, compress, closefd=False, encoding_errors="ignore") as writer:
        if points is not None:
            writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(VLRList(header.evlrs))
    data = stream.getbuffer()
    data[_DATE] = dated_as[_DATE] if dated_as else bytes(4)
    return data


def describe_header(las: LasHeader) -> dict[str, Any]:
    """Return the version, the point format, the lattice, and the name or EPSG code of the CRS if there is one."""
    header = from_template(las.template)
    facts: dict[str, Any] = {"version": str(header.version), "point_format": header.point_format.id}
    facts |= {"scale": las.scale, "offset": las.offset}
    for record in (*header.vlrs, *(header.evlrs or ())):
        codes = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
        if code := codes.get(_PROJECTED_CRS_KEY) or codes.get(_GEOGRAPHIC_CRS_KEY):
            facts.setdefault("crs", "user-defined" if code == _USER_DEFINED else f"EPSG:{code}")
        if isinstance(record, WktCoordinateSystemVlr) and '"' in record.string:
            facts["crs"] = record.string.split('"')[1]
    return facts

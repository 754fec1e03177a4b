"""A LAS file's header and records travel with its cloud as a template: the file without its points.

The header's counts and bounds, the ranges of extra dimensions and a COPC index are claims about those points. The
template holds their checksum, so that the claims are written again only with the very same points.
"""

import io
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from pcctool.cloud import LasHeader
from pcctool.formats.las import container
from pcctool.formats.las.parts import HEADER, LasFile, Record

_NOTES, _CHECKSUM = (b"pcctool", 1), (b"pcctool points", 1)
_NOTES_BYTES = 60_000  # a record holds at most 65,535
_GEO_KEYS, _WKT = (b"LASF_Projection", 34735), (b"LASF_Projection", 2112)
_GEOGRAPHIC_CRS_KEY, _PROJECTED_CRS_KEY, _USER_DEFINED = 2048, 3072, 32767  # GeoTIFF's
_CRS_IS_WKT = 0b10000  # in `global_encoding`; the standard demands it of point formats from 6


def to_template(file: LasFile) -> LasHeader:
    """Return all of a file but its points and pcctool's notes."""
    bare = replace(file.without(_NOTES[0]), points=file.points[:0]).with_record(_checksum(file))
    template = b"".join(container.serialise(bare, compress=False))
    return LasHeader(tuple(file.fields["scale"].tolist()), tuple(file.fields["offset"].tolist()), template)


def from_template(las: LasHeader) -> LasFile:
    """Undo `to_template`."""
    return container.read_without_points(io.BytesIO(las.template))


def without_large_records(las: LasHeader) -> LasHeader:
    """Return the template without waveforms, or whatever else is too large for a plain record."""
    file = from_template(las)
    file = replace(file, extended=tuple(record for record in file.extended if len(record.data) <= _NOTES_BYTES))
    return replace(las, template=b"".join(container.serialise(file, compress=False)))


def new_file(point_format: int) -> LasFile:
    """Return an empty LAS 1.4 file. It has no creation date, so that equal points give equal bytes."""
    header = np.zeros((), HEADER)
    header["major"], header["minor"] = 1, 4
    return LasFile(header.tobytes()).with_fields(
        signature=b"LASF",
        global_encoding=_CRS_IS_WKT,
        system=b"OTHER",
        software=b"pcctool",
        header_size=HEADER.itemsize,
        point_format=point_format,
    )


def has_its_points(file: LasFile) -> bool:
    """Tell whether a file made from a template holds the points that the template was made with."""
    record = file.find(_CHECKSUM)
    return record is not None and record.data == _checksum(file).data


def _checksum(file: LasFile) -> Record:
    lattice = file.fields["scale"].tobytes() + file.fields["offset"].tobytes() + file.fields["point_size"].tobytes()
    return Record.new(_CHECKSUM, b"", zlib.crc32(file.points.data, zlib.crc32(lattice)).to_bytes(4, "little"))


def comments_of(file: LasFile) -> list[str]:
    """Return the lines in pcctool's records."""
    text = b"".join(record.data for record in file.records if record.key[0] == _NOTES[0])
    return text.decode(errors="replace").splitlines()


def with_comments(file: LasFile, lines: list[str]) -> LasFile:
    """Return a file made from a template as it is to be written: with these lines in records, and no checksum."""
    file, text = file.without(_CHECKSUM[0]), "\n".join(lines).encode()
    pieces = (text[start : start + _NOTES_BYTES] for start in range(0, len(text), _NOTES_BYTES))
    return replace(file, records=(*file.records, *(Record.new(_NOTES, b"comments and field types", p) for p in pieces)))


def describe_header(las: LasHeader) -> dict[str, Any]:
    """Return the version, the point format, the lattice, and the name or EPSG code of the CRS if there is one."""
    file = from_template(las)
    facts: dict[str, Any] = {"version": f"{file.fields['major']}.{file.fields['minor']}"}
    facts |= {"point_format": file.point_format, "scale": las.scale, "offset": las.offset}
    if keys := file.find(_GEO_KEYS):
        rows = np.frombuffer(keys.data, "<u2", len(keys.data) // 8 * 4).reshape(-1, 4)[1:]
        codes = {key: value for key, _, _, value in rows.tolist()}
        if code := codes.get(_PROJECTED_CRS_KEY) or codes.get(_GEOGRAPHIC_CRS_KEY):
            facts["crs"] = "user-defined" if code == _USER_DEFINED else f"EPSG:{code}"
    if (wkt := file.find(_WKT)) and b'"' in wkt.data:
        facts["crs"] = wkt.data.split(b'"')[1].decode(errors="replace")
    return facts

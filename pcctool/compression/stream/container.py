"""The envelope of a stream: magic bytes, version, header and checksum. docs/stream-format.md gives the layout."""

from __future__ import annotations

import contextlib
import zlib
from dataclasses import dataclass
from typing import Any, BinaryIO

from pcctool.compression.stream.schema import Schema
from pcctool.compression.stream.wire import Reader, Writer, damaged, newer
from pcctool.errors import PcctoolError
from pcctool.formats import STREAM_MAGIC

VERSION = 2  # of new streams; version 1 has no flags and no checksum of the decoded cloud
EXACT, BOUNDED, QUALITY = range(3)
_COARSENED = 3  # stored in place of QUALITY by a header that has a coarsening
_MODE_BITS, _FAST, _LOSSY_FIELDS, _HAS_ARCHIVE = 3, 4, 8, 16  # the parts of the stored mode
# The identities of D-PCC weights that version 2 names by number, from 1. Entries are added and never changed.
_NUMBERED_WEIGHTS = (bytes.fromhex("d4a39dc8"), bytes.fromhex("d1dff8cb"))
ANCHOR_BITS = 6  # before coarsening, the field coder sees positions in 2^6ths of a D-PCC voxel
_MODE_NAMES = ("exact", "max-error", "quality")
_MOST_POINTS_PER_BYTE = 1 << 20  # no coder comes near, since every block and tile takes several bytes


@dataclass(frozen=True)
class Header:
    """What a stream says about itself."""

    mode: int
    points: int  # that it decodes to
    source_points: int
    schema: Schema
    max_error: float = 0.0  # BOUNDED only
    quality: int = 0  # QUALITY only
    weights: bytes = b""  # QUALITY only: which D-PCC weights it needs
    coarsening: int = 0  # QUALITY only: how many low bits of the points' positions the field coder does without
    lossy_fields: bool = False  # QUALITY only: whether the attribute coder has the fields
    fast: bool = False  # EXACT and BOUNDED only: whether the body uses the fast coders
    checksum: int | None = None  # of the decoded cloud; None in version 1
    archive: bytes = b""  # what `formats` needs besides the cloud to rebuild the source file


def is_stream(head: bytes) -> bool:
    """Return whether a file that starts with these bytes, four at least, is a stream."""
    return head[: len(STREAM_MAGIC)] == STREAM_MAGIC


def wrap(header: Header, body: bytes) -> bytes:
    """Return the whole stream, of the current version."""
    assert header.checksum is not None
    flags = _FAST * header.fast + _LOSSY_FIELDS * header.lossy_fields + _HAS_ARCHIVE * bool(header.archive)
    writer = Writer().uint((_COARSENED if header.coarsening else header.mode) + flags)
    writer.uint(header.points).sint(header.source_points - header.points)
    if header.mode == BOUNDED:
        writer.real(header.max_error)
    if header.mode == QUALITY and header.weights in _NUMBERED_WEIGHTS:
        writer.uint(header.quality).uint(_NUMBERED_WEIGHTS.index(header.weights) + 1)
    elif header.mode == QUALITY:
        writer.uint(header.quality).uint(0).blob(header.weights)
    if header.coarsening:
        writer.uint(header.coarsening)
    writer.blob(header.schema.to_bytes()).raw(header.checksum.to_bytes(4, "little"))
    if header.archive:
        writer.blob(header.archive)
    return seal(writer.raw(body).getvalue())


def seal(content: bytes, version: int = VERSION) -> bytes:
    """Put the magic bytes, version and length before the content, and the checksum of all those after it."""
    data = Writer().raw(STREAM_MAGIC).uint(version).blob(content).getvalue()
    return data + zlib.crc32(data).to_bytes(4, "little")


def unseal(data: bytes) -> tuple[bytes, int]:
    """Return the content and the version, refusing a foreign, newer, cut or altered file."""
    if not is_stream(data):
        kind = "it does not start with a stream's magic bytes" if data else "it is empty"
        raise PcctoolError(f"not a pcctool stream: {kind}; give a file that `pcctool encode` wrote")
    intact = zlib.crc32(memoryview(data)[:-4]).to_bytes(4, "little") == data[-4:]
    if len(data) < 12:
        raise damaged(f"it is cut short after {len(data)} bytes")
    reader = Reader(data)
    reader.raw(len(STREAM_MAGIC))
    if not 1 <= (version := reader.uint()) <= VERSION:
        raise newer(f"format version {version}" + ("" if intact else " (or is damaged)"))
    size = reader.uint()
    if (expected := reader.position + size + 4) > len(data):
        raise damaged(f"it is cut short, with {len(data):,} of {expected:,} bytes")
    if expected < len(data):
        raise damaged(f"it has {len(data) - expected:,} bytes after its end")
    if not intact:
        raise damaged("its checksum does not match")
    return reader.raw(size), version


def unwrap(data: bytes) -> tuple[Header, Reader]:
    """Return the header of a stream and a reader of its body."""
    content, version = unseal(data)
    header = _read_header(reader := Reader(content), version)
    if header.points > _MOST_POINTS_PER_BYTE * len(data) or header.source_points < 0:
        raise damaged(f"{len(data):,} bytes cannot hold the {header.points:,} points that it claims")
    return header, reader


def source_format(file: BinaryIO) -> str | None:
    """Return the format that was encoded, reading little more than the header; None if that cannot be read."""
    data = b""
    while (more := file.read(4 * len(data) + 4096)) and is_stream(data := data + more):
        reader = Reader(data[len(STREAM_MAGIC) :])
        with contextlib.suppress(PcctoolError):
            version, _length = reader.uint(VERSION), reader.uint()
            return _read_header(reader, version).schema.meta.format
    return None


def _read_header(reader: Reader, version: int) -> Header:
    stored = reader.uint()
    mode, flags = min(stored & _MODE_BITS, QUALITY), stored & ~_MODE_BITS
    known_flags = 0 if version == 1 else _HAS_ARCHIVE | (_LOSSY_FIELDS if mode == QUALITY else _FAST)
    if flags & ~known_flags:
        raise newer(f"mode {stored}")
    points = reader.uint()
    return Header(  # read in the order of these arguments
        mode,
        points,
        source_points=points + reader.sint(),
        max_error=reader.real() if mode == BOUNDED else 0.0,
        quality=reader.uint() if mode == QUALITY else 0,
        weights=_read_weights(reader, version) if mode == QUALITY else b"",
        coarsening=reader.uint(ANCHOR_BITS) if stored & _MODE_BITS == _COARSENED else 0,
        schema=Schema.from_bytes(reader.blob()),
        checksum=int.from_bytes(reader.raw(4), "little") if version > 1 else None,
        archive=reader.blob() if flags & _HAS_ARCHIVE else b"",
        lossy_fields=bool(flags & _LOSSY_FIELDS),
        fast=bool(flags & _FAST),
    )


def _read_weights(reader: Reader, version: int) -> bytes:
    if (number := reader.uint() if version > 1 else 0) > len(_NUMBERED_WEIGHTS):
        raise newer(f"D-PCC weights {number}")
    return _NUMBERED_WEIGHTS[number - 1] if number else reader.blob()


def stored_archive(data: bytes) -> bytes:
    """Return what a stream holds for rebuilding its source file, which is empty if it holds nothing."""
    return unwrap(data)[0].archive


def describe(data: bytes) -> dict[str, Any]:
    """Check a stream and return what its header says, as plain values. The rate is per point of the source."""
    header = unwrap(data)[0]
    fields = header.schema.fields
    return {
        "version": 1 if header.checksum is None else VERSION,
        "mode": _MODE_NAMES[header.mode],
        "max_error": header.max_error if header.mode == BOUNDED else None,
        "quality": header.quality or None,
        "fast": header.fast,
        "lossy_fields": header.lossy_fields,
        "weights": header.weights.hex() or None,
        "points": header.points,
        "source_points": header.source_points,
        "source_format": header.schema.meta.format,
        "bytes": len(data),
        "bits_per_point": round(8 * len(data) / header.source_points, 4) if header.source_points else None,
        "fields": {f.name: f.dtype.name + ("" if f.width is None else f"[{f.width}]") for f in fields},
    }

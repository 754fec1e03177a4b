"""The parts of a LAS file, each as the bytes that it had: laspy rewrites the records that it knows."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

HEADER = np.dtype(  # of LAS 1.4; those of earlier versions are its start
    [
        ("signature", "S4"),
        ("source_id", "<u2"),
        ("global_encoding", "<u2"),
        ("project_id", "V16"),
        ("major", "u1"),
        ("minor", "u1"),
        ("system", "S32"),
        ("software", "S32"),
        ("date", "<u2", 2),
        ("header_size", "<u2"),
        ("points_start", "<u4"),
        ("record_count", "<u4"),
        ("point_format", "u1"),
        ("point_size", "<u2"),
        ("legacy_count", "<u4"),
        ("legacy_counts_by_return", "<u4", 5),
        ("scale", "<f8", 3),
        ("offset", "<f8", 3),
        ("bounds", "<f8", (3, 2)),  # the greatest, then the least
        ("waveform_start", "<u8"),
        ("extended_start", "<u8"),
        ("extended_count", "<u4"),
        ("count", "<u8"),
        ("counts_by_return", "<u8", 15),
    ]
)
SHORTEST_HEADER = 227
COMPRESSED = 0x80  # in `point_format`
RECORD_HEAD, EXTENDED_HEAD = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
WAVEFORMS_ID = 65535

_HEADER_SIZES = {3: 235, 4: HEADER.itemsize}  # by minor version


@dataclass(frozen=True)
class Record:
    """A variable length record, or an extended one."""

    head: bytes
    data: bytes

    @classmethod
    def new(cls, key: tuple[bytes, int], description: bytes, data: bytes) -> Record:
        """Make a record with this user id and record id."""
        return cls(RECORD_HEAD.pack(*key, len(data), description), data)

    @property
    def key(self) -> tuple[bytes, int]:
        """The user id and the record id."""
        return self.head[2:18].partition(b"\0")[0], int.from_bytes(self.head[18:20], "little")

    @property
    def size(self) -> int:
        return len(self.head) + len(self.data)

    def holding(self, data: bytes) -> Record:
        """Return the record with other data."""
        width = 2 if len(self.head) == RECORD_HEAD.size else 8
        return Record(self.head[:20] + len(data).to_bytes(width, "little") + self.head[20 + width :], data)


@dataclass(frozen=True)
class LasFile:
    """A file with its points uncompressed. The offsets in its header mean nothing until it is written."""

    header: bytes
    records: tuple[Record, ...] = ()
    gap: bytes = b""  # between the records and the points
    points: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))  # their bytes
    extended: tuple[Record, ...] = ()

    @cached_property
    def _known_size(self) -> int:
        """How much of the header its version defines."""
        size = _HEADER_SIZES.get(min(self.header[25], 4), SHORTEST_HEADER)
        return size if size <= len(self.header) else SHORTEST_HEADER

    @cached_property
    def fields(self) -> Any:
        """The header by name. Fields of later versions are zero."""
        return np.frombuffer(self.header[: self._known_size].ljust(HEADER.itemsize, b"\0"), HEADER)[0]

    @property
    def count(self) -> int:
        """The number of points that the header states."""
        return int(self.fields["count"] or self.fields["legacy_count"])

    @property
    def point_format(self) -> int:
        return int(self.fields["point_format"]) & ~COMPRESSED

    def with_fields(self, **values: Any) -> LasFile:
        """Return the file with these header fields set, as far as its version has them."""
        header = np.frombuffer(bytearray(self.fields.tobytes()), HEADER)
        for name, value in values.items():
            header[name] = value
        return replace(self, header=header.tobytes()[: self._known_size] + self.header[self._known_size :])

    def find(self, key: tuple[bytes, int]) -> Record | None:
        """Return the first record, plain or extended, with this user id and record id."""
        return next((record for record in (*self.records, *self.extended) if record.key == key), None)

    def with_record(self, new: Record) -> LasFile:
        """Return the file with this record in place of the first of its kind, or else after the plain records."""
        if (old := self.find(new.key)) is None:
            return replace(self, records=(*self.records, new))
        records, extended = (
            tuple(old.holding(new.data) if record is old else record for record in group)
            for group in (self.records, self.extended)
        )
        return replace(self, records=records, extended=extended)

    def without(self, user_id: bytes) -> LasFile:
        """Return the file without one user's records."""
        records, extended = (
            tuple(record for record in group if record.key[0] != user_id) for group in (self.records, self.extended)
        )
        return replace(self, records=records, extended=extended)

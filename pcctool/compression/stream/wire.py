"""The primitives of a stream: variable-length integers, doubles and byte strings, read with every bound checked."""

from __future__ import annotations

import struct

from pcctool.errors import PcctoolError


def damaged(cause: str) -> PcctoolError:
    """Return the error for a stream that no encoder could have written."""
    return PcctoolError(f"the stream is damaged: {cause}; restore it from a copy or encode the scan again")


def newer(what: str) -> PcctoolError:
    """Return the error for a stream that uses something this release does not know."""
    return PcctoolError(f"the stream uses {what}, which this release does not know; upgrade pcctool to decode it")


class Writer:
    """Collects values into bytes. Every method returns the writer, so that calls can be chained."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def raw(self, data: bytes) -> Writer:
        """Append bytes whose length the reader knows."""
        self._parts.append(data)
        return self

    def uint(self, value: int) -> Writer:
        """Append a non-negative integer as LEB128: seven bits a byte, lowest first."""
        value, digits = int(value), bytearray()
        while value > 127:
            digits.append(value & 127 | 128)
            value >>= 7
        return self.raw(bytes([*digits, value]))

    def sint(self, value: int) -> Writer:
        """Append an integer, mapping 0, -1, 1, -2, ... to 0, 1, 2, 3, ..."""
        return self.uint(2 * int(value) if value >= 0 else -2 * int(value) - 1)

    def real(self, value: float) -> Writer:
        """Append a little-endian double."""
        return self.raw(struct.pack("<d", value))

    def blob(self, data: bytes) -> Writer:
        """Append bytes after their length."""
        return self.uint(len(data)).raw(data)

    def getvalue(self) -> bytes:
        """Return all that was appended."""
        return b"".join(self._parts)


class Reader:
    """Reads what a Writer wrote, and raises PcctoolError rather than pass the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def remaining(self) -> int:
        """The number of bytes not yet read."""
        return len(self._data) - self.position

    def raw(self, size: int) -> bytes:
        """Read `size` bytes."""
        if size > self.remaining:
            raise damaged("a section is longer than the space it has")
        self.position += size
        return self._data[self.position - size : self.position]

    def uint(self, limit: int = 2**63 - 1) -> int:
        """Read a non-negative integer of at most `limit`."""
        value = 0
        for shift in range(0, 70, 7):
            digit = self.raw(1)[0]
            value |= (digit & 127) << shift
            if value > limit:
                break
            if digit < 128:
                return value
        raise damaged(f"a number exceeds its limit of {limit:,}")

    def sint(self) -> int:
        """Read an integer that fits 64 bits."""
        value = self.uint(2**64 - 1)
        return -(value + 1 >> 1) if value & 1 else value >> 1

    def real(self) -> float:
        """Read a double."""
        return float(struct.unpack("<d", self.raw(8))[0])

    def blob(self) -> bytes:
        """Read bytes that follow their length."""
        return self.raw(self.uint())

    def rest(self) -> bytes:
        """Read all that is left."""
        return self.raw(self.remaining)

    def finish(self) -> None:
        """Check that nothing is left."""
        if self.remaining:
            raise damaged("a section has bytes that belong to nothing")

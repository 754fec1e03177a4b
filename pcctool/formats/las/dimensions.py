"""What a point record holds: the standard dimensions of its format, then those that Extra Bytes describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import laspy
import numpy as np

from pcctool.cloud import AXES
from pcctool.errors import PcctoolError
from pcctool.formats.las.parts import LasFile, Record

RAW_AXES = ("X", "Y", "Z")
EXTRA_BYTES = (b"LASF_Spec", 4)
DEFAULTS = {"return_number": 1, "number_of_returns": 1}  # of a dimension with no field; 0 for the others
MAX_EXTRA = 341  # as many descriptions as fit one record

_DESCRIPTION = np.dtype(
    [
        ("reserved", "V2"),
        ("type", "u1"),  # 0: `options` bytes of no stated type; 11 to 30: pairs and triples
        ("options", "u1"),
        ("name", "S32"),
        ("no_data_and_range", "V76"),
        ("scale", "<f8", 3),
        ("offset", "<f8", 3),
        ("text", "V32"),
    ]
)
_TYPES = [np.dtype(f"<{code}") for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")]
_HAS_RANGE, _HAS_SCALE, _HAS_OFFSET = 0b110, 0b1000, 0b10000
_LAST_FORMAT = 10


class Bits(NamedTuple):
    """The place of a dimension that is part of a byte."""

    byte: str
    mask: int
    shift: int


@dataclass(frozen=True)
class Extra:
    """An extra dimension."""

    name: str  # of its field
    description: bytes

    @classmethod
    def new(cls, name: str, dtype: np.dtype, untyped_bytes: int = 0) -> Extra:
        """Describe one value of this type or, instead, so many bytes."""
        description = np.zeros((), _DESCRIPTION)
        description["type"] = 0 if untyped_bytes else _TYPES.index(dtype) + 1
        description["options"], description["name"] = untyped_bytes, name.encode()
        return cls(name, description.tobytes())

    @property
    def _fields(self) -> np.void:
        return np.frombuffer(self.description, _DESCRIPTION)[0]

    @property
    def dtype(self) -> np.dtype:
        more, kind = divmod(int(self._fields["type"]) - 1, len(_TYPES))
        base, count = (_TYPES[kind], more + 1) if self._fields["type"] else (_TYPES[0], int(self._fields["options"]))
        return base if count == 1 else np.dtype((base, count))

    @property
    def scaling(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and offset of each component, if it has either."""
        options, count = self._fields["options"], max(self.dtype.shape, default=1)
        if not self._fields["type"] or not options & (_HAS_SCALE | _HAS_OFFSET):
            return None
        scale = self._fields["scale"][:count] if options & _HAS_SCALE else np.ones(count)
        return scale, self._fields["offset"][:count] if options & _HAS_OFFSET else np.zeros(count)

    def scaled(self, raw: np.ndarray) -> np.ndarray:
        """Return the values that stored ones stand for."""
        with np.errstate(all="ignore"):
            return raw if self.scaling is None else raw * self.scaling[0] + self.scaling[1]

    def stored(self, field: np.ndarray) -> np.ndarray | None:
        """Undo `scaled`; None if the dimension cannot hold these values."""
        if field.shape[1:] != self.dtype.shape:
            return None
        with np.errstate(all="ignore"):
            raw = field if self.scaling is None else (field - self.scaling[1]) / self.scaling[0]
            raw = (raw if self.scaling is None or self.dtype.base.kind == "f" else np.rint(raw)).astype(self.dtype.base)
        back = self.scaled(raw)
        return raw if back.dtype == field.dtype and np.array_equal(back, field, equal_nan=True) else None

    def without_range(self) -> Extra:
        """Return the dimension with no claim about its least and greatest values."""
        description = np.frombuffer(bytearray(self.description), _DESCRIPTION)
        if self._fields["type"]:
            description["options"] &= ~np.uint8(_HAS_RANGE)
        return Extra(self.name, description.tobytes())


@dataclass(frozen=True)
class Dimensions:
    """The layout of a point record."""

    point_format: int
    extra: tuple[Extra, ...] = ()

    @classmethod
    def of(cls, file: LasFile) -> Dimensions:
        """Return a file's dimensions. Bytes that nothing describes are named ExtraBytes."""
        if file.point_format > _LAST_FORMAT or file.fields["point_size"] < cls(file.point_format).dtype.itemsize:
            raise PcctoolError(
                f"LAS has no point format {file.point_format} of {file.fields['point_size']} bytes; export it again"
            )
        standard, record, size = cls(file.point_format), file.find(EXTRA_BYTES), _DESCRIPTION.itemsize
        room, data = int(file.fields["point_size"]) - standard.dtype.itemsize, record.data if record else b""
        described = []
        for start in range(0, len(data) - size + 1, size):
            extra = Extra("", data[start : start + size])
            if extra._fields["type"] > 3 * len(_TYPES) or not 0 < extra.dtype.itemsize <= room:
                break
            described.append(extra)
            room -= extra.dtype.itemsize
        described += [Extra.new("ExtraBytes", _TYPES[0], min(left, 255)) for left in range(room, 0, -255)]
        taken, named = standard.taken_names, []
        for extra in described:
            name = extra._fields["name"].partition(b"\0")[0].decode(errors="replace")
            while not name or name in taken:
                name = f"extra_{name}"
            taken.add(name)
            named.append(Extra(name, extra.description))
        return cls(file.point_format, tuple(named))

    @property
    def standard(self) -> list[str]:
        """The names of the standard dimensions after the coordinates."""
        return list(laspy.PointFormat(self.point_format).dimension_names)[len(AXES) :]

    @property
    def bits(self) -> dict[str, Bits]:
        """The standard dimensions that are part of a byte."""
        return {
            part.name: Bits(byte, part.mask, (part.mask & -part.mask).bit_length() - 1)
            for byte, parts in laspy.point.dims.COMPOSED_FIELDS[self.point_format].items()
            for part in parts
        }

    @property
    def dtype(self) -> np.dtype:
        standard = laspy.PointFormat(self.point_format).dtype()
        return np.dtype([*standard.descr, *((extra.name, extra.dtype) for extra in self.extra)])

    @property
    def taken_names(self) -> set[str]:
        """The names that a further dimension cannot have."""
        return {*AXES, *self.standard, *(self.dtype.names or ())}

    @property
    def record(self) -> Record:
        """The Extra Bytes record that describes these dimensions."""
        return Record.new(EXTRA_BYTES, b"Extra Bytes Record", b"".join(extra.description for extra in self.extra))

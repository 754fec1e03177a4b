"""The header of a PLY file."""

from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from pcctool.errors import PcctoolError
from pcctool.formats.columns import PADDING, header_lines

ENCODINGS = {"ascii": "ascii", "binary_little_endian": "binary", "binary_big_endian": "big-endian"}
BYTE_ORDERS = {"binary": "<", "big-endian": ">"}
_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES = {name: np.dtype(code) for name, code in (_OLD_TYPES | {"double": "f8"}).items()}
_TYPES |= {dtype.name: dtype for dtype in _TYPES.values()}
_RARE_TYPES = {
    name: np.dtype(name) for name in ("int64", "uint64")
}  # beyond the standard, but some programs write them


class Property(NamedTuple):
    """A value per row or, with a `length_type`, a list per row."""

    name: str
    type: np.dtype
    length_type: np.dtype | None = None


@dataclass
class Element:
    """A table: vertices, faces, ..."""

    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(each.length_type is not None for each in self.properties)

    def record(self, order: str) -> np.dtype:
        """Return the type of a row in a binary file, for an element with no lists."""
        return np.dtype([(each.name, each.type.newbyteorder(order)) for each in self.properties])  # type: ignore[arg-type]


@dataclass
class Header:
    """All that precedes the data."""

    encoding: str = ""
    elements: list[Element] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    obj_info: list[str] = field(default_factory=list)
    lines: int = 0
    standard: bool = True  # ASCII, and in the order and words of the specification


def read_header(stream: BinaryIO) -> Header:
    """Parse the header, leaving the stream at the first byte of data."""
    header = Header()
    for line in header_lines(stream):
        header.lines += 1
        keyword, *words = line.split() or [""]
        header.standard &= line.isascii() and line.isprintable() and (header.lines > 1 or stream.tell() == 4)
        header.standard &= keyword.islower()
        try:
            if keyword.lower() == "end_header":
                break
            _take_line(header, keyword.lower(), words, line.lstrip()[len(keyword) + 1 :])
        except (LookupError, ValueError):
            raise PcctoolError(
                f'header line {header.lines}, "{line[:60]}", is not valid PLY; correct it, or export the file again'
            ) from None
    if not header.encoding:
        raise PcctoolError("the header has no format line; export the file again")
    for element in header.elements:
        _name_padding(element)
    for names in ([e.name for e in header.elements], *([p.name for p in e.properties] for e in header.elements)):
        if len(set(names)) < len(names):
            raise PcctoolError(f"the header declares {max(names, key=names.count)} twice; rename one")
    return header


def _name_padding(element: Element) -> None:
    """Give each of the vertices' properties named _, as PCL pads with, a name of its own. A lone value is a field."""
    places = [at for at, each in enumerate(element.properties) if each.name == "_"]
    for at in places if element.name.lower() == "vertex" else ():
        if len(places) > 1 or element.properties[at].length_type is not None:
            element.properties[at] = element.properties[at]._replace(name=f"{PADDING}{at}")


def _take_line(header: Header, keyword: str, words: list[str], rest: str) -> None:
    types = _TYPES | _RARE_TYPES
    match keyword, words:
        case (("ply" | ""), []):
            header.standard &= header.lines == 1
        case "format", [name, version]:
            header.encoding = ENCODINGS[name.lower()]
            header.standard &= version == "1.0" and name in ENCODINGS and not header.elements
        case "comment", _:
            header.comments.append(rest)
        case "obj_info", _:
            header.obj_info.append(rest)
            header.standard &= not header.elements
        case "element", [name, count] if count.isdecimal():
            header.elements.append(Element(name, int(count)))
        case "property", ["list", length_type, type, name] if types[length_type].kind != "f":
            header.elements[-1].properties.append(Property(name, types[type], types[length_type]))
        case "property", [type, *name_words] if name_words:
            header.elements[-1].properties.append(Property(" ".join(name_words), types[type.lower()]))
            header.standard &= type in _TYPES and len(name_words) == 1
        case _:
            raise ValueError(keyword)

"""How a text table is laid out: its separator, its decimal mark, where the numbers start and what the columns are."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from pcctool.cloud import AXES, COLOUR, MAX_COLUMNS, NORMAL_NAMES, default_names
from pcctool.errors import PcctoolError
from pcctool.formats.columns import axis_names
from pcctool.formats.rows import is_number

FORMULA_STARTS = ("=", "+", "-", "@", "'")  # a spreadsheet keeps such a name as text only after an apostrophe

_HEAD_BYTES = 16 << 20
_TITLE_LINES = 100
_FILLER = ' \t,;|"'
_ERROR_CELL = r"#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)"  # a spreadsheet's failed formula, which is no comment
_COMMENT_MARK = re.compile(rf'\s*"?(?!{_ERROR_CELL})(?:#|//) ?')
_COMMENTS = re.compile(rb'(?m)^[ \t"]*(?:#|//).*| #.*')
_EUROPEAN_WORD = re.compile(r"[-+]?\d*,?\d+([eE][-+]?\d+)?|-?\w+")
_THOUSANDS = re.compile(rb"(?<![\d,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_MISSING = re.compile(rb"(?<!\S)(?:NA|N/A|n/a)(?!\S)")  # as R and people write it
_UNIT = re.compile(r"(?i)\b([xyz]|easting|northing|elevation|height)(?:_m\b| *[(\[]\w+[)\]])")
_SPELLINGS = (
    (AXES, AXES),
    (("easting", "northing", "elevation"), AXES),
    (("easting", "northing", "height"), AXES),
    (("points:0", "points:1", "points:2"), AXES),  # ParaView
    (("pos_x", "pos_y", "pos_z"), AXES),
    (("x_coord", "y_coord", "z_coord"), AXES),
    (COLOUR, COLOUR),
    (("r", "g", "b"), COLOUR),
    (NORMAL_NAMES[0], NORMAL_NAMES[0]),
    (("intensity",), ("intensity",)),
)


@dataclass(frozen=True)
class Dialect:
    """How values are set apart. A comma that does not do that is a decimal mark."""

    separator: str

    @classmethod
    def of(cls, line: str) -> "Dialect":
        """Return the dialect that one line is in."""
        bare = re.sub(r'"[^"]*"', "0", line.strip()).partition(" #")[0]
        if marks := [mark for mark in ";|" if bare.count(mark) >= 2]:
            return cls(marks[0])
        words = bare.split()
        if "," in bare and not (len(words) > 2 and all(map(_EUROPEAN_WORD.fullmatch, words))):
            return cls(",")
        return cls("\t" if "\t" in bare else " ")

    def cells(self, line: str) -> list[str]:
        """Split a line, taking off quotes."""
        line = line.strip() if self.separator.isspace() else line
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise PcctoolError(f"it is not a table of text ({error}); export it again") from error
        return [cell.strip() for cell in cells]

    def clean(self, text: bytes) -> bytes:
        """Turn whole lines into numbers set apart by spaces. Comments become blank lines, and empty cells NaN."""
        if b"#" in text or b"/" in text:
            text = _COMMENTS.sub(b"", re.sub(_ERROR_CELL.encode(), b"nan", text))
        mark = self.separator.encode()
        if not mark.isspace():
            flat = text.replace(b"\n", mark)
            if b'"' in text or mark * 2 in flat or flat.startswith(mark):
                text = b"\n".join(map(self._clean_cells, text.split(b"\n")))
            else:
                text = text.replace(mark, b" ")
        if b"A" in text or b"/" in text:
            text = _MISSING.sub(b"nan", text)
        if b"," in text:
            if b"." in text or (mark == b"," and b"," not in _THOUSANDS.sub(b"", text)):
                example = re.search(rb"\S{0,20},\S{0,20}", text)[0].decode(errors="replace")  # type: ignore[index]
                raise PcctoolError(
                    f'the comma in "{example}" may or may not be a decimal mark; '
                    "save the numbers with decimal points and no thousands separators"
                )
            text = text.replace(b",", b".")
        return text.replace(b'"', b"")

    def _clean_cells(self, line: bytes) -> bytes:
        cells = self.cells(line.decode("latin-1"))
        return " ".join(cell.replace(" ", "_") or "nan" for cell in cells).encode("latin-1") if any(cells) else b""


@dataclass(frozen=True)
class Layout:
    """What the start of a file says."""

    dialect: Dialect
    names: list[str]  # one per column, "" where it has none
    counted: bool  # whether a line with the number of points precedes each scan, as in PTS
    comments: list[str]
    lines: int  # before the first count or row


class _Line(NamedTuple):
    number: int
    offset: int
    text: str  # without a comment's mark
    is_comment: bool

    @property
    def cells(self) -> list[str]:
        return Dialect.of(self.text).cells(self.text)

    @property
    def numbers(self) -> list[bool]:
        """For each value, whether it is a number."""
        words = re.findall(rb'[^\s,;|"]+', self.text.partition(" #")[0].encode(errors="surrogateescape"))
        return [] if self.is_comment else [is_number(word) for word in words]


def read_layout(stream: BinaryIO) -> Layout:
    """Work out the layout, leaving the stream at the first count or row."""
    lines = _opening_lines(stream)
    header = next((line for line in reversed(lines) if _is_header(line, lines[-1])), None)
    # After a header row, a line with any number is data; with no header, a title may hold some numbers too.
    data = [
        line
        for line in lines
        if (line.number > header.number and any(line.numbers) if header else 2 * sum(line.numbers) > len(line.numbers))
    ]
    counted = len(data) > 1 and data[0].text.strip(_FILLER).isdecimal()
    if not data:
        raise PcctoolError("it has no rows of numbers, and so no points; each row needs at least x, y and z")
    first = data[counted]
    dialect = Dialect.of(first.text)
    words = dialect.clean(first.text.encode(errors="surrogateescape") + b"\n").split()
    width = len(words)
    if not 3 <= width <= MAX_COLUMNS:
        raise PcctoolError(f"line {first.number} has {width:,} values; each row needs the x, y and z of one point")
    before = [line for line in lines if line.number < data[0].number and line is not header]
    names = _names(header) if header else _closing_names(stream, width)
    if header is None and before and not before[-1].is_comment and len(before[-1].cells) == width:
        raise PcctoolError(
            f'line {before[-1].number}, "{before[-1].text[:60]}", names no x, y and z columns; '
            "rename them or, if the line is a title, start it with #"
        )
    names = _fit_names(names, first, words)
    stream.seek(data[0].offset)
    return Layout(dialect, names, counted, [line.text for line in before], data[0].number - 1)


def _fit_names(names: list[str], first: _Line, words: list[bytes]) -> list[str]:
    """Return one name for each value of the first row, or say why the header does not suit it."""
    width = len(words)
    names += [""] * (len(names) == width - 1 and not first.cells[-1])  # only the rows end in a separator
    if len(names) > width and not any(names[width:]):
        names = names[:width]
    if len(names) != width:
        raise PcctoolError(f"line {first.number} has {width} values, but the header names {len(names)}; correct one")
    for name, word in zip(names, words, strict=True):
        if name and name not in AXES and not is_number(word):
            raise PcctoolError(
                f'line {first.number} has "{word[:40].decode(errors="replace")}" for {name}, but fields hold only '
                "numbers; delete that column, or replace its words by numbers"
            )
    return names


def _closing_names(stream: BinaryIO, width: int) -> list[str]:
    """Return the names in a comment that ends the last row, or a blank for each column."""
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - (1 << 17)))
    last = stream.read().rstrip().rpartition(b"\n")[2].decode(errors="replace")
    names = last.partition(" # ")[2].split()
    return axis_names(names) if len(names) == width and tuple(names[:3]) == AXES else [""] * width


def _opening_lines(stream: BinaryIO) -> list[_Line]:
    """Return the lines that are not blank, up to the first that is all numbers."""
    lines, titles = [], 0
    for line in _lines(stream):
        lines.append(line)
        titles += not line.is_comment
        if titles > _TITLE_LINES or (len(line.numbers) >= 3 and all(line.numbers)):
            break
    return lines


def _lines(stream: BinaryIO) -> Iterator[_Line]:
    number, offset = 0, stream.seek(3 if stream.read(3) == codecs.BOM_UTF8 else 0)
    while offset < _HEAD_BYTES and (chunk := stream.readline(1 << 20)):
        if b"\0" in chunk:
            raise PcctoolError(
                "it holds binary data or UTF-16, not UTF-8 text; correct its suffix, or save it as UTF-8"
            )
        for raw in chunk.splitlines(keepends=True):
            number += 1
            text = raw.decode(errors="surrogateescape").rstrip("\r\n")
            mark = _COMMENT_MARK.match(text)
            if text.strip(_FILLER):
                yield _Line(
                    number, offset, text[mark.end() :] if mark else re.sub(_ERROR_CELL, "nan", text), bool(mark)
                )
            offset += len(raw)


def _is_header(line: _Line, row: _Line) -> bool:
    """Tell whether a line names the columns. A comment must also have a name for each, or it is only a remark."""
    names = [] if line.numbers and all(line.numbers) else _names(line)
    if not set(AXES) <= set(names) or (line.is_comment and len(names) != len(row.cells)):
        return False
    return bool(axis_names([name for name in names if name]))


def _names(line: _Line) -> list[str]:
    cells = line._replace(text=_UNIT.sub(r"\1", line.text)).cells
    names = [cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell for cell in cells]
    for spelling, usual in _SPELLINGS:
        lowered = [name.lower() for name in names]
        if set(spelling) <= set(lowered) and (spelling == usual or not set(usual) & set(names)):
            for part, name in zip(spelling, usual, strict=True):
                if name not in names:
                    names[lowered.index(part)] = name
    return names


def guess_names(values: list[np.ndarray], is_pts: bool) -> list[str]:
    """Name PTS intensity, and triples after the coordinates that are plainly normals or colour."""
    names = default_names(len(values))
    if is_pts and len(values) in (4, 7):
        names[3] = "intensity"
    for start in {6: [3], 9: [3, 6], 7: [4] * is_pts}.get(len(values), []):
        triple = np.stack(values[start : start + 3])
        if triple.dtype.kind == "f":
            guess = NORMAL_NAMES[0] if _are_unit(triple) else ()
        else:
            guess = COLOUR if triple.min() >= 0 and triple.max() <= 255 else ()
        if guess and guess[0] not in names:
            names[start : start + 3] = guess
    return names


def _are_unit(vectors: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool((np.abs((vectors**2).sum(axis=0) - 1) < 0.01).mean() > 0.9)

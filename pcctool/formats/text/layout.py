"""How a table is laid out: its separator, where its rows start, and what its columns are."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, MAX_COLUMNS, NORMAL_NAMES, default_names
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import ColumnNames
from pcctool.formats.columns import axis_names, uncertain
from pcctool.formats.text.cells import (
    POINT_COMMENTED_OUT,
    Dialect,
    Rows,
    comment_in,
    is_row_with_hash,
    is_value,
    without_apostrophe,
)

_HEAD_BYTES = 16 << 20
_TITLE_LINES, _SAMPLE_ROWS = 100, 20
_FILLER = ' \t,;|"'
_UNIT = re.compile(r"(?i)\b([xyz]|easting|northing|elevation|height)(?:_m\b| *[(\[]\w+[)\]])")
_TWO_AXES = re.compile(r"(?i)(?=.*\b(?:north|lat))(?=.*\b(?:east|lon))")
_SPLIT_NUMBER = re.compile(r"(?:\S+ ){0,2}[-+]?[1-9]\d{0,2} \d{3}[.,]\d")  # in the first three cells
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
class Layout:
    """What the start of a file says."""

    rows: Rows
    names: list[str]  # one per column, "" where it has none
    counted: bool  # whether a line with the number of points precedes each scan, as in PTS
    comments: list[str]
    lines: int  # before the first count or row
    offset: int  # of that


@dataclass(frozen=True)
class _Line:
    number: int
    offset: int
    raw: str

    @cached_property
    def is_comment(self) -> bool:
        if not self.starts_with_hash:
            return False
        cells = Dialect.of(self.raw).cells(self.raw)
        return not is_row_with_hash(cells) or bool(POINT_COMMENTED_OUT.fullmatch(cells[0]))

    @property
    def starts_with_hash(self) -> bool:
        return comment_in(self.raw) is not None

    @cached_property
    def text(self) -> str:
        """The line without a comment's mark."""
        return comment_in(self.raw) or "" if self.is_comment else self.raw

    @cached_property
    def cells(self) -> list[str]:
        return Dialect.of(self.text).cells(self.text)

    @cached_property
    def values(self) -> list[bool]:
        """For each cell that is not empty, whether it holds a value."""
        return [] if self.is_comment else [is_value(cell) for cell in self.cells if cell]

    @property
    def is_row(self) -> bool:
        """Whether it is a row even with no header above it, though a title may hold some numbers too."""
        return sum(self.values) >= 3 or 2 * sum(self.values) > len(self.values)


def read_layout(stream: BinaryIO, given: ColumnNames) -> Layout:
    """Work out the layout. Names that are given take the place of any header's."""
    lines = _opening_lines(stream)
    header = _find_header(lines)
    data = _find_rows(lines, header)
    counted = len(data) > 1 and data[0].text.strip(_FILLER).isdecimal()
    first, dialect = data[counted], Dialect.of(data[counted].text)
    sample = [dialect.cells(line.text) for line in data[counted:] if len(line.values) > 1 or line is first]
    if not 3 <= len(sample[0]) <= MAX_COLUMNS:
        raise PcctoolError(
            f"line {first.number} has {len(sample[0]):,} values; each row needs the x, y and z of one point"
        )
    before = [line for line in lines if line.number < data[0].number and line is not header]
    names = list(given or (_names(header) if header else _closing_names(stream, len(sample[0]))))
    last = len(names) - 1
    ends_in_words = last >= 3 and any(len(cells) > last and not is_value(cells[last] or "0") for cells in sample)
    if not names:
        _check_unnamed(before, sample, dialect)
        names = [""] * len(sample[0])
    elif not (ends_in_words and dialect.separator == " "):
        names = _fit_names(names, first.number, sample[0], "--columns" if given else "the header")
    rows = Rows(dialect, len(names), names[0] in AXES or not any(names), ends_in_words)
    return Layout(
        rows, names, counted, [comment_in(line.raw) or line.text for line in before], data[0].number - 1, data[0].offset
    )


def _find_header(lines: list[_Line]) -> _Line | None:
    """Return the last line that names the columns before the rows start; a header may be repeated further down."""
    row = next((line for line in lines if sum(line.values) >= 3 and all(line.values)), lines[-1] if lines else None)
    header, widths = None, set()
    for line in lines:
        if row is None or line.number > row.number or (line.is_row and all(line.values)):
            break
        if len(line.cells) not in widths and _is_header(line, row):
            header = line
        elif line.is_row:
            widths.add(len(line.cells))
    return header


def _find_rows(lines: list[_Line], header: _Line | None) -> list[_Line]:
    """Return the lines that are rows or counts. One with gaps, or a # at its start, must be as wide as the others."""
    lines = lines[lines.index(header) + 1 :] if header else lines
    sure = [line for line in lines if (any(line.values) if header else line.is_row)]
    if not (model := next((line for line in sure if not line.starts_with_hash), sure[0] if sure else None)):
        raise PcctoolError("it has no rows of numbers, and so no points; each row needs at least x, y and z")

    def is_alike(line: _Line) -> bool:
        return len(line.cells) == len(model.cells) and sum(line.values) >= 2

    return [line for line in lines if is_alike(line) or (line in sure and not line.starts_with_hash)]


def _check_unnamed(titles: list[_Line], sample: list[list[str]], dialect: Dialect) -> None:
    """Raise if the opening lines speak against taking the first three columns as x, y and z."""
    width = max(sum(map(bool, cells)) for cells in sample)
    for line in (line for line in titles if not line.starts_with_hash):
        counts = {len(line.values), len(re.split(r"\s{2,}", line.text.strip()))}
        if (max(counts) >= width if width > 3 else width in counts) or _TWO_AXES.match(line.text):
            raise uncertain(f'line {line.number}, "{line.text[:60]}", names no x, y and z columns')
    if dialect.separator == " " and width > 3 and all(_SPLIT_NUMBER.match(" ".join(cells)) for cells in sample):
        raise uncertain("spaces may set apart its columns, or group the digits of one number")


def _fit_names(names: list[str], line: int, cells: list[str], source: str) -> list[str]:
    """Return one name for each cell of the first row. Either may end in separators that the other lacks."""
    width = len(cells)
    if any(names[width:]) or any(cells[len(names) :]):
        raise uncertain(f"line {line} has {width} values, but {source} names {len(names)}")
    return (names + [""] * width)[:width]


def _closing_names(stream: BinaryIO, width: int) -> list[str]:
    """Return the names in a comment that ends the last row, if there is one."""
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - (1 << 17)))
    last = stream.read().rstrip().rpartition(b"\n")[2].decode(errors="replace")
    names = last.partition(" # ")[2].split()
    return axis_names(names) if len(names) == width and tuple(names[:3]) == AXES else []


def _opening_lines(stream: BinaryIO) -> list[_Line]:
    """Return the lines that are not blank, up to the first few rows."""
    lines, rows, titles = [], 0, 0
    for line in _lines(stream):
        lines.append(line)
        rows, titles = rows + line.is_row, titles + (not line.is_comment)
        if rows > _SAMPLE_ROWS or titles > _TITLE_LINES:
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
            if text.strip(_FILLER):
                yield _Line(number, offset, text)
            offset += len(raw)


def _is_header(line: _Line, row: _Line) -> bool:
    """Tell whether a line names the columns. A comment must also have a name for each, or it is only a remark."""
    names = _names(line)
    if not set(AXES) <= set(names) or (line.is_comment and len(names) != len(row.cells)):
        return False
    return bool(axis_names([name for name in names if name]))


def _names(line: _Line) -> list[str]:
    text = _UNIT.sub(r"\1", line.text)
    names = [without_apostrophe(cell) for cell in Dialect.of(text).cells(text)]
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

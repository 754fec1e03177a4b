"""From a table to a cloud."""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, Metadata, PointCloud, default_names
from pcctool.errors import PcctoolError
from pcctool.formats import notes
from pcctool.formats.catalogue import SKIPPED, ColumnNames
from pcctool.formats.columns import Columns, axis_names, cast_exactly, surplus, truncated, uncertain
from pcctool.formats.rows import Block, RowReader, nine_digits
from pcctool.formats.text.cells import word_of
from pcctool.formats.text.layout import Layout, guess_names, read_layout
from pcctool.formats.text.values import HasWords, NumberColumn, read_columns
from pcctool.formats.words import Vocabulary

_PIECE = 1 << 14
_NEVER_WORDS = {*AXES, *COLOUR, *NORMAL_NAMES[0], *NORMAL_NAMES[1], "intensity"}
_FRACTION = re.compile(rb"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?")
_SUMMARY_ROW = re.compile(r"(?i)(?:grand |sub)?totals?:?|sum:?|mean:?|average:?")

Column = NumberColumn | Vocabulary | None


class _Read(NamedTuple):
    name: str
    values: np.ndarray
    beside: tuple[str, ...] | np.ndarray | None  # the words that they stand for, or which are missing


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read a table. Values are float64, but for whole numbers and for float32 that was printed with nine digits."""
    layout = read_layout(stream, names)
    worded: set[int] = set()
    while True:  # a word may first appear on any line, and its whole column is then read again
        columns: list[Column] = [
            None if names and name == SKIPPED else Vocabulary(_label(name, at)) if at in worded else NumberColumn()
            for at, name in enumerate(layout.names)
        ]
        stream.seek(layout.offset)
        blocks = iter(RowReader(stream, layout.lines, layout.rows.tokens).next_block, None)
        try:
            read_columns(_without_counts(blocks) if layout.counted else blocks, layout.rows.dialect, columns)
            break
        except HasWords as found:
            _check_words(found, layout.names)
            worded |= found.rows.keys()
    fields, words = _name_columns(columns, layout, format)
    noted, numbers = notes.parse(layout.comments)[1], {name: c for name, c in fields.items() if name not in words}
    fields |= _with_noted_floats(numbers, noted["types"]) if "types" in noted else _infer_types(numbers)
    return notes.restore(fields, Metadata(format, "ascii", tuple(layout.comments), words=words))


def _label(name: str, index: int) -> str:
    return name or f"column_{index + 1}"


def _check_words(found: HasWords, names: list[str]) -> None:
    """Raise where a word is a fault: among coordinates, colours or measurements, or as the label of a total."""
    for index, row in found.rows.items():
        tokens = found.block.tokens[index :: len(names)]
        word = word_of(tokens[row])[:40]
        if not any(names) and index < len(AXES):
            raise uncertain(f'line {found.block.lines[row]} has "{word}" where {AXES[index]} should be')
        measured = 2 * sum(bool(_FRACTION.fullmatch(token)) for token in tokens) > len(tokens)
        if names[index] in _NEVER_WORDS or measured or _SUMMARY_ROW.fullmatch(word):
            raise found.block.fault(row, f'has "{word}" for {_label(names[index], index)}, where a number should be')


def _without_counts(blocks: Iterator[Block]) -> Iterator[Block]:
    """Yield the rows of each scan, checking them against the count that precedes it."""
    count = seen = 0
    for block in blocks:
        while len(block.widths):
            if seen == count:
                if block.widths[0] != 1:
                    raise surplus(count)
                if not block.first_row[0].isdigit():
                    raise block.fault(0, "should hold a scan's number of points")
                count, seen, block = int(block.first_row[0][:30]), 0, block.split(1)[1]
            else:
                rows, block = block.split(min(count - seen, len(block.widths)))
                seen += len(rows.widths)
                yield rows
    if seen < count:
        raise truncated(f"the count line says {count:,} points, but {seen:,} rows follow")


def _name_columns(columns: list[Column], layout: Layout, format: str) -> tuple[Columns, dict[str, tuple[str, ...]]]:
    """Return the fields, and the words of those that have any."""
    kept = [(name, column) for name, column in zip(layout.names, columns, strict=True) if column is not None]
    read = [_Read(name, *column.finish()) for name, column in kept]
    named = any(layout.names)
    empty = [not name and values.dtype.kind == "f" and np.isnan(values).all() for name, values, _ in read]
    if len(read) - sum(empty) >= len(AXES):  # separators that end, indent or align the rows
        read = [column for column, is_empty in zip(read, empty, strict=True) if not is_empty]
    names, values = [name for name, _, _ in read], [values for _, values, _ in read]
    if not named:
        _check_axes_come_first(values, layout)
        has_words = any(isinstance(column, Vocabulary) for column in columns)
        names = default_names(len(values)) if has_words else guess_names(values, format == "pts" or layout.counted)
    labels = [_label(name, index) for index, name in enumerate(names)]
    fields, words = list(zip(labels, values, strict=True)), {}
    for name, (_, _, beside) in zip(labels, read, strict=True):
        if isinstance(beside, tuple):
            words[name] = beside
        elif beside is not None and name in AXES:
            raise PcctoolError(f"{name} has both empty cells and integers of over 15 digits; correct that column")
        elif beside is not None:
            fields.append((f"{name}_missing", beside.astype(np.uint8)))
    axis_names([name for name, _ in fields])
    return dict(fields), words


def _check_axes_come_first(values: list[np.ndarray], layout: Layout) -> None:
    """Raise if a table with no names may start with something else than the x, y and z of a point."""
    if layout.rows.dialect.separator == "," and _starts_with_column_numbers(values):
        raise PcctoolError("its first row, 0,1,2, may be a point or column numbers; delete it, or put x,y,z above it")
    if len(values) > len(AXES) and values[0].dtype.kind != "f" and not layout.counted:
        counts_up = len(values[0]) > 2 and bool((values[0][1:] > values[0][:-1]).all())
        if counts_up or values[1].dtype.kind == "f":
            raise uncertain("its first column holds whole numbers, which may be x or may number the points")


def _starts_with_column_numbers(values: list[np.ndarray]) -> bool:
    """Tell whether the table looks as pandas saves one with no column names."""
    later = np.concatenate([column[1:20] for column in values])
    return [column[0] for column in values] == list(range(len(values))) and bool((later != np.rint(later)).any())


def _with_noted_floats(columns: Columns, types: dict[str, str]) -> Columns:
    """Undo the rounding to nine digits; `notes.restore` then sets the other types."""
    floats = [name for name in columns if name in types and types[name] in ("float32", "float16")]
    return columns | {name: columns[name].astype(np.float32) for name in floats if _has_nine_digits(columns[name])}


def _infer_types(columns: Columns) -> Columns:
    typed = dict(columns) | {axis: _coordinates(columns[axis]) for axis in AXES}
    groups = [AXES, *([COLOUR] if set(COLOUR) <= columns.keys() else [])]
    for group in [*groups, *([name] for name in columns if not any(name in group for group in groups))]:
        if all(typed[name].dtype.kind == "f" for name in group):
            if _is_printed_float32([typed[name] for name in group]):
                typed |= {name: typed[name].astype(np.float32) for name in group}
        elif group != AXES:
            for dtype in (np.uint8, np.uint16, np.int32)[0 if group == COLOUR else 2 :]:
                narrow = {name: cast_exactly(typed[name], dtype) for name in group}
                if all(column is not None for column in narrow.values()):
                    typed |= narrow  # type: ignore[arg-type]
                    break
    return typed


def _coordinates(column: np.ndarray) -> np.ndarray:
    return column if (exact := cast_exactly(column, np.float64)) is None else exact


def _has_nine_digits(column: np.ndarray) -> bool:
    """Tell whether every value is a float32 rounded to nine digits."""
    with np.errstate(all="ignore"):
        pieces = (column[start : start + _PIECE] for start in range(0, len(column), _PIECE))
        return all(np.array_equal(nine_digits(piece.astype(np.float32)), piece, equal_nan=True) for piece in pieces)


def _is_printed_float32(columns: list[np.ndarray]) -> bool:
    """Tell whether the values are float32 rounded to nine digits, in a way that chance does not explain."""
    if not all(map(_has_nine_digits, columns)):
        return False
    start = np.concatenate([column[:_PIECE] for column in columns])
    return len(set(start[(start.astype(np.float32) != start) & (start == start)][:100].tolist())) >= 8

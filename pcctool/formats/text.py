"""XYZ, TXT, CSV and PTS: a row of numbers per point."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import fastnumbers
import numpy as np

from pcctool.cloud import AXES, COLOUR, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import notes
from pcctool.formats.columns import Columns, cast_exactly, surplus, truncated
from pcctool.formats.rows import Block, RowReader, nine_digits
from pcctool.formats.text_layout import Layout, guess_names, read_layout
from pcctool.formats.text_writer import write

__all__ = ["read", "write"]

_PIECE = 1 << 14
_INTEGER = re.compile(rb"[-+]?\d+")


def read(stream: BinaryIO, format: str) -> PointCloud:
    """Read a table. Values are float64, but for whole numbers and for float32 that was printed with nine digits."""
    layout = read_layout(stream)
    reader = RowReader(stream, layout.lines, layout.dialect.clean)
    blocks = iter(reader.next_block, None)
    values = _read_columns(_without_counts(blocks) if layout.counted else blocks, len(layout.names))
    columns = _name_columns(values, layout, format)
    noted = notes.parse(layout.comments)[1]
    columns = _with_noted_floats(columns, noted["types"]) if "types" in noted else _infer_types(columns)
    return notes.restore(columns, Metadata(format, "ascii", tuple(layout.comments)))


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


def _read_columns(blocks: Iterator[Block], width: int) -> list[np.ndarray]:
    """Return float64 columns, and 64-bit integer ones where the text has only whole numbers."""
    parts: list[list[np.ndarray]] = [[] for _ in range(width)]
    whole = [True] * width
    for block in blocks:
        first_row = block.first_row
        for index, column in enumerate(block.table(width).T.copy()):
            whole[index] = whole[index] and bool(_INTEGER.fullmatch(first_row[index]))
            integers = _integers(column, block, slice(index, None, width)) if whole[index] else None
            whole[index] = integers is not None
            parts[index].append(column.copy() if integers is None else integers)
    columns: list[np.ndarray] = []
    while parts:
        pieces = parts.pop(0)
        unsigned = any(piece.dtype == np.uint64 for piece in pieces) and whole[len(columns)]
        unsigned = unsigned and all(piece.min() >= 0 for piece in pieces)
        columns.append(np.concatenate(pieces, dtype=np.uint64 if unsigned else None, casting="unsafe"))
    return columns


def _integers(column: np.ndarray, block: Block, place: slice) -> np.ndarray | None:
    if np.abs(column).max() < 2**53:
        integers = column.astype(np.int64)
        return integers if (integers == column).all() else None
    try:  # time stamps in nanoseconds have more digits than a double
        return fastnumbers.try_array(
            block.tokens[place], dtype=np.uint64 if column.max() >= 2**63 and column.min() >= 0 else np.int64
        )
    except (ValueError, OverflowError):
        return None


def _name_columns(values: list[np.ndarray], layout: Layout, format: str) -> Columns:
    names = list(layout.names)
    while len(names) > 3 and not names[-1] and np.isnan(values[-1]).all():  # rows that end in a separator
        del names[-1], values[-1]
    if not any(names):
        if layout.dialect.separator == "," and _starts_with_column_numbers(values):
            raise PcctoolError(
                "its first row, 0,1,2, may be a point or column numbers; delete it, or put x,y,z above it"
            )
        names = guess_names(values, format == "pts" or layout.counted)
    names = [name or f"column_{number}" for number, name in enumerate(names, start=1)]
    return dict(zip(names, values, strict=True))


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

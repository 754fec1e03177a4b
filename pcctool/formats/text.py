"""XYZ, TXT, CSV and PTS: a row of numbers per point."""

import csv
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

import fastnumbers
import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, Metadata, PointCloud, default_names
from pcctool.errors import PcctoolError
from pcctool.formats import notes
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import Columns, cast_exactly, surplus, truncated
from pcctool.formats.rows import Block, RowReader, nine_digits, write_rows
from pcctool.formats.selection import metadata_remarks, refuse_fields, with_intensity
from pcctool.formats.text_layout import FORMULA_STARTS, Layout, read_layout

_PIECE = 1 << 14
_PLAIN_NAME = re.compile(r"\S+(?: \S+)*")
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
                if not block.tokens[0].isdigit():
                    raise block.fault(0, "should hold a scan's number of points")
                count, seen, block = int(block.tokens[0][:30]), 0, block.split(1)[1]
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
        for index, column in enumerate(block.table(width).T):
            whole[index] = whole[index] and bool(_INTEGER.fullmatch(block.tokens[index]))
            integers = _integers(column, block.tokens[index::width]) if whole[index] else None
            whole[index] = integers is not None
            parts[index].append(column.copy() if integers is None else integers)
    columns: list[np.ndarray] = []
    while parts:
        pieces = parts.pop(0)
        unsigned = any(piece.dtype == np.uint64 for piece in pieces) and whole[len(columns)]
        unsigned = unsigned and all(piece.min() >= 0 for piece in pieces)
        columns.append(np.concatenate(pieces, dtype=np.uint64 if unsigned else None, casting="unsafe"))
    return columns


def _integers(column: np.ndarray, tokens: list[bytes]) -> np.ndarray | None:
    if (np.abs(column) < 2**53).all():
        return cast_exactly(column, np.int64)
    try:  # time stamps in nanoseconds have more digits than a double
        return fastnumbers.try_array(
            tokens, dtype=np.uint64 if column.max() >= 2**63 and column.min() >= 0 else np.int64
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
        names = _guess_names(values, format == "pts")
    names = [name or f"column_{number}" for number, name in enumerate(names, start=1)]
    return dict(zip(names, values, strict=True))


def _starts_with_column_numbers(values: list[np.ndarray]) -> bool:
    """Tell whether the table looks as pandas saves one with no column names."""
    later = np.concatenate([column[1:20] for column in values])
    return [column[0] for column in values] == list(range(len(values))) and bool((later != np.rint(later)).any())


def _guess_names(values: list[np.ndarray], is_pts: bool) -> list[str]:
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


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write CSV with a header row, PTS with a count line, or XYZ with a comment that names any further columns."""
    remarks = []
    if format == "pts":
        columns, head = _pts_columns(cloud), f"{len(cloud)}\n"
    elif format == "csv":
        columns = _csv_columns(cloud)
        text = io.StringIO()
        quoting = csv.QUOTE_ALL if set(";|") & set("".join(columns)) else csv.QUOTE_MINIMAL
        csv.writer(text, lineterminator="\n", quoting=quoting).writerow(
            "'" * name.startswith(FORMULA_STARTS) + name for name in columns
        )
        head = text.getvalue()
    elif options.fields is not None and len(cloud.fields) == 3:
        columns, head, remarks = {axis: cloud.fields[axis] for axis in AXES}, "", metadata_remarks(cloud, format)
    else:
        columns, head = _xyz_columns(cloud)
    stream.write(head.encode(errors="surrogateescape"))
    numbers = [
        column.astype(notes.SMALL_TYPES.get(column.dtype.name, column.dtype), copy=False) for column in columns.values()
    ]
    write_rows(stream, numbers, b"," if format == "csv" else b" ", typed=False)
    return remarks


def _pts_columns(cloud: PointCloud) -> Columns:
    cloud = with_intensity(cloud)
    fields = cloud.fields
    colour = {name: cast_exactly(fields[name], np.uint8) for name in COLOUR if name in fields}
    octets = {name: column for name, column in colour.items() if column is not None and column.ndim == 1}
    octets = octets if len(octets) == 3 else {}
    refuse_fields(cloud, "pts", [*AXES, "intensity", *octets])
    return {name: fields[name] for name in (*AXES, "intensity") if name in fields} | octets


def _csv_columns(cloud: PointCloud) -> Columns:
    columns, recipes = notes.flatten(cloud.fields, {})
    kept = {r["columns"][0]: r["name"] for r in recipes if not r.get("split") and _PLAIN_NAME.fullmatch(r["name"])}
    return {kept.get(name, name): column for name, column in columns.items()}


def _xyz_columns(cloud: PointCloud) -> tuple[Columns, str]:
    fields = {axis: cloud.fields[axis] for axis in AXES} | cloud.fields
    columns, recipes = notes.flatten(fields, {}, letters=r"\w()\[\].:+-")
    lines = []
    bare = list(columns) == default_names(min(4, len(columns))) and len({fields[axis].dtype for axis in AXES}) == 1
    if recipes or not bare or notes.to_comments(cloud.meta, {}, native=[]):
        noted = {"fields": recipes, "types": {name: column.dtype.name for name, column in columns.items()}}
        noted["order"] = list(cloud.fields) if list(cloud.fields) != list(fields) else []
        lines = [*notes.to_comments(cloud.meta, noted, native=[]), " ".join(columns)]
    return columns, "".join(f"# {line}\n" for line in lines)

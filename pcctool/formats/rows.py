"""Rows of numbers as text, read and written a block at a time, for PLY, PCD and the text formats.

orjson prints, and parses blocks that are JSON but for their separators; fastnumbers parses any other spelling. Both are
exact, and several times faster than NumPy's text routines.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import BinaryIO

import fastnumbers
import numpy as np
import orjson

from pcctool.cloud import AXES
from pcctool.errors import PcctoolError
from pcctool.formats.columns import Columns, truncated

_BLOCK_BYTES = 1 << 17
_BLOCK_VALUES = 1 << 15
_LINE_LIMIT = 16 << 20
_TO_JSON = bytes(code if code in b"0123456789+-.eE" else ord("," if code in b" \t\n" else "?") for code in range(256))
_IS_WORD = bytes(not bytes([code]).isspace() for code in range(256))


@dataclass(frozen=True)
class Block:
    """Some rows that are not blank."""

    text: bytes
    widths: np.ndarray  # (R,) tokens per row
    ends: np.ndarray  # (R,) where in the text each row ends
    lines: np.ndarray  # (R,) line numbers in the file

    @cached_property
    def tokens(self) -> list[bytes]:
        return self.text.split()

    @cached_property
    def first_row(self) -> list[bytes]:
        return self.text.lstrip().partition(b"\n")[0].split()

    def split(self, rows: int) -> tuple["Block", "Block"]:
        """Return the first rows, at least one, and the rest."""
        cut = self.ends[rows - 1]
        first = Block(self.text[:cut], self.widths[:rows], self.ends[:rows], self.lines[:rows])
        return first, Block(self.text[cut:], self.widths[rows:], self.ends[rows:] - cut, self.lines[rows:])

    def numbers(self) -> np.ndarray:
        """Return all tokens as float64."""
        listed = self.text.translate(_TO_JSON)
        if b"?" not in listed and b"-0," not in listed:  # JSON's integer zero has no sign
            with suppress(orjson.JSONDecodeError):  # padding, "+1", ".5" and the like
                values = orjson.loads(b"[%s]" % listed[:-1])
                return np.frombuffer(struct.pack(f"{len(values)}d", *values))
        try:
            return fastnumbers.try_array(self.tokens, dtype=np.float64)
        except ValueError:
            index = next(index for index, token in enumerate(self.tokens) if not is_number(token))
            row = int(np.searchsorted(np.cumsum(self.widths), index, side="right"))
            word = self.tokens[index][:40].decode(errors="replace")
            raise self.fault(row, f'has "{word}" where a number should be') from None

    def table(self, width: int) -> np.ndarray:
        """Return the rows as (R, width) float64."""
        self.check_width(width)
        return self.numbers().reshape(-1, width)

    def check_width(self, width: int) -> None:
        """Raise unless each row has so many tokens."""
        if len(odd := np.flatnonzero(self.widths != width)):
            raise self.fault(odd[0], f"has {self.widths[odd[0]]} values where {width} are expected")

    def fault(self, row: int, cause: str) -> PcctoolError:
        """Return the error for a bad row."""
        return PcctoolError(f"line {self.lines[row]} {cause}; correct that line, or export the file again")


class RowReader:
    """Reads rows of values set apart by white space. `clean` makes such text of whole lines, keeping their number."""

    def __init__(self, stream: BinaryIO, lines_read: int, clean: Callable[[bytes], bytes] = bytes) -> None:
        self.stream = stream
        self._line = lines_read + 1
        self._clean = clean
        self._pending: Block | None = None

    def next_block(self) -> Block | None:
        """Return the next rows, or None at the end."""
        block, self._pending = self._pending, None
        while block is None or not len(block.widths):
            text = self.stream.read(_BLOCK_BYTES) + self.stream.readline(_LINE_LIMIT)
            if not text:
                return None
            if not text.endswith(b"\n") and (rest := self.stream.read(1)):
                text = self._finish_line(text + rest)
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            block = self._tokenise(self._clean(text if text.endswith(b"\n") else text + b"\n"))
        return block

    def peek(self) -> Block | None:
        """Return the next rows, which stay to be read."""
        self._pending = self.next_block()
        return self._pending

    def take(self, count: int, noun: str) -> Iterator[Block]:
        """Yield exactly `count` rows."""
        done = 0
        while done < count:
            block = self.next_block()
            if block and len(block.widths) > count - done:
                block, self._pending = block.split(count - done)
            if block and done + len(block.widths) < count:
                self._pending = self.next_block()
            done += len(block.widths) if block else 0
            if block is None or (done < count and self._pending is None):
                raise truncated(f"the header counts {count:,} {noun}, but {done:,} rows follow")
            yield block

    def _finish_line(self, text: bytes) -> bytes:
        """Cut a long stretch without LF at its last CR, which is the line end of old Mac files."""
        end = text.rfind(b"\r", 0, -1) + 1
        if not end:
            raise PcctoolError(
                f"it has a line of over {_LINE_LIMIT >> 20} MB, so it is not rows of text; export it again"
            )
        self.stream.seek(end - len(text), 1)
        return text[:end]

    def _tokenise(self, text: bytes) -> Block:
        in_word = np.frombuffer(text.translate(_IS_WORD), bool)
        word_ends = np.flatnonzero(in_word[:-1] > in_word[1:])
        line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        widths = np.diff(np.searchsorted(word_ends, line_ends), prepend=0)
        filled = np.flatnonzero(widths)
        block = Block(text, widths[filled], line_ends[filled] + 1, filled + self._line)
        self._line += len(widths)
        return block


def is_number(token: bytes) -> bool:
    """Tell whether a token is a number, NaN and infinities included."""
    return fastnumbers.try_float(token, on_fail=None) is not None


def read_table(reader: RowReader, layout: Sequence[tuple[str, np.dtype, int]], count: int, noun: str) -> Columns:
    """Read `count` rows that hold, for each (name, type, components), that many values."""
    width = sum(components for _, _, components in layout)
    parts: dict[str, list[np.ndarray]] = {name: [] for name, _, _ in layout}
    for block in reader.take(count, noun):
        table, start = block.table(width), 0
        for name, dtype, components in layout:
            values = table[:, start : start + components]
            if dtype.kind != "f" and dtype.itemsize == 8 and not (np.abs(values) < 2**53).all():
                tokens = [block.tokens[column::width] for column in range(start, start + components)]
                values = np.stack([_long_integers(block, each, dtype, name) for each in tokens], axis=1)
            wide = name in AXES and dtype == np.float32  # settled below, over all rows
            parts[name].append(values.copy() if wide else as_declared(block, values, dtype, name))
            start += components
    columns = {}
    for name, dtype, components in layout:
        column = np.concatenate(parts.pop(name) or [np.empty((0, components), dtype)])
        column = column[:, 0] if components == 1 else column
        columns[name] = column if column.dtype == dtype else _float32_if_faithful(column)
    return columns


def as_declared(
    block: Block, values: np.ndarray, dtype: np.dtype, name: str, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return parsed values in the header's type. `rows` gives each value's row, where that is not its index."""
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if dtype.kind != "f" and len(wrong := np.argwhere(cast != values)):
        row = wrong[0, 0] if rows is None else rows[wrong[0, 0]]
        raise block.fault(
            row, f"gives {name} the value {values[tuple(wrong[0])]:g}, which its type {dtype} cannot hold"
        )
    return cast


def _long_integers(block: Block, tokens: list[bytes], dtype: np.dtype, name: str) -> np.ndarray:
    limits = np.iinfo(dtype)
    values = fastnumbers.try_int(tokens, map=list)
    for row, value in enumerate(values):
        if not isinstance(value, int) or not limits.min <= value <= limits.max:
            raise block.fault(row, f"gives {name} a value that its type {dtype} cannot hold")
    return np.array(values, dtype)


def _float32_if_faithful(column: np.ndarray) -> np.ndarray:
    """Keep doubles where a header says float but the text has survey coordinates, whose digits float32 would lose."""
    with np.errstate(all="ignore"):
        narrow = column.astype(np.float32)
        error = np.abs(narrow - column)
        extent = np.fmax.reduce(column, initial=-np.inf) - np.fmin.reduce(column, initial=np.inf)
        moved = error > max(1e-6 * extent, 1e-4)
        values, error = column[moved], error[moved]
        printed = np.zeros(len(values), bool)  # whether the text is just this float32, rounded to its last digit
        for decimals in range(-30, 5) if len(values) else ():
            printed |= (np.round(values, decimals) == values) & (error <= 0.5001 * 10.0**-decimals)
    return narrow if printed.all() else column


def nine_digits(column: np.ndarray) -> np.ndarray:
    """Return float32 values as float64, rounded to the nine significant digits that identify them."""
    with np.errstate(all="ignore"):
        wide = column.astype(np.float64)
        decimals = np.searchsorted(_DECADES, np.abs(wide), side="right")
        scale = _SCALES[decimals]
        return np.where(scale > 0, np.rint(wide * scale) / scale, wide)


_DECADES = np.array([float(f"1e{power}") for power in range(-14, 10)])
_SCALES = np.array([0, *(float(10**power) for power in range(22, -1, -1)), 0])  # 0: print every digit


def format_rows(values: np.ndarray) -> bytes:
    """Return (R, C) numbers of one type as b"1,2],[3,4": each in the fewest digits that read back the same."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return text
    pieces = [b""] * (2 * text.count(b"null") + 1)
    pieces[::2] = text.split(b"null")
    pieces[1::2] = [str(value).encode() for value in values[~np.isfinite(values)].tolist()]
    return b"".join(pieces)


def write_rows(stream: BinaryIO, columns: Sequence[np.ndarray], separator: bytes = b" ", *, typed: bool = True) -> None:
    """Write a line per row; a column of objects holds its cells' bytes.

    Where no header gives types, float32 gets nine digits, by which a reader can know it.
    """
    count = len(columns[0])
    step = max(256, _BLOCK_VALUES // sum(column[:1].size or 1 for column in columns))
    runs = [list(run) for _, run in groupby(columns, key=lambda column: column.dtype)]
    for start in range(0, count, step):
        tables = [np.column_stack([column[start : start + step] for column in run]) for run in runs]
        parts = [_rows_of(table, separator, typed) for table in tables]
        stream.write(b"\n".join(parts[0] if len(parts) == 1 else map(separator.join, zip(*parts, strict=True))) + b"\n")


def _rows_of(table: np.ndarray, separator: bytes, typed: bool) -> list[bytes]:
    if table.dtype == object:
        return list(map(separator.join, table.tolist()))
    text = format_rows(table if typed or table.dtype != np.float32 else nine_digits(table))
    return text.replace(b",", separator).split(b"]%s[" % separator)

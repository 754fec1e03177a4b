"""The values of a table's columns: whole numbers, other numbers, or words."""

import re
from collections.abc import Iterable
from dataclasses import replace

import fastnumbers
import numpy as np

from pcctool.errors import PcctoolError
from pcctool.formats.rows import Block
from pcctool.formats.text.cells import Dialect, is_word, plain_numbers, refuse_grouped, without_apostrophe, word_of
from pcctool.formats.words import Vocabulary

_INTEGER = re.compile(rb"[-+]?\d+|nan")
_EXACT_IN_DOUBLES = 2**53


class HasWords(Exception):
    """Columns that were read as numbers hold words."""

    def __init__(self, block: Block, rows: dict[int, int]) -> None:
        self.block = block
        self.rows = rows  # of the first word, by column


class NumberColumn:
    """Gathers float64 values, or 64-bit integers for as long as the text has only whole numbers."""

    def __init__(self) -> None:
        self._whole = True
        self._pieces: list[np.ndarray] = []
        self._missing: list[np.ndarray] = []

    def add(self, values: np.ndarray, block: Block, place: slice) -> None:
        """Take the values that one block's tokens at `place` were parsed to."""
        missing = np.isnan(values)
        self._whole = self._whole and bool(_INTEGER.fullmatch(block.first_row[place.start]))
        integers = _integers(np.where(missing, 0, values), block, place) if self._whole else None
        self._whole = integers is not None
        self._pieces.append(values.copy() if integers is None else integers)
        self._missing.append(missing)

    def finish(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the values. Integers that no double holds have 0 for NaN, and come with the mask of those rows."""
        pieces, self._pieces, missing = self._pieces, [], np.concatenate(self._missing)
        unsigned = self._whole and any(p.dtype == np.uint64 for p in pieces) and all(p.min() >= 0 for p in pieces)
        column = np.concatenate(pieces, dtype=np.uint64 if unsigned else None, casting="unsafe")
        if not missing.any():
            return column, None
        if column.dtype.kind != "f" and max(-int(column.min()), int(column.max())) > _EXACT_IN_DOUBLES:
            return column, missing
        return np.where(missing, np.nan, column), None


def read_columns(blocks: Iterable[Block], dialect: Dialect, columns: list[NumberColumn | Vocabulary | None]) -> None:
    """Give each column its part of every block; None stands for one that is skipped."""
    width = len(columns)
    numeric = [index for index, column in enumerate(columns) if isinstance(column, NumberColumn)]
    for block in blocks:
        block.check_width(width)
        try:
            numbers = _numeric_part(block, width, numeric, dialect)
            table = numbers.table(len(numeric)).T.copy()
        except PcctoolError:
            _look_for_words(block, width, numeric)
            raise
        places = iter(range(len(numeric)))
        for index, column in enumerate(columns):
            if isinstance(column, NumberColumn):
                column.add(table[place := next(places)], numbers, slice(place, None, len(numeric)))
            elif column is not None:
                tokens = block.tokens[index::width]
                words = {token: without_apostrophe(word_of(token)) for token in set(tokens)}
                column.add(map(words.__getitem__, tokens))


def _numeric_part(block: Block, width: int, numeric: list[int], dialect: Dialect) -> Block:
    text = block.text
    if len(numeric) < width:
        text = b"\n".join(map(b" ".join, zip(*(block.tokens[index::width] for index in numeric), strict=True))) + b"\n"
    return replace(block, text=plain_numbers(text, dialect), widths=np.full(len(block.widths), len(numeric)))


def _look_for_words(block: Block, width: int, numeric: list[int]) -> None:
    """Raise HasWords if there are any, and otherwise the error of a number with its digits in groups."""
    rows = {index: next((r for r, t in enumerate(block.tokens[index::width]) if is_word(t)), None) for index in numeric}
    if found := {index: row for index, row in rows.items() if row is not None}:
        raise HasWords(block, found) from None
    for at, token in enumerate(block.tokens):
        if at % width in numeric and token.translate(None, b"0123456789+-.,"):  # commas have their own error
            refuse_grouped(token, block.lines[at // width])


def _integers(column: np.ndarray, block: Block, place: slice) -> np.ndarray | None:
    if np.abs(column).max() < _EXACT_IN_DOUBLES:
        integers = column.astype(np.int64)
        return integers if (integers == column).all() else None
    dtype = np.uint64 if column.max() >= 2**63 and column.min() >= 0 else np.int64
    try:  # time stamps in nanoseconds have more digits than a double
        return fastnumbers.try_array([b"0" if t.lower() == b"nan" else t for t in block.tokens[place]], dtype=dtype)
    except (ValueError, OverflowError):
        return None

"""From the lines of a table to its cells, and from cells to numbers or words."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from pcctool.errors import PcctoolError
from pcctool.formats.rows import is_number

FORMULA_STARTS = ("=", "+", "-", "@", "'")  # a spreadsheet keeps such a cell as text only after an apostrophe
EMPTY = b"%"  # the token of an empty cell; in other tokens, white space and % are escaped as in URLs

# An empty cell, as R, Python and people write it, or a spreadsheet's error in any language: #N/A, #WERT!, ######.
_MISSING = re.compile(rb"(?<!\S)(?:%|NA|N/A|n/a|NULL|null|None|#[^\sa-z\d][^\sa-z]+)(?!\S)")
_GROUPED = re.compile("[-+]?\\d{1,3}(?:[ ,.'\u2019\xa0\u202f]\\d{3})+(?:[.,]\\d+)?")
_THOUSANDS = re.compile(rb"(?<![\d,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_EUROPEAN_NUMBER = re.compile(r"[-+]?\d*,?\d+([eE][-+]?\d+)?|-?\w+")
_COMMENT_MARK = re.compile(r'\s*"?(?:#|//) ?')
POINT_COMMENTED_OUT = re.compile(r"#[-+]?\d*[.,]\d+")
_UNSPACED = re.compile(r"\S+", re.ASCII)  # a no-break space groups digits
_ESCAPES = {code: f"%{code:02X}" for code in b"% \t\v\f"}
_MINUS = "\u2212".encode()


@dataclass(frozen=True)
class Dialect:
    """How cells are set apart. A comma that does not do that is a decimal mark."""

    separator: str  # a space stands for any run of spaces and tabs

    @classmethod
    def of(cls, line: str) -> Dialect:
        """Return the dialect that one line is in."""
        bare = re.sub(r'"[^"]*"', "0", line).partition(" # ")[0]
        if marks := [mark for mark in ";|" if bare.count(mark) >= 2]:
            return cls(marks[0])
        if bare.count("\t") >= 2 and ",\t" not in bare and not any(map(_holds_several_numbers, bare.split("\t"))):
            return cls("\t")
        words = bare.split()
        return cls("," if "," in bare and not (len(words) > 2 and all(map(_EUROPEAN_NUMBER.fullmatch, words))) else " ")

    def cells(self, line: str) -> list[str]:
        """Split a line, taking off quotes, and a remark that follows its last number."""
        head, mark, remark = line.partition(" #")
        cells = self._split(head)
        is_remark = len(cells) >= 3 and is_value(cells[-1]) and (not remark[:1].strip() or remark[0].islower())
        return self._split(line) if mark and not is_remark else cells

    def _split(self, line: str) -> list[str]:
        spaced = self.separator == " " or (self.separator == "\t" and "\t" not in line)
        if '"' not in line:
            return _UNSPACED.findall(line) if spaced else [cell.strip() for cell in line.split(self.separator)]
        line, separator = (line.replace("\t", " ").strip(), " ") if spaced else (line, self.separator)
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise PcctoolError(f"it is not a table of text ({error}); export it again") from error


@dataclass(frozen=True)
class Rows:
    """Turns whole lines into one token for each cell, as RowReader takes them."""

    dialect: Dialect
    width: int
    starts_with_axis: bool
    ends_in_words: bool  # if spaces set cells apart, the last may then hold several words or none

    def tokens(self, text: bytes) -> bytes:
        """Return the lines with spaces between their tokens. Comments become blank lines."""
        mark = self.dialect.separator.encode()
        if not (b'"' in text or b"#" in text or b"//" in text or b"%" in text):
            if mark == b" " and not self.ends_in_words:
                return text
            spaced, flat = text.replace(mark, b" "), text.replace(b"\n", mark).translate(None, b" ")
            if mark != b" " and mark * 2 not in flat and not flat.startswith(mark):
                has_spaces = len(flat) < len(text) or (mark != b"\t" and b"\t" in text)
                if not has_spaces or len(spaced.split()) == flat.count(mark):
                    return spaced
        lines = text.decode(errors="surrogateescape").split("\n")
        return "\n".join(map(self._line_tokens, lines)).encode(errors="surrogateescape")

    def _line_tokens(self, line: str) -> str:
        cells = self.dialect.cells(line)
        if self.ends_in_words and self.dialect.separator == " " and len(cells) >= self.width - 1:
            cells[self.width - 1 :] = [" ".join(cells[self.width - 1 :])]
        while len(cells) > self.width and not cells[-1]:
            del cells[-1]
        if not any(cells) or (comment_in(line) is not None and not self._is_point(cells)):
            return ""
        if line.count('"') % 2 and re.search(f'(?:^|[{self.dialect.separator}]) *"[^"]*$', line):
            raise PcctoolError(f"the row {line[:60]} ends inside quotes; take the line break out of its last cell")
        return " ".join([cell.translate(_ESCAPES) or "%" for cell in cells])

    def _is_point(self, cells: list[str]) -> bool:
        commented_out = self.starts_with_axis and POINT_COMMENTED_OUT.fullmatch(cells[0])
        return len(cells) == self.width and is_row_with_hash(cells) and not commented_out


def comment_in(line: str) -> str | None:
    """Return what follows the # or // at a line's start, if there is one."""
    return line[mark.end() :] if (mark := _COMMENT_MARK.match(line)) else None


def is_row_with_hash(cells: list[str]) -> bool:
    """Tell whether cells whose first starts with # are a row all the same, as after an error or a name such as #2."""
    return bool(re.match(r"#\S", cells[0])) and sum(map(is_value, cells[1:])) >= 2


def is_value(cell: str) -> bool:
    """Tell whether a cell holds a number, however it is spelt, or says that one is missing."""
    token = cell.encode(errors="surrogateescape").replace(_MINUS, b"-")
    return is_number(token.replace(b",", b".")) or bool(_GROUPED.fullmatch(cell) or _MISSING.fullmatch(token))


def word_of(token: bytes) -> str:
    """Return the cell that a token stands for."""
    return "" if token == EMPTY else unquote_to_bytes(token).decode(errors="surrogateescape")


def is_word(token: bytes) -> bool:
    """Tell whether a token is neither a value nor empty."""
    return token != EMPTY and not is_value(word_of(token))


def without_apostrophe(cell: str) -> str:
    """Undo `with_apostrophe`."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def with_apostrophe(cell: str) -> str:
    """Return a cell that no spreadsheet takes for a formula."""
    return "'" * cell.startswith(FORMULA_STARTS) + cell


def plain_numbers(text: bytes, dialect: Dialect) -> bytes:
    """Return tokens with decimal points, and with nan for each that is missing."""
    if text.translate(None, b"0123456789+-.,eE \t\n"):
        text = _MISSING.sub(b"nan", text.replace(_MINUS, b"-"))
    if b"," in text and (b"." in text or (dialect.separator == "," and b"," not in _THOUSANDS.sub(b"", text))):
        example = re.search(rb"\S{0,20},\S{0,20}", text)[0].decode(errors="replace")  # type: ignore[index]
        raise PcctoolError(
            f'the comma in "{example}" may or may not be a decimal mark; '
            "save the numbers with decimal points and no thousands separators"
        )
    return text.replace(b",", b".")


def refuse_grouped(token: bytes, line: int) -> None:
    """Raise if a token is a number with its digits in groups."""
    if _GROUPED.fullmatch(cell := word_of(token)) and not is_number(token.replace(b",", b".")):
        raise PcctoolError(f'line {line} has "{cell}", in groups of digits; save it with no thousands separators')


def _holds_several_numbers(cell: str) -> bool:
    words = cell.split()
    return len(words) > 1 and all(map(is_value, words)) and not _GROUPED.fullmatch(cell.strip())

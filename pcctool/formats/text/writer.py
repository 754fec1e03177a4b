"""Writing XYZ, TXT, CSV and PTS."""

import csv
import io
import re
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, PointCloud
from pcctool.formats import notes
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import Columns, cast_exactly
from pcctool.formats.rows import write_rows
from pcctool.formats.selection import metadata_remarks, refuse_fields, with_intensity
from pcctool.formats.text.cells import with_apostrophe
from pcctool.formats.text.layout import guess_names

_PLAIN_NAME = re.compile(r"\S+(?: \S+)*")
_BARE_WORD = re.compile(r"[\w.:-]+")
_WORD_LETTERS = r"\w()\[\].:+-"


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write CSV under a header row, PTS under a count, TXT under comments, or XYZ with nothing before the numbers."""
    commented = format == "txt" or (format == cloud.meta.format == "xyz" and bool(cloud.meta.comments))
    commented |= format == "xyz" and bool(cloud.meta.words)
    ordered = {axis: cloud.fields[axis] for axis in AXES} | cloud.fields
    head = tail = ""
    if format == "pts":
        columns, head = _pts_columns(cloud), f"{len(cloud)}\n"
    elif format == "csv":
        columns = _csv_columns(cloud)
        head = _csv_header(list(columns))
    else:
        columns, recipes = notes.flatten(ordered, {}, letters=_WORD_LETTERS)
        if commented:
            noted = {"fields": recipes, "types": {name: column.dtype.name for name, column in columns.items()}}
            noted["order"] = list(cloud.fields) if list(cloud.fields) != list(ordered) else []
            head = "".join(
                f"# {line}\n" for line in (*notes.to_comments(cloud.meta, noted, ["words"]), " ".join(columns))
            )
        elif list(columns) != guess_names(list(columns.values()), is_pts=False) or _may_look_numbered(columns):
            tail = f" # {' '.join(columns)}"  # Open3D's tensor reader refuses a line that is only a comment
    numbers = [c.astype(notes.SMALL_TYPES.get(c.dtype.name, c.dtype), copy=False) for c in columns.values()]
    for at, column in enumerate(columns.values()):
        for name, words in cloud.meta.words.items():
            if column is cloud.fields[name]:
                numbers[at] = np.array([_quoted(word) for word in words], object)[column]
    separator, last = b"," if format == "csv" else b" ", io.BytesIO()
    stream.write(head.encode(errors="surrogateescape"))
    write_rows(stream, [column[:-1] for column in numbers], separator, typed=False)
    write_rows(last, [column[-1:] for column in numbers], separator, typed=False)
    stream.write(last.getvalue()[:-1] + f"{tail}\n".encode())
    return metadata_remarks(cloud, format) if format == "xyz" and not commented else []


def _may_look_numbered(columns: Columns) -> bool:
    """Tell whether, with no names, a coordinate could be taken for a point's number or for a group of digits."""
    return len(columns) > len(AXES) and any(columns[axis].dtype.kind != "f" for axis in AXES)


def _quoted(word: str) -> bytes:
    cell = with_apostrophe(" ".join(word.splitlines()))
    quoted = cell if _BARE_WORD.fullmatch(cell) else '"{}"'.format(cell.replace('"', '""'))
    return quoted.encode(errors="surrogateescape")


def _csv_header(names: list[str]) -> str:
    text, other_separators = io.StringIO(), set(";|") & set("".join(names))
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL if other_separators else csv.QUOTE_MINIMAL).writerow(
        map(with_apostrophe, names)
    )
    return text.getvalue()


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

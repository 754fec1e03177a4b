"""What a format has no place for travels as notes: JSON in comment lines, which other programs ignore.

Other programs also keep comments when they edit the points, so a note is applied only where it still fits the data.
"""

import base64
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from pcctool.cloud import LasHeader, Metadata, PointCloud, Ragged
from pcctool.errors import PcctoolError
from pcctool.formats.columns import Columns, cast_exactly
from pcctool.formats.words import words_of

Notes = dict[str, Any]

_MARK = "pcctool:1 "
_LINE = 200  # Open3D reads header lines into buffers of 1,024 bytes
_NOTED_ROWS = 16
_LAS_HEADER_LIMIT = 256 << 20
SMALL_TYPES = {"bool": "uint8", "float16": "float32"}  # stand-ins for the types that only .npy has


def flatten(
    fields: Columns,
    stand_ins: Mapping[str, str],
    *,
    vectors: bool = False,
    reserved: Collection[str] = (),
    limit: int = 200,
    letters: str = "!-~",
) -> tuple[Columns, list[Notes]]:
    """Return columns that a format can hold, and a recipe to rebuild each field that had to change.

    Types in `stand_ins` are replaced; what that rounds off goes to a column NAME_rest. Unless the format has
    `vectors`, an (N, K) field becomes NAME_0, NAME_1, ... Names become at most `limit` of `letters`.
    """
    columns: Columns = {}
    recipes = []

    def add(wish: str, values: np.ndarray, owner: str) -> str:
        name = base = re.sub(f"[^{letters}]", "_", wish, flags=re.ASCII)[:limit] or "_"
        number = 0
        while name in columns or name in reserved or (name != owner and name in fields):
            number += 1
            name = f"{base[: limit - 4]}_{number}"
        columns[name] = values
        return name

    changed_types = [np.dtype(name) for name in stand_ins]
    is_plain_name = re.compile(f"[{letters}]{{1,{limit}}}", re.ASCII).fullmatch
    for name, field in fields.items():
        if field.ndim == 1 and field.dtype not in changed_types and is_plain_name(name) and name not in reserved:
            columns[name] = field
            continue
        whole = field.ndim == 1 or (vectors and field.shape[1] > 1)
        parts = {name: field} if whole else {f"{name}_{index}": part for index, part in enumerate(field.T)}
        recipe: Notes = {"name": name, "type": field.dtype.name, "split": not whole, "columns": [], "rests": {}}
        for wish, part in parts.items():
            stored, rest = _narrow(part, stand_ins.get(part.dtype.name, part.dtype.name))
            recipe["columns"].append(column := add(wish, stored, name))
            if rest is not None:
                recipe["rests"][column] = add(f"{wish}_rest", rest, name)
        if recipe["columns"] != [name] or field.dtype.name in stand_ins:
            recipes.append({key: value for key, value in recipe.items() if value or key == "name"})
    return columns, recipes


def _narrow(column: np.ndarray, stand_in: str) -> tuple[np.ndarray, np.ndarray | None]:
    if (exact := cast_exactly(column, stand_in)) is not None:
        return exact, None
    low = column & 0x7FF  # a 64-bit integer without its 11 lowest bits fits a double
    return (column - low).astype(stand_in), low.astype(np.uint16)


def is_notable(element: Mapping[str, np.ndarray | Ragged]) -> bool:
    """Tell whether a PLY element is small enough for the notes, as a camera or an empty face list is."""
    return all(not len(c.lengths) if isinstance(c, Ragged) else len(c) <= _NOTED_ROWS for c in element.values())


def to_comments(meta: Metadata, notes: Notes, native: Collection[str]) -> list[str]:
    """Return ASCII comment lines: the cloud's own, then `notes` and the metadata whose names are not in `native`."""
    plain = [_is_plain(comment) for comment in meta.comments]
    carried: Notes = {
        "comments": [[index, comment] for index, comment in enumerate(meta.comments) if not plain[index]],
        "obj_info": meta.obj_info,
        "words": meta.words,
        "viewpoint": meta.viewpoint,
        "organised": meta.organised and [int(side) for side in meta.organised],
        "elements": {
            name: {key: [c.dtype.name, c.tolist()] for key, c in element.items() if isinstance(c, np.ndarray)}
            for name, element in meta.elements.items()
            if is_notable(element)
        },
    }
    if meta.las and "las" not in native:
        header = base64.b64encode(zlib.compress(meta.las.template)).decode()
        carried["las"] = {"scale": meta.las.scale, "offset": meta.las.offset, "header": header}
    notes = {key: value for key, value in (notes | carried).items() if value and key not in native}
    text = json.dumps(notes, separators=(",", ":"), default=float).replace(" ", r"\u0020") if notes else ""
    own = [comment for comment, is_plain in zip(meta.comments, plain, strict=True) if is_plain]
    return own + [_MARK + text[start : start + _LINE] for start in range(0, len(text), _LINE)]


def _is_plain(comment: str) -> bool:
    """Tell whether every reader takes the comment as it is: plyfile refuses non-ASCII, and Open3D an empty one."""
    fits = 0 < len(comment) < 1000 and comment == comment.strip()
    return fits and comment.isascii() and comment.isprintable() and not comment.startswith(_MARK)


def all_plain(comments: Iterable[str]) -> bool:
    """Tell whether all can stand in a header as they are."""
    return all(map(_is_plain, comments))


def parse(comments: Iterable[str]) -> tuple[list[str], Notes]:
    """Separate a file's own comments from the notes. Notes that another program has cut up stay comments."""
    comments = list(comments)
    if not any(line.startswith(_MARK) for line in comments):
        return comments, {}
    try:
        notes = json.loads("".join(line[len(_MARK) :].strip() for line in comments if line.startswith(_MARK)))
    except ValueError:
        return comments, {}
    return [line for line in comments if not line.startswith(_MARK)], notes


def restore(columns: Columns, meta: Metadata, lists: dict[str, Ragged] | None = None) -> PointCloud:
    """Return the cloud that was written, from what was read: apply the notes among `meta.comments`."""
    comments, notes = parse(meta.comments)
    with checked():
        columns = {name: column for name, column in columns.items() if name not in notes.get("previews", ())}
        for recipe in notes.get("fields", ()):
            columns = _rebuild(columns, recipe)
            if recipe["name"] in columns and recipe["columns"][0] in meta.words:  # text has words under its own names
                meta = replace(meta, words=meta.words | {recipe["name"]: meta.words[recipe["columns"][0]]})
        for name, dtype in notes.get("types", {}).items():
            if name in columns and (cast := cast_exactly(columns[name], number_type(dtype))) is not None:
                columns[name] = cast
        columns = {name: columns[name] for name in notes.get("order", ()) if name in columns} | columns
        for index, comment in notes.get("comments", ()):
            comments.insert(index, str(comment))
        meta = _noted_metadata(replace(meta, comments=tuple(comments)), notes, len(columns["x"]))
    cloud = PointCloud(columns, meta, lists or {})
    return replace(cloud, meta=replace(meta, words=words_of(cloud))) if meta.words else cloud


@contextmanager
def checked() -> Iterator[None]:
    """Turn whatever applying damaged notes raises into one error."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, zlib.error) as error:
        raise PcctoolError(f"its comments that start with {_MARK.strip()} are damaged; delete them") from error


def _rebuild(columns: Columns, recipe: Notes) -> Columns:
    names, rests = recipe["columns"], recipe.get("rests", {})
    used = {*names, *rests.values()}
    if not used <= columns.keys() or recipe["name"] in columns.keys() - used:
        return columns
    parts = []
    for name in names:
        part = cast_exactly(columns[name], number_type(recipe["type"]))
        if part is None:
            return columns
        parts.append(part + columns[rests[name]].astype(part.dtype) if name in rests else part)
    rebuilt = {}
    for name, column in columns.items():
        if name == names[0]:
            rebuilt[str(recipe["name"])] = np.stack(parts, axis=1) if recipe.get("split") else parts[0]
        elif name not in used:
            rebuilt[name] = column
    return rebuilt


def _noted_metadata(meta: Metadata, notes: Notes, count: int) -> Metadata:
    found: dict[str, Any] = {"obj_info": meta.obj_info + tuple(map(str, notes.get("obj_info", ())))}
    found["words"] = meta.words | {name: tuple(map(str, words)) for name, words in notes.get("words", {}).items()}
    if len(notes.get("viewpoint", ())) == 7:
        found["viewpoint"] = tuple(map(float, notes["viewpoint"]))
    height, width = map(int, notes.get("organised", (0, 0)))
    if height > 0 and height * width == count:
        found["organised"] = (height, width)
    found["elements"] = meta.elements | {
        name: {key: np.array(values, number_type(dtype)) for key, (dtype, values) in element.items()}
        for name, element in notes.get("elements", {}).items()
    }
    if las := notes.get("las"):
        template = zlib.decompressobj().decompress(base64.b64decode(las["header"]), _LAS_HEADER_LIMIT)
        (sx, sy, sz), (ox, oy, oz) = map(float, las["scale"]), map(float, las["offset"])
        found["las"] = LasHeader((sx, sy, sz), (ox, oy, oz), template)
    return replace(meta, **found)


def number_type(name: str) -> np.dtype:
    """Return the type that a note names; it must be one of numbers."""
    if (dtype := np.dtype(name)).kind not in "biuf":
        raise TypeError(name)
    return dtype

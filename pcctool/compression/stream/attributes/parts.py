"""The attribute section: tiles of points, each with parts that hold some of the columns by one method."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from pcctool.compression.stream import tiles
from pcctool.compression.stream.attributes import continuous, labels
from pcctool.compression.stream.attributes.hierarchy import MOST_POINTS, Hierarchy
from pcctool.compression.stream.attributes.transform import Model
from pcctool.compression.stream.attributes.weight_file import load_model
from pcctool.compression.stream.columns.fields import decode_fields
from pcctool.compression.stream.wire import Reader, damaged, newer

# EXCEPTIONS are labels, a mask first, that replace the values of an earlier part where the mask is set.
SCALAR, COLOUR, NORMALS, LABELS, EXACT, EXCEPTIONS = range(6)
COMPONENTS = {SCALAR: 1, COLOUR: 3, NORMALS: 3}
_FEWEST_TILE_BITS = 8


class Tile:
    """Points that are coded together, and what the coders derive from their positions."""

    def __init__(self, xyz: np.ndarray, model: Model) -> None:
        self.tree, self.model = Hierarchy.of(xyz), model
        self.order = functools.cache(functools.partial(labels.Order.of, self.tree))

    def anchors(self, shift: int) -> np.ndarray:
        """Return the points as the field coder wants them, without their lowest bits."""
        return self.tree.centres[self.tree.leaves, :3].astype(np.int64) >> shift


class Part(NamedTuple):
    """Some columns of a tile."""

    method: int
    columns: tuple[int, ...]  # their places among the flat columns after x, y and z
    data: bytes


def read_attributes(data: bytes, dtypes: list[np.dtype], xyz: np.ndarray) -> list[np.ndarray]:
    """Return a column of each type, for the (N, 3) points that D-PCC gave."""
    reader = Reader(data)
    model, tile_bits = load_model(reader.uint()), reader.uint(MOST_POINTS.bit_length() - 1)
    if tile_bits < _FEWEST_TILE_BITS or not np.isfinite(xyz).all():
        raise damaged("its points cannot be cut into tiles")
    jobs = [(rows, _read_parts(reader, dtypes)) for rows in tiles.split(xyz, 1 << tile_bits)]
    reader.finish()
    columns = [np.empty(len(xyz), dtype) for dtype in dtypes]

    def decode(job: tuple[np.ndarray, list[Part]]) -> None:
        rows, parts = job
        tile = Tile(xyz.take(rows, axis=0), model)
        for part, values in zip(parts, tiles.in_parallel(functools.partial(_decode, tile, dtypes), parts), strict=True):
            where = np.flatnonzero(values.pop(0)) if part.method == EXCEPTIONS else slice(None)
            for index, column in zip(part.columns, values, strict=True):
                columns[index][rows[where]] = column[where]

    tiles.in_parallel(decode, jobs)
    return columns


def _read_parts(reader: Reader, dtypes: list[np.dtype]) -> list[Part]:
    """Read the parts of a tile, which give each column once, and its exceptions at most once after that."""
    parts: list[Part] = []
    given: set[int] = set()
    amended: set[int] = set()
    for _ in range(reader.uint(2 * len(dtypes))):
        if (method := reader.uint()) > EXCEPTIONS:
            raise newer(f"attribute method {method}")
        count = COMPONENTS.get(method) or reader.uint(len(dtypes))
        columns = tuple(reader.uint(len(dtypes) - 1) for _ in range(count))
        taken = amended if method == EXCEPTIONS else given
        expected = len(taken) + count
        taken.update(columns)
        if not count or len(taken) != expected or not given.issuperset(columns):
            raise damaged("a field is stored twice, or amended before it is stored")
        if method in COMPONENTS and len({dtypes[index] for index in columns}) > 1:
            raise damaged("the components of a field differ in type")
        if method in COMPONENTS and dtypes[columns[0]].kind not in ("f" if method == NORMALS else "iuf"):
            raise damaged("a field's type does not suit its method")
        parts.append(Part(method, columns, reader.blob()))
    if len(given) < len(dtypes):
        raise damaged("a field is missing")
    return parts


def _decode(tile: Tile, all_dtypes: list[np.dtype], part: Part) -> list[np.ndarray]:
    reader, dtypes = Reader(part.data), [all_dtypes[index] for index in part.columns]
    with np.errstate(all="ignore"):
        if part.method in (SCALAR, COLOUR):
            columns = continuous.read_scalar_or_colour(reader, tile.tree, tile.model, dtypes)
        elif part.method == NORMALS:
            columns = continuous.read_normals(reader, tile.tree, tile.model, dtypes[0])
            if reader.remaining:  # a label that flips some
                flips = labels.read_labels(reader, tile.order(), [np.dtype(np.uint8)])[0]
                columns = [np.where(flips, -column, column) for column in columns]
        elif part.method == EXACT:
            anchors = tile.anchors(reader.uint(63))
            columns = decode_fields(reader.rest(), dtypes, anchors)
        else:
            mask = [np.dtype(np.uint8)] * (part.method == EXCEPTIONS)
            columns = labels.read_labels(reader, tile.order(), mask + dtypes)
    reader.finish()
    return columns

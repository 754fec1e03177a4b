"""Bounded mode: every point moves to the centre of a cell, at most a given distance away.

The cells go into an octree or stay in the order of the scan. A point that no cell is near enough to,
such as one with a NaN or one so far out that its type is too coarse, is stored exactly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.stream.columns.packing import unpack
from pcctool.compression.stream.columns.scales import Scale
from pcctool.compression.stream.columns.table import read_table
from pcctool.compression.stream.container import Header
from pcctool.compression.stream.modes.exact import finish_cloud, read_in_order
from pcctool.compression.stream.wire import Reader, damaged, newer

IN_ORDER, OCTREE = range(2)


def read_bounded(reader: Reader, header: Header) -> PointCloud:
    """Read the points in either layout."""
    schema, count = header.schema, header.points
    if (layout := reader.uint()) == IN_ORDER:
        return read_in_order(reader, header)
    if layout != OCTREE:
        raise newer(f"point layout {layout}")
    axes, first = tuple(Scale.read(reader) for _ in AXES), [reader.sint() for _ in AXES]
    placed = reader.uint(count)
    cells, others = (_read_fast_octree if header.fast else _read_octree)(reader, placed, schema.other_types)
    for column, start in zip(cells.T, first, strict=True):
        column += start
    with np.errstate(all="ignore"):
        columns = cell_centres(axes, cells, schema.axis_types) + others
    if placed < count:
        strays = read_table(reader, [column.dtype for column in columns], count - placed)
        columns = [np.concatenate(pair) for pair in zip(columns, strays, strict=True)]
    return finish_cloud(reader, schema, columns)


def _read_octree(reader: Reader, placed: int, dtypes: list[np.dtype]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each point's cell, and its other columns."""
    from pcctool.compression.stream.columns.fields import decode_fields
    from pcctool.compression.stream.octree.decoding import decode_cells

    cells = decode_cells(reader.blob(), placed)
    if len(cells) < placed:
        cells = np.repeat(cells, _checked(unpack(reader, len(cells)), placed), axis=0)
    return cells, decode_fields(reader.blob(), dtypes, cells)


def _read_fast_octree(reader: Reader, placed: int, dtypes: list[np.dtype]) -> tuple[np.ndarray, list[np.ndarray]]:
    from pcctool.compression.stream.fast.octree import decode_fast_cells

    cells = decode_fast_cells(reader.blob(), placed)
    if len(cells) < placed:
        repeats = read_table(reader, [np.dtype(np.int64)], len(cells))[0]
        cells = cells.T.take(np.arange(len(cells)).repeat(_checked(repeats, placed)), axis=1).T
    return cells, read_table(reader, dtypes, placed)


def _checked(repeats: np.ndarray, placed: int) -> np.ndarray:
    if repeats.min(initial=1) < 1 or repeats.sum(dtype=np.float64) != placed:
        raise damaged("the points in the cells do not add up")
    return repeats


def cell_centres(axes: Sequence[Scale], cells: np.ndarray, dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
    """Return the x, y and z of (N, 3) cells."""
    return [axes[axis].values(np.ascontiguousarray(cells[:, axis]), dtypes[axis]) for axis in range(3)]

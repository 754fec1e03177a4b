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
    from pcctool.compression.stream.columns.fields import decode_fields
    from pcctool.compression.stream.octree.decoding import decode_cells

    axes, first = tuple(Scale.read(reader) for _ in AXES), [reader.sint() for _ in AXES]
    placed = reader.uint(count)
    cells = decode_cells(reader.blob(), placed)
    if len(cells) < placed:
        repeats = unpack(reader, len(cells))
        if repeats.min(initial=1) < 1 or repeats.sum(dtype=np.float64) != placed:
            raise damaged("the points in the cells do not add up")
        cells = np.repeat(cells, repeats, axis=0)
    others = decode_fields(reader.blob(), schema.other_types, cells)
    cells += first
    with np.errstate(all="ignore"):
        columns = cell_centres(axes, cells, schema.axis_types) + others
    if placed < count:
        strays = read_table(reader, [column.dtype for column in columns], count - placed)
        columns = [np.concatenate(pair) for pair in zip(columns, strays, strict=True)]
    return finish_cloud(reader, schema, columns)


def cell_centres(axes: Sequence[Scale], cells: np.ndarray, dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
    """Return the x, y and z of (N, 3) cells."""
    return [axes[axis].values(np.ascontiguousarray(cells[:, axis]), dtypes[axis]) for axis in range(3)]

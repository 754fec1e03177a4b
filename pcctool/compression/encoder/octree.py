"""Coding a set of integer cells as an octree."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pcctool.compression.stream.octree import levels, occupancy
from pcctool.compression.stream.octree.decoding import MAX_TILE
from pcctool.compression.stream.octree.level_memory import CAMERA, NO_SENSOR, SPINNING
from pcctool.compression.stream.octree.models import FULL, Layout, Model, model_weights
from pcctool.compression.stream.rangecoder import Coder
from pcctool.compression.stream.tiles import for_cores, in_parallel
from pcctool.compression.stream.wire import Writer


def encode_cells(
    cells: np.ndarray, *, sensor: np.ndarray | None = None, body_centred: bool = False, model: Model = FULL
) -> tuple[bytes, np.ndarray]:
    """Code (N, 3) distinct int64 cells from 0 to 2^61. Return the bytes and the order in which the rows will decode.

    `sensor` is where the scan's own origin lies, in cells: a hint that shrinks LiDAR sweeps and depth images.
    `body_centred` promises that each cell's three coordinates are all even or all odd.
    """
    layout = plan(model, cells, sensor, body_centred)
    parts = for_cores(cells, MAX_TILE, model.halve_above)
    coded = in_parallel(lambda rows: _encode_tile(cells.take(rows, axis=0), layout), parts)
    writer = Writer().uint(model.number).uint(layout.depth).uint(layout.lattice + layout.sensor_kind)
    for coordinate in layout.sensor if layout.sensor_kind else ():
        writer.sint(coordinate)
    for rows, (data, leaves) in zip(parts, coded, strict=True):
        writer.uint(len(rows)).blob(data)
        rows[leaves] = rows.copy()
    return writer.getvalue(), np.concatenate([np.zeros(0, np.int64), *parts])


def plan(model: Model, cells: np.ndarray, sensor: np.ndarray | None, body_centred: bool) -> Layout:
    """Size the tree, and guess the kind of sensor: a camera sees one side only, and a far origin is no sensor."""
    top = int(cells.max(initial=0))
    lattice = occupancy.BODY_CENTRED if body_centred else occupancy.CUBIC
    if sensor is None or not np.abs(sensor).max() < 16 * top < 1 << 24:
        return Layout(model, top.bit_length(), lattice, NO_SENSOR, (0, 0, 0))
    one_side = sensor[2] <= cells[:, 2].min() + 1 or sensor[2] >= cells[:, 2].max() - 1
    kind = CAMERA if one_side else SPINNING
    return Layout(model, top.bit_length(), lattice, kind, tuple(round(coordinate) for coordinate in sensor))


def walk_levels(cells: np.ndarray, layout: Layout, leaves: np.ndarray) -> Iterator[levels.Nodes]:
    """Yield each level, from the root. `leaves`, int32 zeros, ends as each cell's decoded row."""
    walk = levels.walk(cells, layout.depth, leaves, leaves=False, root=layout.model.root, descend=layout.model.descend)
    for index, (level, children) in enumerate(walk):
        yield layout.nodes(level, children, layout.depth - 1 - index)


def _encode_tile(cells: np.ndarray, layout: Layout) -> tuple[bytes, np.ndarray]:
    coder, leaves = Coder(), np.zeros(len(cells), np.int32)
    tile = occupancy.TileCoder(coder, layout.model.number, model_weights(layout.model))
    for nodes in walk_levels(cells, layout, leaves):
        tile.code_level(nodes)
    return coder.finish(), leaves

"""Reading an octree's bytes back into its cells."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.octree import occupancy
from pcctool.compression.stream.octree.level_memory import CAMERA
from pcctool.compression.stream.octree.models import MODELS, Layout, model_weights
from pcctool.compression.stream.rangecoder import Coder
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Reader, damaged, newer

MAX_DEPTH = 61
MAX_TILE = 1 << 19


def decode_cells(data: bytes, limit: int = 2**31) -> np.ndarray:
    """Return the (N, 3) int64 cells. Data that claims more than `limit` of them is refused."""
    reader = Reader(data)
    if (model := reader.uint()) not in MODELS:
        raise newer(f"octree model {model}")
    depth, kinds = reader.uint(MAX_DEPTH), reader.uint(occupancy.BODY_CENTRED + CAMERA)
    kind = kinds % occupancy.BODY_CENTRED
    sensor = tuple(reader.sint() if kind else 0 for _ in range(3))
    if kind > CAMERA or (kind and max(*map(abs, sensor), 1 << depth) > 1 << 24):
        raise damaged("the sensor is out of range")
    layout = Layout(MODELS[model], depth, kinds - kind, kind, sensor)
    parts = []
    while reader.remaining:
        parts.append((reader.uint(min(MAX_TILE, limit)), reader.blob()))
        limit -= parts[-1][0]
    decoded = in_parallel(lambda part: _decode_tile(*part, layout), parts)
    return np.concatenate([np.zeros((0, 3), np.int64), *decoded])


def _decode_tile(count: int, data: bytes, layout: Layout) -> np.ndarray:
    coder, level = Coder(data), layout.model.root()
    tile = occupancy.TileCoder(coder, layout.model.number, model_weights(layout.model))
    for height in reversed(range(layout.depth)):
        children = np.zeros(len(level.cells), np.uint8)
        tile.code_level(layout.nodes(level, children, height))
        if np.bitwise_count(children).sum() > count:
            raise damaged("a tile holds more cells than it declares")
        level = layout.model.descend(level, children, with_near=height > 0)[0]
    coder.check()
    if len(level.cells) != count:
        raise damaged("a tile holds fewer cells than it declares")
    return level.cells

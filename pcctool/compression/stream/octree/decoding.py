"""Reading an octree's bytes back into its cells."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.octree import full_context, occupancy
from pcctool.compression.stream.octree.models import MODELS, Layout, model_weights
from pcctool.compression.stream.rangecoder import Coder
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Reader, damaged, newer
from pcctool.runtime.arrays import aligned

MAX_DEPTH = 61
MAX_TILE = 1 << 19


def decode_cells(data: bytes, limit: int = 2**31) -> np.ndarray:
    """Return the (N, 3) int64 cells. Data that claims more than `limit` of them is refused."""
    reader = Reader(data)
    if (model := reader.uint()) not in MODELS:
        raise newer(f"octree model {model}")
    depth, kinds = reader.uint(MAX_DEPTH), reader.uint(occupancy.BODY_CENTRED + full_context.CAMERA)
    sensor = tuple(reader.sint() if kinds % 4 else 0 for _ in range(3))
    if kinds % 4 > full_context.CAMERA or (kinds % 4 and max(*map(abs, sensor), 1 << depth) > 1 << 24):
        raise damaged("the sensor is out of range")
    layout = Layout(MODELS[model], depth, kinds - kinds % 4, kinds % 4, sensor)
    parts = []
    while reader.remaining:
        parts.append((reader.uint(min(MAX_TILE, limit)), reader.blob()))
        limit -= parts[-1][0]
    decoded = in_parallel(lambda part: _decode_tile(*part, layout), parts)
    return np.concatenate([np.zeros((0, 3), np.int64), *decoded])


def _decode_tile(count: int, data: bytes, layout: Layout) -> np.ndarray:
    coder, weights, level = Coder(data), aligned(model_weights(layout.model)), layout.model.root()
    for height in reversed(range(layout.depth)):
        children = np.zeros(len(level.cells), np.uint8)
        occupancy.code_level(coder, weights, level, children, *layout.at(height))
        if np.bitwise_count(children).sum() > count:
            raise damaged("a tile holds more cells than it declares")
        level = layout.model.descend(level, children, with_near=height > 0)[0]
    coder.check()
    if len(level.cells) != count:
        raise damaged("a tile holds fewer cells than it declares")
    return level.cells

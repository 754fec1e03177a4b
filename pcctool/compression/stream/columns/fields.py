"""The field coder: columns without loss, each row predicted from the nearest points coded before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcctool.compression.stream.columns.block import Block, read_columns
from pcctool.compression.stream.columns.references import in_space
from pcctool.compression.stream.tiles import for_cores, in_parallel
from pcctool.compression.stream.wire import Reader


def decode_fields(data: bytes, dtypes: Sequence[np.dtype], anchors: np.ndarray) -> list[np.ndarray]:
    """Return a column of each type."""
    reader = Reader(data)
    parts = [(tile, Reader(reader.blob())) for tile in (field_tiles(anchors) if dtypes else [])]
    reader.finish()
    columns = [np.empty(len(anchors), dtype) for dtype in dtypes]

    def decode(part: tuple[np.ndarray, Reader]) -> None:
        (block, rows), source = tile_block(part[0], anchors), part[1]
        for column, values in zip(columns, read_columns(source, block, dtypes), strict=True):
            column[rows] = values
        source.finish()

    in_parallel(decode, parts)
    return columns


def field_tiles(anchors: np.ndarray) -> list[np.ndarray]:
    """The decoder repeats this split, so its limits are part of the format."""
    return for_cores(anchors, 1 << 18, halve_above=1 << 16)


def tile_block(tile: np.ndarray, anchors: np.ndarray) -> tuple[Block, np.ndarray]:
    """Return the block of a tile and its rows in the order in which they are coded."""
    near, order = in_space(anchors.take(tile, axis=0))
    return Block(len(tile), lambda: near), tile[order]

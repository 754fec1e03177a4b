"""The field coder: columns without loss, each row predicted from the nearest points coded before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcctool.compression import choices, neighbours, tiles
from pcctool.compression.block import Block, read_columns
from pcctool.compression.wire import Reader, Writer


def encode_fields(columns: Sequence[np.ndarray], anchors: np.ndarray) -> bytes:
    """Code (N,) columns. `anchors` are the rows' (N, 3) int64 positions, which the decoder must have to the bit."""

    def encode(tile: np.ndarray) -> bytes:
        (block, rows), writer = _block(tile, anchors), Writer()
        choices.write_columns(writer, block, [column[rows] for column in columns], {}, has_xyz=False)
        return writer.getvalue()

    writer = Writer()
    for data in tiles.in_parallel(encode, _tiles(anchors) if columns else []):
        writer.blob(data)
    return writer.getvalue()


def decode_fields(data: bytes, dtypes: Sequence[np.dtype], anchors: np.ndarray) -> list[np.ndarray]:
    """Return a column of each type."""
    reader = Reader(data)
    parts = [(tile, Reader(reader.blob())) for tile in (_tiles(anchors) if dtypes else [])]
    reader.finish()
    columns = [np.empty(len(anchors), dtype) for dtype in dtypes]

    def decode(part: tuple[np.ndarray, Reader]) -> None:
        (block, rows), source = _block(part[0], anchors), part[1]
        for column, values in zip(columns, read_columns(source, block, dtypes), strict=True):
            column[rows] = values
        source.finish()

    tiles.in_parallel(decode, parts)
    return columns


def _tiles(anchors: np.ndarray) -> list[np.ndarray]:
    """The decoder repeats this split, so its limits are part of the format."""
    return tiles.for_cores(anchors, 1 << 18, halve_above=1 << 16)


def _block(tile: np.ndarray, anchors: np.ndarray) -> tuple[Block, np.ndarray]:
    """Return the block of a tile and its rows in the order in which they are coded."""
    near, order = neighbours.in_space(anchors.take(tile, axis=0))
    return Block(len(tile), lambda: near), tile[order]

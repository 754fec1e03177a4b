"""Writing columns that are predicted from the nearest points."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcctool.compression.encoder.columns.choices import write_columns
from pcctool.compression.stream.columns.fields import field_tiles, tile_block
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer


def encode_fields(columns: Sequence[np.ndarray], anchors: np.ndarray) -> bytes:
    """Code (N,) columns. `anchors` are the rows' (N, 3) int64 positions, which the decoder must have to the bit."""

    def encode(tile: np.ndarray) -> bytes:
        (block, rows), writer = tile_block(tile, anchors), Writer()
        write_columns(writer, block, [column[rows] for column in columns], {}, has_xyz=False)
        return writer.getvalue()

    writer = Writer()
    for data in in_parallel(encode, field_tiles(anchors) if columns else []):
        writer.blob(data)
    return writer.getvalue()

"""One D-PCC encoding of a cloud at given settings, and its bytes."""

from __future__ import annotations

import functools

import numpy as np

from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.encoder.dpcc.side_writer import SideWriter
from pcctool.compression.encoder.octree import encode_cells
from pcctool.compression.stream.dpcc.network import Network
from pcctool.compression.stream.dpcc.payload import Encoding, Frame
from pcctool.compression.stream.dpcc.synthesis import TILE, synthesise
from pcctool.compression.stream.octree.models import FULL, QUICK
from pcctool.compression.stream.wire import Writer

# With more voxels than this, and fewer points in each, the full octree model would take most of the decoder's time.
_FEW_VOXELS, _LEAST_LOAD = 10_000, 4


def encode_at(
    network: Network, xyz: np.ndarray, spacing: float, size: float, tuning: analysis.Tuning
) -> tuple[Encoding, np.ndarray]:
    """Encode (N, 3) points with voxels of `size` spacings. Also return the (M, 3) points that will decode."""
    frame = Frame.around(xyz, size * spacing)
    binned = analysis.Binned.of(xyz, frame.size, frame.origin)
    load = len(xyz) / len(binned.skeleton)
    binned = binned.simplified(tuning.pruning * analysis.usual_price(load))
    skeleton, counts, order = binned.skeleton, binned.counts, np.argsort(binned.voxel, kind="stable")
    tiles = skeleton.tiles(TILE)
    ends = np.cumsum([counts[skeleton.rows(tile)].sum() for tile in tiles])

    def describe(tile: range, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = skeleton.rows(tile)
        offsets, voxel = binned.offsets[members], binned.voxel[members] - rows.start
        return analysis.statistics(offsets, voxel, counts[rows], load), skeleton.block_of(tile)

    sides = [
        SideWriter(network, functools.partial(describe, tile, members), counts[skeleton.rows(tile)], load)
        for tile, members in zip(tiles, np.split(order, ends[:-1]), strict=True)
    ]
    style = analysis.style(load, size, tuning)
    decoded = frame.restore(synthesise(network, skeleton, style, sides))
    return Encoding(frame, style, skeleton, [(side.points, side.getvalue()) for side in sides]), decoded


def payload_bytes(encoding: Encoding) -> bytes:
    """Return the bytes. The container has the total count, so the last tile needs neither count nor length."""
    writer = Writer()
    encoding.frame.write(writer)
    cells = encoding.skeleton.cells(encoding.skeleton.whole)
    fine = len(cells) > max(_FEW_VOXELS, sum(points for points, _ in encoding.tiles) / _LEAST_LOAD)
    sensor, model = -np.array(encoding.frame.origin, float), QUICK if fine else FULL
    writer.raw(encoding.style.tobytes()).blob(encode_cells(cells, sensor=sensor, model=model)[0])
    for points, data in encoding.tiles[:-1]:
        writer.uint(points).blob(data)
    return writer.raw(encoding.tiles[-1][1]).getvalue()

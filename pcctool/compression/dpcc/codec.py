"""One D-PCC encoding of a cloud at given settings, and its bytes. docs/dpcc.md has the layout."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcctool.compression import octree
from pcctool.compression.container import ANCHOR_BITS
from pcctool.compression.dpcc import analysis
from pcctool.compression.dpcc.network import STYLE, Network
from pcctool.compression.dpcc.sides import SideReader, SideWriter
from pcctool.compression.dpcc.skeleton import Skeleton
from pcctool.compression.dpcc.synthesis import REACH, TILE, synthesise
from pcctool.compression.wire import Reader, Writer, damaged

MAX_CELL = 2**50  # how many voxels a point may lie from zero
# With more voxels than this, and fewer points in each, the full octree model would take most of the decoder's time.
_FEW_VOXELS, _LEAST_LOAD = 10_000, 4


class Frame(NamedTuple):
    """Where the voxels lie: the centre of a cell is at (cell + origin) * size."""

    size: float  # has eight significant bits
    origin: tuple[int, ...]

    @classmethod
    def around(cls, xyz: np.ndarray, size: float) -> Frame:
        """Return a frame of about this voxel size that leaves one empty cell below the points."""
        fraction, exponent = math.frexp(size)
        size = math.ldexp(round(fraction * 256), exponent - 8)
        return cls(size, tuple(round(column.min() / size) - 1 for column in xyz.T))

    def write(self, writer: Writer) -> None:
        fraction, exponent = math.frexp(self.size)
        writer.uint(int(fraction * 256) - 128).sint(exponent)
        for cell in self.origin:
            writer.sint(cell)

    @classmethod
    def read(cls, reader: Reader) -> Frame:
        fraction, exponent, origin = reader.uint(127) + 128, reader.sint(), tuple(reader.sint() for _ in range(3))
        if not -1000 < exponent < 900 or max(map(abs, origin)) > MAX_CELL:
            raise damaged("the voxel size or the origin is out of range")
        return cls(math.ldexp(fraction, exponent - 8), origin)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Turn (M, 3) points from voxel units into the scan's, in place."""
        for column, origin in zip(points.T, self.origin, strict=True):  # several times quicker than by rows of three
            column += origin
        points *= self.size
        return points

    def anchors(self, xyz: np.ndarray, coarsening: int) -> np.ndarray:
        """Return decoded points as small non-negative int64 positions, the context in which their fields are coded."""
        anchors = np.empty(xyz.shape, np.int64)
        for axis, origin in enumerate(self.origin):
            anchors[:, axis] = (xyz[:, axis] / self.size - origin + REACH + 1) * (1 << ANCHOR_BITS - coarsening)
        return anchors


@dataclass(frozen=True)
class Encoding:
    """All that a payload holds, before the skeleton is coded."""

    frame: Frame
    style: np.ndarray  # (STYLE,) int8
    skeleton: Skeleton
    tiles: list[tuple[int, bytes]]  # each tile's point count and side information

    def payload(self) -> bytes:
        """Return the bytes. The container has the total count, so the last tile needs neither count nor length."""
        writer = Writer()
        self.frame.write(writer)
        cells = self.skeleton.cells(self.skeleton.whole)
        fine = len(cells) > max(_FEW_VOXELS, sum(points for points, _ in self.tiles) / _LEAST_LOAD)
        sensor, model = -np.array(self.frame.origin, float), octree.QUICK if fine else octree.FULL
        writer.raw(self.style.tobytes()).blob(octree.encode_cells(cells, sensor=sensor, model=model)[0])
        for points, data in self.tiles[:-1]:
            writer.uint(points).blob(data)
        return writer.raw(self.tiles[-1][1]).getvalue()

    def points(self, network: Network) -> np.ndarray:
        """Return the (M, 3) points that it decodes to."""
        voxels = (len(self.skeleton.places[self.skeleton.rows(tile)]) for tile in self.skeleton.tiles(TILE))
        sides = [SideReader(data, points, count) for (points, data), count in zip(self.tiles, voxels, strict=True)]
        return self.frame.restore(synthesise(network, self.skeleton, self.style, sides))


def most_points(voxels: int) -> int:
    """Return how many points a skeleton may stand for, so that a few bytes cannot ask for all the memory there is."""
    return min((1 << 22) + 4096 * voxels, 2**31 - 1)


def encode(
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


def decode(network: Network, payload: bytes, count: int) -> tuple[np.ndarray, Frame]:
    """Return the (count, 3) points of a payload, and their frame."""
    reader = Reader(payload)
    frame, style = Frame.read(reader), np.frombuffer(reader.raw(STYLE), np.int8)
    cells = octree.decode_cells(reader.blob(), count)
    if not len(cells) or count > most_points(len(cells)) or cells.max() > 2 * MAX_CELL:
        raise damaged(f"its skeleton of {len(cells):,} voxels cannot stand for {count:,} points")
    skeleton, sides = Skeleton.of(cells)[0], []
    del cells
    tiles = skeleton.tiles(TILE)
    for tile in tiles:
        points, data = (count, reader.rest()) if tile is tiles[-1] else (reader.uint(count), reader.blob())
        sides.append((points, data))
        count -= points
    return Encoding(frame, style, skeleton, sides).points(network), frame

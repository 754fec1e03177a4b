"""Reading D-PCC's payload: a frame, a skeleton of voxels and each tile's side information.

docs/dpcc.md has the layout.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.container import ANCHOR_BITS
from pcctool.compression.stream.dpcc.network import STYLE, Network
from pcctool.compression.stream.dpcc.portable import PortableNetwork
from pcctool.compression.stream.dpcc.sides import SideReader
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.compression.stream.dpcc.synthesis import REACH, TILE, synthesise
from pcctool.compression.stream.dpcc.weight_files import weights_for
from pcctool.compression.stream.octree.decoding import decode_cells
from pcctool.compression.stream.wire import Reader, Writer, damaged

MAX_CELL = 2**50  # how many voxels a point may lie from zero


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

    def points(self, network: Network) -> np.ndarray:
        """Return the (M, 3) points that it decodes to."""
        voxels = (len(self.skeleton.places[self.skeleton.rows(tile)]) for tile in self.skeleton.tiles(TILE))
        sides = [SideReader(data, points, count) for (points, data), count in zip(self.tiles, voxels, strict=True)]
        return self.frame.restore(synthesise(network, self.skeleton, self.style, sides))


def most_points(voxels: int) -> int:
    """Return how many points a skeleton may stand for, so that a few bytes cannot ask for all the memory there is."""
    return min((1 << 22) + 4096 * voxels, 2**31 - 1)


def read_payload(network: Network, payload: bytes, count: int) -> tuple[np.ndarray, Frame]:
    """Return the (count, 3) points of a payload, and their frame."""
    reader = Reader(payload)
    frame, style = Frame.read(reader), np.frombuffer(reader.raw(STYLE), np.int8)
    cells = decode_cells(reader.blob(), count)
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


def decode_geometry(payload: bytes, count: int, weights_id: bytes, weights: Path | None) -> tuple[np.ndarray, Frame]:
    """Return the points of a payload and their frame, with the weights that the stream names."""
    return read_payload(PortableNetwork(weights_for(weights_id, weights)), payload, count)

"""From a skeleton and its tiles' side information to points. The encoder runs this too, and so knows its error."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.dpcc.dense import Listed
from pcctool.compression.stream.dpcc.network import LATENTS, Network, setting
from pcctool.compression.stream.dpcc.portable import exp
from pcctool.compression.stream.dpcc.sides import Sides
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.compression.stream.tiles import in_parallel
from pcctool.runtime.arrays import keep_freed_memory
from pcctool.runtime.jit import jit

TILE = 8192  # voxels
_CHUNK = 16_384  # about the most points to grow at once
_MESSAGE_STEPS = 256  # per unit; all tiles' messages are held at once, so they are rounded to 16 bits
_MOST_DISTINCT = 4096  # points of one voxel; any more are repeats
REACH = 3  # no point is further from its voxel's centre along any axis
_MIDDLE = np.pad(np.arange(27, dtype=np.uint8).reshape(3, 3, 3), 1, constant_values=27).ravel()


def synthesise(network: Network, skeleton: Skeleton, style: np.ndarray, sides: Sequence[Sides]) -> np.ndarray:
    """Return (M, 3) float64 points in voxel units. Voxels see across tile borders, so tiles leave no seams."""
    tiles = skeleton.tiles(TILE)
    starts = np.cumsum([0, *(side.points for side in sides)])
    messages = np.empty((len(skeleton), network.widths.message), np.int16)
    latents = np.empty((len(skeleton), sum(LATENTS.values())), np.int8)
    points = np.empty((starts[-1], 3))

    def look(tile: range, ends: np.ndarray, slots: np.ndarray) -> tuple[Listed, np.ndarray]:
        occupied = Listed(ends, slots, np.ones((len(slots), 1), np.float32), 125)
        return occupied, setting(skeleton.places[skeleton.rows(tile)], style)

    def absorb(i: int) -> None:
        rows, seen = skeleton.rows(tiles[i]), look(tiles[i], *skeleton.around(tiles[i], 2)[:2])
        message, *known = network.absorb(seen, skeleton.block_of(tiles[i]), sides[i].latents)
        messages[rows] = np.rint(np.fmin(np.fmax(np.ascontiguousarray(message), -127), 127) * _MESSAGE_STEPS)
        latents[rows] = 2 * np.hstack(known)

    def grow(i: int) -> None:
        ends, slots, voxels = skeleton.around(tiles[i], 2)
        heard_ends, heard_slots = np.zeros_like(ends), np.empty_like(slots)
        _keep_middle(ends, slots, voxels, heard_ends, heard_slots)
        said = messages.take(voxels[: heard_ends[-1]], axis=0).astype(np.float32)
        said *= 1 / _MESSAGE_STEPS
        heard = Listed(heard_ends, heard_slots, said, 27)
        known = latents[skeleton.rows(tiles[i])] * np.float32(0.5)
        features, density = network.synthesise(look(tiles[i], ends, slots), heard, known)
        counts = _apportion(density, sides[i].corrections(density), sides[i].points)
        _place(network, features, counts, skeleton.cells(tiles[i]), points[starts[i] : starts[i + 1]])

    keep_freed_memory()
    in_parallel(absorb, range(len(tiles)))
    in_parallel(grow, range(len(tiles)))
    return points


@jit
def _keep_middle(
    ends: np.ndarray, slots: np.ndarray, voxels: np.ndarray, kept_ends: np.ndarray, kept_slots: np.ndarray
) -> None:
    """List the 3 x 3 x 3 middle of each window. Its voxels move to the front of `voxels`."""
    count = unsigned(0)
    for row in range(1, len(ends)):
        for entry in range(unsigned(ends[row - 1]), unsigned(ends[row])):
            slot = _MIDDLE[slots[entry]]
            kept_slots[count], voxels[count] = slot, voxels[entry]
            count += unsigned(slot < 27)
        kept_ends[row] = count


def _apportion(density: np.ndarray, corrections: np.ndarray, points: int) -> np.ndarray:
    """Give each voxel one point, and the rest in proportion to its density, by largest remainder."""
    density = density.astype(np.float64)
    density[corrections[:, 0]] += corrections[:, 1] / 4
    weights = (exp(np.fmin(np.fmax(density, -9), 12)) * 2**14).astype(np.int64)
    counts, remainders = np.divmod(weights * (points - len(weights)), weights.sum())
    if left := points - len(weights) - counts.sum():
        least = np.partition(remainders, -left)[-left]
        counts += (larger := remainders > least)
        counts[np.flatnonzero(remainders == least)[: left - np.count_nonzero(larger)]] += 1
    return counts + 1


def _place(network: Network, features: np.ndarray, counts: np.ndarray, cells: np.ndarray, points: np.ndarray) -> None:
    """Fill `points` with each voxel's points in turn."""
    distinct, starts = np.minimum(counts, _MOST_DISTINCT), counts.cumsum() - counts
    ends = distinct.cumsum()
    chunks = -(-ends[-1] // _CHUNK)
    bounds = [0, *ends.searchsorted(np.arange(1, chunks) * ends[-1] // chunks), len(ends)]

    def work(chunk: slice) -> None:
        filled = starts[chunk].copy()
        for generation in network.grow(features[chunk], distinct[chunk]):
            _add_finished(generation.voxel, generation.offsets, generation.counts, cells[chunk], filled, points)

    in_parallel(work, map(slice, bounds, bounds[1:]))
    for voxel in np.flatnonzero(counts > distinct):
        own = points[starts[voxel] :][: counts[voxel]]
        own[:] = np.resize(own[:_MOST_DISTINCT], own.shape)


@jit
def _add_finished(
    voxel: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    cells: np.ndarray,
    filled: np.ndarray,
    points: np.ndarray,
) -> None:
    """Put each child that stands for one point after those that its voxel has."""
    for child in range(len(voxel)):
        if counts[child] == 1:
            for axis in range(3):
                offset = min(offsets[child, axis], REACH) if offsets[child, axis] > -REACH else -REACH  # NaN too
                points[filled[voxel[child]], axis] = cells[voxel[child], axis] + np.float64(offset)
            filled[voxel[child]] += 1

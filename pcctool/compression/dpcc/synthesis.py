"""From a skeleton and its tiles' side information to points. The encoder runs this too, and so knows its error."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcctool.compression.dpcc.exact import exp
from pcctool.compression.dpcc.network import LATENTS, MESSAGE, Network, neighbours, surroundings
from pcctool.compression.dpcc.sides import SideReader, SideWriter
from pcctool.compression.dpcc.skeleton import Skeleton
from pcctool.compression.tiles import in_parallel
from pcctool.jit import in_threads

TILE = 8192  # voxels
_CHUNK = 8192  # points grown at once
_MESSAGE_STEPS = 256  # per unit; all tiles' messages are held at once, so they are rounded to 16 bits
_MOST_DISTINCT = 4096  # points of one voxel; any more are repeats
REACH = 3  # no point is further from its voxel's centre along any axis


def synthesise(
    network: Network, skeleton: Skeleton, style: np.ndarray, sides: Sequence[SideReader | SideWriter]
) -> np.ndarray:
    """Return (M, 3) float64 points in voxel units. Voxels see across tile borders, so tiles leave no seams."""
    tiles = skeleton.tiles(TILE)
    starts = np.cumsum([0, *(side.points for side in sides)])
    messages = np.zeros((len(skeleton) + 1, MESSAGE), np.int16)  # the last row answers for empty cells
    latents = np.empty((len(skeleton), sum(LATENTS.values())), np.int8)
    points = np.empty((starts[-1], 3))

    def look(tile: range) -> tuple[np.ndarray, np.ndarray]:
        window = skeleton.window(tile, 2)
        return window, surroundings(window, skeleton.local_cells(tile), style / 32)

    def absorb(i: int) -> None:
        rows = skeleton.rows(tiles[i])
        message, *known = network.absorb(look(tiles[i])[1], skeleton.block_of(tiles[i]), sides[i].latents)
        messages[rows] = np.rint(np.fmin(np.fmax(message, -127), 127) * _MESSAGE_STEPS)
        latents[rows] = 2 * np.hstack(known)

    def grow(i: int) -> None:
        window, seen = look(tiles[i])
        around = network.array(messages.take(neighbours(window), axis=0).reshape(len(window), -1))
        around /= _MESSAGE_STEPS
        features, density = network.synthesise(seen, around, network.array(latents[skeleton.rows(tiles[i])] / 2))
        counts = _apportion(density, sides[i].corrections(density), sides[i].points)
        _place(network, features, counts, skeleton.cells(tiles[i]), points[starts[i] : starts[i + 1]], len(tiles) == 1)

    in_parallel(absorb, range(len(tiles)))
    in_parallel(grow, range(len(tiles)))
    return points


def _apportion(density: np.ndarray, corrections: np.ndarray, points: int) -> np.ndarray:
    """Give each voxel one point, and the rest in proportion to its density, by largest remainder."""
    density = density.astype(np.float64)
    density[corrections[:, 0]] += corrections[:, 1] / 4
    weights = (exp(np.fmin(np.fmax(density, -9), 12)) * 2**14).astype(np.int64)
    counts, remainders = np.divmod(weights * (points - len(weights)), weights.sum())
    counts[np.argsort(-remainders, kind="stable")[: points - len(weights) - counts.sum()]] += 1
    return counts + 1


def _place(
    network: Network, features: np.ndarray, counts: np.ndarray, cells: np.ndarray, points: np.ndarray, threads: bool
) -> None:
    """Fill `points` with each voxel's points in turn."""
    distinct, starts = np.minimum(counts, _MOST_DISTINCT), np.concatenate([[0], counts.cumsum()])
    bounds = np.flatnonzero(np.diff(distinct.cumsum() // _CHUNK, prepend=-1, append=-1))

    def work(first: int, stop: int) -> None:
        for low, high in zip(bounds[first:stop], bounds[first + 1 :], strict=False):
            generations = list(network.grow(features[low:high], distinct[low:high]))
            voxel = np.concatenate([generation.voxel[generation.counts == 1] for generation in generations])
            offsets = np.concatenate([generation.offsets[generation.counts == 1] for generation in generations])
            order, own = np.argsort(voxel, kind="stable"), counts[low:high]
            voxel = np.repeat(np.arange(high - low), own)
            rank = (np.arange(len(voxel)) - (own.cumsum() - own)[voxel]) % _MOST_DISTINCT
            rows = order[(distinct[low:high].cumsum() - distinct[low:high])[voxel] + rank]
            offsets = np.fmin(np.fmax(offsets.take(rows, axis=0), -REACH), REACH)
            points[starts[low] : starts[high]] = cells.take(low + voxel, axis=0) + offsets

    in_threads(work, len(bounds) - 1, grain=1 if threads else len(bounds))

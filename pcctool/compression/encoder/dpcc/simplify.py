"""The encoder's choice of skeleton: drop, add and move voxels wherever the bits saved outweigh the error.

Rate is modelled as a Markov random field fitted to the scan itself: flipping a cell changes the code length by the log
odds of its being occupied, given its 18 neighbours. Error is measured from each voxel's centroid to the nearest kept
centre. Every point keeps a voxel among the 27 around its own, so no region is ever dropped.
"""

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.runtime.jit import jit
from pcctool.runtime.lanes import kernel

_STEPS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
_AROUND = np.flatnonzero(np.isin(np.abs(_STEPS).sum(axis=1), (1, 2)))  # entries i and 17 - i are opposite
_FACE_BITS = sum(1 << bit for bit, step in enumerate(_STEPS[_AROUND]) if np.abs(step).sum() == 1)
_ROUNDS = 3
_TO_DECODED = 0.55  # the weight of the error from original to decoded points; the other direction has the rest
_LONE_BITS = 10.0


class _Cells(NamedTuple):
    """The F cells that are occupied or beside one. Those that hold points are sites."""

    near: np.ndarray  # (F, 27) the cells around each, or -1
    mass: np.ndarray  # (F,) its number of points
    centre: np.ndarray  # (F, 3) their centroid
    upkeep: np.ndarray  # (F,) the error of the points that it would put out if kept
    costs: np.ndarray  # (2^18,) by pattern, the price of keeping a cell
    kept: np.ndarray  # (F,) bool
    owner: np.ndarray  # (F,) the kept cell that stands for a site's points
    patterns: np.ndarray  # (F,) which of its 18 neighbours are kept, as bits


def simplify(cells: np.ndarray, counts: np.ndarray, centroids: np.ndarray, price: float) -> tuple[np.ndarray, ...]:
    """Return the cells to keep, at most one per point, and for each given cell the row that stands for its points.

    `cells` (V, 3) are distinct, `centroids` (V, 3) are relative to their centres, and a bit is worth `price` squared
    voxels of error.
    """
    field, rows = Skeleton.of((cells + _STEPS[[13, *_AROUND], None]).reshape(-1, 3))
    sites = rows[: len(cells)]
    near = field.window(field.whole, 1)
    mass, centre = np.zeros(len(field)), np.zeros((len(field), 3))
    mass[sites], centre[sites] = counts, centroids
    kept, owner = mass > 0, np.arange(len(field))
    patterns, upkeep = _survey(near, mass, centre)
    for _ in range(_ROUNDS):
        seen, odds = _fit_odds(patterns, kept)
        costs = np.full(1 << 18, price * 3, np.float32)
        costs[seen] = price * odds
        _descend(_Cells(near, mass, centre, upkeep, costs, kept, owner, patterns), int(counts.sum() - kept.sum()))
    return field.cells(field.whole)[kept], (np.cumsum(kept) - 1)[owner[sites]]


def _fit_odds(patterns: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the patterns that occur, and how many more bits an occupied cell costs there than an empty one."""
    total = np.bincount(patterns)
    seen = np.flatnonzero(total)
    total, full = total[seen], np.bincount(patterns[kept], minlength=len(total))[seen]
    opposite = sum(seen >> bit & seen >> (17 - bit) & 1 for bit in range(9))
    family = (np.bitwise_count(seen & _FACE_BITS).astype(np.int64) * 19 + np.bitwise_count(seen)) * 10 + opposite
    usual = (np.bincount(family, full) + 0.5) / (np.bincount(family, total) + 1)
    chance = (full + 8 * usual[family]) / (total + 8)
    return seen, np.where(seen > 0, np.log2((1 - chance) / chance).clip(-5, 8), _LONE_BITS)


@jit(inline=True)
def _distance(centre: np.ndarray, site: int, step: int) -> float:
    """Return the squared distance from a site's centroid to the centre of the cell one of the 27 steps away."""
    x, y, z = centre[site, 0] - _STEPS[step, 0], centre[site, 1] - _STEPS[step, 1], centre[site, 2] - _STEPS[step, 2]
    return x * x + y * y + z * z


@jit
def _survey(near: np.ndarray, mass: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's pattern of occupied neighbours, and the error of the points it would put out if kept."""
    patterns, upkeep, closest = np.zeros(len(near), np.int64), np.zeros(len(near)), np.full(len(near), np.inf)
    for site in range(len(near)):
        if mass[site] > 0:
            for bit in range(18):
                patterns[near[site, _AROUND[bit]]] |= 1 << (17 - bit)
            for step in range(27):
                cell, distance = near[site, step], _distance(centre, site, step)
                if cell >= 0 and distance < closest[cell]:
                    closest[cell], upkeep[cell] = distance, (1 - _TO_DECODED) * (0.75 + 0.25 * mass[site]) * distance
    return patterns, upkeep


@kernel
def _descend(cells: _Cells, spare: int) -> None:
    """Visit every cell once and make the flip, or the move towards its centroid, that lowers the total cost.

    At most `spare` more cells may be added than are dropped.
    """
    near, mass, centre, upkeep, costs, kept, _, patterns = cells
    for cell in range(len(near)):
        if not kept[cell] and (spare == 0 or (mass[cell] == 0 and upkeep[cell] + costs[patterns[cell]] >= 0)):
            continue
        if _flip(cell, cells) < 0:
            spare += -1 if kept[cell] else 1
            continue
        _flip(cell, cells)
        for axis in range(3):
            if not kept[cell] or abs(centre[cell, axis]) < 0.1:
                continue
            target = np.int64(near[cell, 13 + 3 ** (2 - axis) * (1 if centre[cell, axis] > 0 else -1)])
            if not kept[target]:
                change = _flip(target, cells)
                if change + _flip(cell, cells) >= 0:
                    _flip(cell, cells)
                    _flip(target, cells)


@kernel
def _flip(cell: int, cells: _Cells) -> float:
    """Flip a cell, hand the sites around it to their nearest kept cell, and return the change in cost."""
    near, mass, centre, upkeep, costs, kept, owner, patterns = cells
    kept[cell] = not kept[cell]
    change = (upkeep[cell] + costs[patterns[cell]]) * (1 if kept[cell] else -1)
    for bit in range(18):
        if near[cell, _AROUND[bit]] >= 0:
            patterns[near[cell, _AROUND[bit]]] ^= 1 << (17 - bit)
    for around in range(27):
        site = near[cell, around]
        if site < 0 or mass[site] == 0 or (owner[site] == site if kept[cell] else owner[site] != cell):
            continue
        before, after, previous = 0.0, np.inf, owner[site]
        for step in range(27):
            other = near[site, step]
            if other >= 0 and (kept[other] or other == previous):
                distance = _distance(centre, site, step)
                if other == previous:
                    before = distance
                if kept[other] and distance < after:
                    after, owner[site] = distance, other
        change += _TO_DECODED * mass[site] * (after - before)
    return change

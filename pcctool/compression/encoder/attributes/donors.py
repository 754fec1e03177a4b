"""Choosing, for each decoded point, the original point that gives it its labels.

The nearest one would bring all of the scan's speckle along. Any that is about as near is as true, so a point takes the
one that agrees most with the points coded before it, for as long as two budgets last: a label is wrong at most a
quarter more often than if copied, in either direction, and no value loses more than a tenth of its points.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.attributes.labels import VOTERS, VOTES, Order
from pcctool.ops.neighbours import NeighbourIndex
from pcctool.runtime.lanes import inlined, kernel

CANDIDATES = {1: 16, 2: 12, 3: 8, 4: 6, 5: 4}  # by quality
POINTS_A_LOSS = 10  # a value loses at most one in so many of the points to which it is nearest
MISSES_A_MISS = 4  # so many wrong labels of copying allow one more, which is just under 1 dB
# Costs are in eighths of a bit. This is what a value is likely to take, by its votes.
_COSTS = np.array([round(-8 * math.log2((votes + 0.5) / (VOTES.sum() + 1))) for votes in range(VOTES.sum() + 1)])
_LEAST_GAIN, _COST_OF_A_MISS = 4, 4


class Pool(NamedTuple):
    """The P original points around a tile of M decoded points."""

    xyz: np.ndarray  # (P, 3)
    values: np.ndarray  # (P, columns) int32: a number for each value, with no two columns sharing any
    labels: int  # how many of the columns, from the first, are labels; the others are rounded and have no budget
    nearest: np.ndarray  # (M,) the one nearest to each decoded point
    originals: np.ndarray  # (K,) and their stand-ins, as in `Matching`
    stand_ins: np.ndarray


class _Choices(NamedTuple):
    """What each decoded point may take, and whom that affects."""

    values: np.ndarray
    candidates: np.ndarray  # (M, k), the nearest first, and ended by -1
    members: np.ndarray  # point i stands for the originals members[starts[i] : starts[i + 1]]
    starts: np.ndarray


class _Budgets(NamedTuple):
    """What may still be given up."""

    points: np.ndarray  # by value
    onward: np.ndarray  # by label, in units of 1 / MISSES_A_MISS wrong original points
    back: np.ndarray  # the same, of decoded points


def choose_donors(pool: Pool, xyz: np.ndarray, order: Order, quality: int, slack: float) -> np.ndarray:
    """Return a point of the pool for each of (M, 3) decoded points, at most `slack` farther than the nearest."""
    distances, candidates = NeighbourIndex(pool.xyz, CANDIDATES[quality]).query(xyz)
    candidates[distances > distances[:, :1] + slack] = -1
    candidates[:, 0] = pool.nearest
    starts = np.append(0, np.cumsum(np.bincount(pool.stand_ins, minlength=len(xyz))))
    choices = _Choices(pool.values, candidates, pool.originals[np.argsort(pool.stand_ins)], starts)
    points = np.bincount(pool.values[pool.nearest].ravel(), minlength=pool.values.max() + 1)
    budgets = _Budgets(points // POINTS_A_LOSS, *np.zeros((2, pool.labels), np.int64))
    by_turn, donors = np.empty((2, len(xyz)), np.int64)
    _choose(choices, order, budgets, np.zeros_like(points), by_turn)
    donors[order.rows] = by_turn
    return donors


@kernel
def _choose(choices: _Choices, order: Order, budgets: _Budgets, votes: np.ndarray, chosen: np.ndarray) -> None:
    chosen[0] = choices.candidates[order.rows[0], 0]
    for turn in range(1, len(chosen)):
        point, least = order.rows[turn], -_LEAST_GAIN
        best = nearest = choices.candidates[point, 0]
        _tally(choices.values, chosen, order.voters[turn], votes, 1)
        for candidate in choices.candidates[point, 1:]:
            if candidate < 0:
                break
            change = 0
            for column in range(choices.values.shape[1]):
                change += _COSTS[votes[choices.values[candidate, column]]]
                change -= _COSTS[votes[choices.values[nearest, column]]]
            if change < least:
                change += _harm(choices, budgets, point, candidate)
            if change < least:
                best, least = candidate, change
        _tally(choices.values, chosen, order.voters[turn], votes, -1)
        _settle(choices, budgets, point, best)
        chosen[turn] = best


@inlined
def _tally(values: np.ndarray, chosen: np.ndarray, voters: np.ndarray, votes: np.ndarray, sign: int) -> None:
    for k in range(VOTERS):
        for column in range(values.shape[1]):
            votes[values[chosen[voters[k]], column]] += sign * VOTES[k]


@inlined
def _misses(choices: _Choices, point: int, column: int, value: int) -> int:
    """Count the originals that a point stands for and that have another value."""
    misses = 0
    for member in choices.members[choices.starts[point] : choices.starts[point + 1]]:
        misses += choices.values[member, column] != value
    return misses


@inlined
def _harm(choices: _Choices, budgets: _Budgets, point: int, candidate: int) -> int:
    """Return the cost of the labels that a candidate gets wrong, which is beyond any gain if a budget is spent."""
    harm = 0
    for column in range(len(budgets.onward)):
        old, new = choices.values[choices.candidates[point, 0], column], choices.values[candidate, column]
        if old != new:
            more = _misses(choices, point, column, new) - _misses(choices, point, column, old)
            spent = budgets.onward[column] < more * MISSES_A_MISS or budgets.back[column] < MISSES_A_MISS
            if spent or budgets.points[old] < 1:
                return 1 << 40
            harm += more * _COST_OF_A_MISS
    return harm


@inlined
def _settle(choices: _Choices, budgets: _Budgets, point: int, donor: int) -> None:
    """Add to the budgets what copying would get wrong at a point, and take what its donor does."""
    for column in range(len(budgets.onward)):
        old, new = choices.values[choices.candidates[point, 0], column], choices.values[donor, column]
        allowed = (MISSES_A_MISS + 1) * _misses(choices, point, column, old)
        budgets.onward[column] += allowed - MISSES_A_MISS * _misses(choices, point, column, new)
        budgets.back[column] += allowed - MISSES_A_MISS * (old != new)
        budgets.points[old] -= 1
        budgets.points[new] += 1

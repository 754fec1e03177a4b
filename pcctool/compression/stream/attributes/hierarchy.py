"""A binary tree over the decoded points, down which their fields are coded from coarse to fine.

Each split cuts a node's points at their mean, across the axis along which they vary most. Splits are numbered breadth
first, and split s makes nodes 2s + 1 and 2s + 2, so N points have N - 1 splits and 2N - 1 nodes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.lanes import f32, fill, i64, inlined, kernel, load, shifted, store, vmax, vmin

NEAR = 12
LANES = 16  # a vector has one lane for each neighbour, and the rest are unused
COUNT = 3  # the column of `centres` that holds a node's number of points
MOST_POINTS = 1 << 20
_EXTENT_BITS = 36  # positions are whole numbers of up to this many bits, whose squares float32 can add up
_SLOTS = 32  # for the candidates of a node: the children of its parent's neighbours, and its sibling's


class Hierarchy(NamedTuple):
    """The tree of N points."""

    centres: np.ndarray  # (2N - 1, 4) float32: the mean x, y and z of each node's points, and their number
    parents: np.ndarray  # (N - 1,) int32: the node that each split divides
    near: np.ndarray  # (N - 1, NEAR) int32: the nearest nodes still whole at each split, then the parent as padding
    leaves: np.ndarray  # (N,) int32: the node of each point

    @classmethod
    def of(cls, xyz: np.ndarray) -> Hierarchy:
        """Build the tree of (N, 3) float64 points, where 1 <= N <= MOST_POINTS."""
        count = len(xyz)
        tree = cls(
            np.empty((2 * count - 1, 4), np.float32),
            np.empty(count - 1, np.int32),
            np.empty((count - 1, NEAR), np.int32),
            np.empty(count, np.int32),
        )
        split_of, work = np.empty(2 * count - 1, np.int32), np.zeros((4, _SLOTS), np.float32)
        _split_nodes(_local_points(xyz), tree, split_of, np.empty(2 * count - 1, np.int32), work[0])
        _find_near(tree, split_of, np.zeros(_SLOTS, np.int32), work, work.view(np.int32))
        return tree


def _local_points(xyz: np.ndarray) -> np.ndarray:
    """Return float32 rows of x, y, z and the row's number, around the middle row, where float32 is then finest."""
    points = np.empty((len(xyz), 4), np.float32)
    with np.errstate(all="ignore"):
        offsets = xyz - xyz[len(xyz) // 2]
        offsets[~np.isfinite(offsets)] = 0
        exponent = math.frexp(max(offsets.max(), -offsets.min()))[1]
        offsets *= math.ldexp(1, min(_EXTENT_BITS - exponent, 1000))
    points[:, :3], points[:, 3] = np.rint(offsets, out=offsets), np.arange(len(xyz))
    return points


@kernel
def _split_nodes(
    points: np.ndarray, tree: Hierarchy, split_of: np.ndarray, starts: np.ndarray, spreads: np.ndarray
) -> None:
    """Fill in all of the tree but `near`. `split_of` gets each node's split, or -1 for a leaf."""
    centres, split = tree.centres, 0
    starts[0], centres[0, COUNT] = 0, len(points)
    for node in range(len(centres)):
        start, count = i64(starts[node]), i64(centres[node, COUNT])
        origin, sums, squares = load(points, 4 * start, 4), fill(0, 4), fill(0, 4)
        for row in range(start + 1, start + count):
            offset = load(points, 4 * row, 4) - origin
            sums += offset
            squares += offset * offset
        mean = sums / count
        store(centres, 4 * node, origin + mean)
        centres[node, COUNT] = count
        if count == 1:
            tree.leaves[unsigned(points[start, 3])], split_of[node] = node, -1
            continue
        store(spreads, 0, squares - sums * mean)
        axis = i64(spreads[1] > spreads[0])
        axis = 2 if spreads[2] > spreads[axis] else axis
        lower = _partition(points, start, count, axis, centres[node, axis])
        lower = lower if 0 < lower < count else count // 2  # the points coincide
        starts[2 * split + 1], centres[2 * split + 1, COUNT] = start, lower
        starts[2 * split + 2], centres[2 * split + 2, COUNT] = start + lower, count - lower
        tree.parents[split], split_of[node] = node, split
        split += 1


@inlined
def _partition(points: np.ndarray, start: int, count: int, axis: int, limit: float) -> int:
    """Move the points below the limit to the front of their range, and return how many they are."""
    front = start
    for row in range(start, start + count):
        point, is_lower = load(points, 4 * row, 4), points[unsigned(row), unsigned(axis)] < limit
        store(points, 4 * row, load(points, 4 * front, 4))
        store(points, 4 * front, point)
        front += is_lower
    return front - start


@kernel
def _find_near(
    tree: Hierarchy, split_of: np.ndarray, candidates: np.ndarray, work: np.ndarray, work_bits: np.ndarray
) -> None:
    """Choose each node's neighbours among what has become of its parent's neighbours, and of its sibling."""
    centres, near = tree.centres, tree.near
    near[:1] = 0
    for split in range(1, len(near)):
        node = i64(tree.parents[split])
        above, sibling = (node - 1) >> 1, ((node - 1) ^ 1) + 1
        count = _add_candidate(candidates, 0, sibling, split_of[sibling] if sibling < node else -1)
        for k in range(NEAR):
            other = near[unsigned(above), k]
            if other != tree.parents[unsigned(above)]:
                count = _add_candidate(candidates, count, other, split_of[unsigned(other)])
        for slot in range(count):
            other, square = unsigned(candidates[slot]), f32(1)
            for axis in range(3):
                offset = centres[other, axis] - centres[unsigned(node), axis]
                square += offset * offset
            work[0, slot] = square
        for slot in range(_SLOTS):
            work_bits[0, slot] = work_bits[0, slot] & -_SLOTS | slot  # so that the sorted keys name their slots
        best = fill(np.inf, LANES)
        for slot in range(count):
            best = vmin(best, vmax(shifted(best, 1), work[0, slot]))  # an insertion that keeps `best` sorted
        store(work, _SLOTS, best)
        for k in range(NEAR):
            near[split, k] = candidates[unsigned(work_bits[1, k] & _SLOTS - 1)] if k < count else node


@inlined
def _add_candidate(candidates: np.ndarray, count: int, node: int, split: int) -> int:
    """Append a node or, if it has been split, its children."""
    candidates[unsigned(count)], candidates[unsigned(count + 1)] = node if split < 0 else 2 * split + 1, 2 * split + 2
    return count + 1 + (split >= 0)

"""The levels of an octree, each node with its nearest nodes.

Nodes of a level are sorted by x, then y, then z. A node's byte has bit 4x + 2y + z set for each occupied child.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.lanes import (
    f32,
    fill,
    i64,
    inlined,
    kernel,
    load,
    set_bits,
    shifted,
    store,
    trailing_zeros,
    vmax,
    vmin,
)

NEAR = 16
_SLOTS = 256  # a sort key is squared distance * _SLOTS + the candidate's number, which float32 holds exactly
_FAR = 65000.0  # greater distances count as equal, so such nodes keep the order they had on the level above
_ENOUGH_CANDIDATES = 36  # from here on, only nodes that touch the parent add their children
_X, _Y, _Z, _SLOT, _KEY, _NODE = range(6)  # rows of the table of candidates
CHILD_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(f32)  # by a node's byte, 1 for each child
# By a byte and an octant, the byte with its children mirrored so that the one in that octant is child 0.
MIRRORED = (CHILD_BITS[:, np.arange(8)[:, None] ^ np.arange(8)] * 2 ** np.arange(8)).sum(axis=2).astype(np.uint8)
# By a node's byte, the x, the y and the z of its children within it: (256, 3, 8), occupied children first.
_OCTANTS = np.argsort(-CHILD_BITS, axis=1, kind="stable")
_CORNERS = (_OCTANTS[:, None] >> np.array([[2], [1], [0]]) & 1).astype(np.float32)


class Level(NamedTuple):
    """The N nodes of one level."""

    cells: np.ndarray  # (N, 3) int64
    near: np.ndarray  # (N, NEAR) int32: about the nearest other nodes, nearest first, then -1
    parent_bytes: np.ndarray  # (N,) uint8
    around_parent: np.ndarray = np.zeros((0, 4), np.int64)  # in the quick model's levels only


class Nodes(NamedTuple):
    """A level that is being coded."""

    level: Level
    occupancy: np.ndarray  # (N,) uint8: the nodes' bytes, of which a decoder has those before the current node
    stage: int  # the kind of lattice and the height above its points
    sensor: np.ndarray  # (4,) its x, y and z in this level's cells, and its kind


def root() -> Level:
    """Return the level that holds one node."""
    return Level(np.zeros((1, 3), np.int64), np.full((1, NEAR), -1, np.int32), np.zeros(1, np.uint8))


def descend(level: Level, occupancy: np.ndarray, *, with_near: bool = True) -> tuple[Level, np.ndarray, np.ndarray]:
    """Return the level below, and `starts` and `children`: node i has `children[starts[i] : starts[i + 1]]`."""
    starts = np.zeros(len(occupancy) + 1, np.int32)
    np.cumsum(np.bitwise_count(occupancy), out=starts[1:])
    count = int(starts[-1])
    near = np.empty((count if with_near else 0, NEAR), np.int32)
    below = Level(np.empty((count, 3), np.int64), near, np.empty(count, np.uint8))
    children = np.empty(count + 8, np.int32)  # `_find_near` reads eight at a time
    _place_children(level.cells, occupancy, starts, children, below.cells, below.parent_bytes)
    if with_near:
        table = np.zeros((6, _SLOTS), np.float32)
        table[_SLOT] = np.arange(_SLOTS)
        _find_near(level, occupancy, starts, children.view(f32), near, table, table[_NODE].view(np.int32))
    return below, starts, children[:count]


def walk(
    cells: np.ndarray,
    depth: int,
    node_of: np.ndarray,
    *,
    leaves: bool,
    root: Callable[[], Level] = root,
    descend: Callable[..., tuple[Level, np.ndarray, np.ndarray]] = descend,
) -> Iterator[tuple[Level, np.ndarray]]:
    """Yield each level above (N, 3) cells with its bytes, from the root, then if asked the leaves, with zeros.

    `node_of`, (N,) int32 zeros, follows each cell down and ends as the index of its leaf.
    """
    level = root()
    for height in reversed(range(depth)):
        occupancy = np.zeros(len(level.cells), np.uint8)
        octants = np.empty(len(cells), np.uint8)
        _mark_children(cells, height, node_of, octants, occupancy)
        yield level, occupancy
        level, starts, children = descend(level, occupancy, with_near=leaves or height > 0)
        _enter_children(node_of, octants, occupancy, starts, children)
    if leaves:
        yield level, np.zeros(len(level.cells), np.uint8)


@kernel
def _mark_children(
    cells: np.ndarray, height: int, node_of: np.ndarray, octants: np.ndarray, occupancy: np.ndarray
) -> None:
    for i in range(len(cells)):
        octant = (cells[i, 0] >> height & 1) << 2 | (cells[i, 1] >> height & 1) << 1 | cells[i, 2] >> height & 1
        octants[i] = octant
        occupancy[node_of[i]] |= 1 << octant


@kernel
def _enter_children(
    node_of: np.ndarray, octants: np.ndarray, occupancy: np.ndarray, starts: np.ndarray, children: np.ndarray
) -> None:
    for i in range(len(node_of)):
        node = node_of[i]
        node_of[i] = children[starts[node] + set_bits(occupancy[node] & (1 << octants[i]) - 1)]


@kernel
def _place_children(
    cells: np.ndarray,
    occupancy: np.ndarray,
    starts: np.ndarray,
    children: np.ndarray,
    below: np.ndarray,
    parent_bytes: np.ndarray,
) -> None:
    """List the children in sorted order: a slab of equal x gives two slabs, and each row of equal y in it two rows."""
    placed = slab = 0
    while slab < len(cells):
        row = slab
        for x in range(2):
            row = slab
            while row < len(cells) and cells[row, 0] == cells[slab, 0]:
                end = row + 1
                while end < len(cells) and cells[end, 1] == cells[row, 1] and cells[end, 0] == cells[row, 0]:
                    end += 1
                for y in range(2):
                    for node in range(row, end):
                        byte = i64(occupancy[node])
                        pair = byte & 3 << 4 * x + 2 * y
                        while pair:
                            octant = trailing_zeros(pair)
                            pair &= pair - 1
                            children[starts[node] + set_bits(byte & (1 << octant) - 1)] = placed
                            below[placed, 0] = 2 * cells[node, 0] + x
                            below[placed, 1] = 2 * cells[node, 1] + y
                            below[placed, 2] = 2 * cells[node, 2] + (octant & 1)
                            parent_bytes[placed] = byte
                            placed += 1
                row = end
        slab = row


@kernel
def _find_near(
    level: Level,
    occupancy: np.ndarray,
    starts: np.ndarray,
    children: np.ndarray,  # the int32 indices seen as float32, so that lanes can copy them, and eight more
    near_below: np.ndarray,
    table: np.ndarray,
    candidates: np.ndarray,  # the table's _NODE row, as int32
) -> None:
    """Choose each child's nearest among its siblings and the children of the nodes near its parent."""
    for parent in range(len(level.cells)):
        count = _list_candidates(level, parent, occupancy, starts, children, table)
        for own in range(starts[parent + 1] - starts[parent]):
            _sort_by_distance(table, count, own)
            child = unsigned(candidates[own])
            for k in range(NEAR):
                near_below[child, k] = candidates[unsigned(i64(table[_KEY, k]) & _SLOTS - 1)] if k < count - 1 else -1


@inlined
def _list_candidates(
    level: Level, parent: int, occupancy: np.ndarray, starts: np.ndarray, children: np.ndarray, table: np.ndarray
) -> int:
    """Put the children of a parent, and then those of the nodes near it, in the table. Return how many there are."""
    cells, count = level.cells, 0
    for k in range(NEAR + 1):
        other = level.near[parent, k - 1] if k else parent
        if other < 0:
            break
        node = unsigned(other)  # spares Numba's test for negative indices
        x, y, z = (
            cells[node, 0] - cells[parent, 0],
            cells[node, 1] - cells[parent, 1],
            cells[node, 2] - cells[parent, 2],
        )
        if count >= _ENOUGH_CANDIDATES and max(abs(x), abs(y), abs(z)) > 1:
            break
        byte = i64(occupancy[node])
        store(table, _X * _SLOTS + count, load(_CORNERS, 24 * byte, 8) + 2 * x)
        store(table, _Y * _SLOTS + count, load(_CORNERS, 24 * byte + 8, 8) + 2 * y)
        store(table, _Z * _SLOTS + count, load(_CORNERS, 24 * byte + 16, 8) + 2 * z)
        store(table, _NODE * _SLOTS + count, load(children, starts[node], 8))
        count += set_bits(byte)
    return count


@inlined
def _sort_by_distance(table: np.ndarray, count: int, own: int) -> None:
    """Leave the keys of the NEAR other candidates that are nearest to candidate `own` at the start of their row."""
    for first in range(0, count, 16):
        dx = load(table, _X * _SLOTS + first, 16) - table[_X, own]
        dy = load(table, _Y * _SLOTS + first, 16) - table[_Y, own]
        dz = load(table, _Z * _SLOTS + first, 16) - table[_Z, own]
        keys = vmin(dx * dx + dy * dy + dz * dz, _FAR) * _SLOTS + load(table, _SLOT * _SLOTS + first, 16)
        store(table, _KEY * _SLOTS + first, keys)
    table[_KEY, own] = np.inf
    best = fill(np.inf, NEAR)
    for slot in range(count):
        best = vmin(best, vmax(shifted(best, 1), table[_KEY, slot]))  # an insertion that keeps `best` sorted
    store(table, _KEY * _SLOTS, best)

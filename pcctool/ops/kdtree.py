"""The k-d tree behind every search on the CPU, for neighbours and farthest points.

Coordinates are subtracted in float64, and the differences are squared and summed in float32. So a distance has seven
digits wherever the cloud lies, and float32 points get exactly what float32 arithmetic would give them.

The tree halves each node's tight bounding box along its longest side. Partitions are stable, so points stay in index
order within a node, and a node of identical points needs only its first few: duplicates cost nothing. Inner loops
avoid branches, and index with unsigned integers, which spares Numba's test for negative indices.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.runtime.jit import jit
from pcctool.runtime.lanes import exceeds, fill, i64, least, load, positive_lanes, store, trailing_zeros
from pcctool.runtime.threads import in_threads

LEAF = 64
QUERIES_AT_ONCE = 1 << 16
MAX_DEPTH = 8192  # three axes, each of which float64 can halve fewer than 2,200 times
NO_KEY = np.iinfo(np.int64).max  # a key is a squared distance's bits above an index, so it also settles ties
START, STOP, CHILD, AXIS = range(4)  # columns of Tree.nodes; CHILD is the first of two, or 0 in a leaf
SPLIT, LOWEST = 6, 7  # columns of Tree.boxes after its two corners; LOWEST is the lowest index under the node


class Tree(NamedTuple):
    cloud: np.ndarray  # (N, 3) float64, the input
    xyz: np.ndarray  # (3, N + LEAF) float64, in leaf order, then padding at infinity
    order: np.ndarray  # (N + LEAF,) uint32: each point's index in the input
    nodes: np.ndarray  # (nodes, 4) uint32
    boxes: np.ndarray  # (nodes, 8) float64


class _Room(NamedTuple):
    """What one thread's search works in."""

    keys: np.ndarray  # int64: the candidates of the current query
    spare: np.ndarray  # as many again, for sorting them
    scratch: np.ndarray  # float32 squared distances
    pending: np.ndarray  # uint32: nodes still to visit
    path: np.ndarray  # uint32: the nodes from the root to the last query's leaf


def build_tree(points: np.ndarray, duplicates: int, leaf: int = LEAF) -> Tree:
    """Index finite points (N, 3), keeping at least the first `duplicates` of any that coincide."""
    count = len(points)
    xyz, order = np.full((3, count + LEAF), np.inf), np.arange(count + LEAF, dtype=np.uint32)
    xyz[:, :count] = points.T
    nodes, boxes = np.empty((2 * count, 4), np.uint32), np.empty((2 * count, 8))  # mostly never touched
    spare = np.empty_like(xyz), np.empty_like(order), np.zeros(MAX_DEPTH, np.uint32)
    tree = Tree(np.ascontiguousarray(points, np.float64), xyz, order, nodes, boxes)
    used = _build(tree, *spare, duplicates, leaf)
    return tree._replace(nodes=nodes[:used], boxes=boxes[:used])


def search(
    tree: Tree, points: np.ndarray, k: int, *, own: Tree | None = None, in_float32: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 squared distances and indices (N, k) of the neighbours of finite points (N, 3), on all cores.

    `own` is a tree of the points themselves, if there is one, which spares sorting them. `in_float32` gives the
    distances as they were compared, instead of measuring them again in float64.
    """
    points = np.ascontiguousarray(points, np.float64)
    rows = own.order[: len(points)] if own else _by_leaf(points, tree)
    found = np.empty((len(points), k)), np.empty((len(points), k), np.int64)

    def search_rows(first: int, last: int) -> None:
        keys = np.empty((2, 2 * k + LEAF), np.int64)
        pending, path = np.zeros((2, MAX_DEPTH), np.uint32)
        room = _Room(keys[0], keys[1], np.zeros(keys.shape[1] + 64, np.float32), pending, path)
        for start in range(first, last, QUERIES_AT_ONCE):
            some = rows[start : min(start + QUERIES_AT_ONCE, last)]
            _search(points.take(some, axis=0), some, tree, room, found, in_float32)

    in_threads(search_rows, len(points), grain=max(256, 16_000 // k))
    return found


def sample_farthest(points: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen`, whose first entry is given, with the indices of the farthest points (N, 3) in turn."""
    tree = build_tree(points, 1, max(LEAF, 4 * len(points) // len(chosen)))  # few samples do not repay a deep tree
    gaps, farthest = np.full(len(tree.order), np.inf, np.float32), np.full(len(tree.nodes), NO_KEY)
    _sample(tree, gaps, farthest, np.zeros(len(tree.nodes), np.uint32), chosen)


def _by_leaf(points: np.ndarray, tree: Tree) -> np.ndarray:
    """Order queries so that those of one leaf follow one another, and so find cache and branch predictor ready."""
    rows = np.zeros(len(points), np.int64)
    in_threads(_locate, len(points), points, tree.nodes, tree.boxes, rows, grain=50_000)
    rows.sort()
    return rows.astype(np.uint32)


@jit(inline=True)
def _least(a: float, b: float) -> float:
    """One instruction, where `min` takes several for the sake of NaN."""
    return a if a < b else b


@jit(inline=True)
def _most(a: float, b: float) -> float:
    return a if a > b else b


@jit(inline=True)
def _pack(squared_distance: float, index: int) -> Any:
    return np.int64(np.float32(squared_distance).view(np.uint32)) << 32 | np.int64(index)


@jit(inline=True)
def _square(dx: float, dy: float, dz: float) -> Any:
    x, y, z = np.float32(dx), np.float32(dy), np.float32(dz)
    return x * x + y * y + z * z


@jit(inline=True)
def _box_key(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> int:
    """No point in the node's box has a smaller key, whatever the rounding."""
    dx = x - _least(_most(x, boxes[node, 0]), boxes[node, 3])
    dy = y - _least(_most(y, boxes[node, 1]), boxes[node, 4])
    dz = z - _least(_most(z, boxes[node, 2]), boxes[node, 5])
    return _pack(_square(dx, dy, dz), i64(boxes[node, LOWEST]))


@jit
def _build(
    tree: Tree, spare_xyz: np.ndarray, spare_order: np.ndarray, pending: np.ndarray, duplicates: int, leaf: int
) -> int:
    """Fill a tree whose points are in place, and return how many nodes it has."""
    _, xyz, order, nodes, boxes = tree
    nodes[0, START], nodes[0, STOP] = 0, len(order) - LEAF
    depth, used = 1, 1
    while depth:
        depth -= 1
        node = pending[depth]
        start, stop = unsigned(nodes[node, START]), unsigned(nodes[node, STOP])
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for i in range(start, stop):
            x0, y0, z0 = _least(x0, xyz[0, i]), _least(y0, xyz[1, i]), _least(z0, xyz[2, i])
            x1, y1, z1 = _most(x1, xyz[0, i]), _most(y1, xyz[1, i]), _most(z1, xyz[2, i])
        boxes[node, 0], boxes[node, 1], boxes[node, 2] = x0, y0, z0
        boxes[node, 3], boxes[node, 4], boxes[node, 5] = x1, y1, z1
        axis = 0 if x1 - x0 >= _most(y1 - y0, z1 - z0) else 1 if y1 - y0 >= z1 - z0 else 2
        low, high = boxes[node, axis], boxes[node, 3 + axis]
        nodes[node, CHILD], nodes[node, AXIS], boxes[node, LOWEST] = 0, 0, order[start]
        if low == high and stop - start > duplicates:
            nodes[node, STOP] = start + unsigned(duplicates)
        if low == high or stop - start <= leaf:
            continue
        split = low / 2 + high / 2
        split = split if low < split < high else high
        left, right = start, unsigned(0)
        for i in range(start, stop):  # each point is written to both sides, and only one side moves on
            x, y, z, index, below = xyz[0, i], xyz[1, i], xyz[2, i], order[i], xyz[axis, i] < split
            xyz[0, left], xyz[1, left], xyz[2, left], order[left] = x, y, z, index
            spare_xyz[0, right], spare_xyz[1, right], spare_xyz[2, right], spare_order[right] = x, y, z, index
            left, right = left + unsigned(below), right + unsigned(not below)
        for i in range(right):
            xyz[0, left + i], xyz[1, left + i] = spare_xyz[0, i], spare_xyz[1, i]
            xyz[2, left + i], order[left + i] = spare_xyz[2, i], spare_order[i]
        nodes[node, CHILD], nodes[node, AXIS], boxes[node, SPLIT] = used, axis, split
        nodes[used, START], nodes[used, STOP], nodes[used + 1, START], nodes[used + 1, STOP] = start, left, left, stop
        pending[depth], pending[depth + 1] = used + 1, used
        depth, used = depth + 2, used + 2
    return used


@jit
def _locate(first: int, last: int, query: np.ndarray, nodes: np.ndarray, boxes: np.ndarray, rows: np.ndarray) -> None:
    """Give each query the start of its leaf, above its own row."""
    for start in range(first, last, 16):  # several descend together, so that their waits for memory overlap
        group, moving = range(unsigned(start), unsigned(min(start + 16, last))), True
        while moving:
            moving = False
            for row in group:
                node = unsigned(rows[row])
                child, above = nodes[node, CHILD], query[row, nodes[node, AXIS]] >= boxes[node, SPLIT]
                rows[row] = max(node, unsigned(child) + unsigned(above & (child > 0)))
                moving |= child > 0
        for row in group:
            rows[row] = np.int64(nodes[rows[row], START]) << 32 | np.int64(row)


@jit(inline=True)
def _unpack(key: int) -> Any:
    return np.uint32(key >> 32).view(np.float32)


@jit(inline=True)
def _keep_best(keys: np.ndarray, count: int, k: int, spare: np.ndarray, scratch: np.ndarray) -> None:
    """Sort the k smallest of `count` distinct keys to the front, by counting the smaller distances in vector lanes."""
    for i in range(count):
        scratch[unsigned(32 + i)], spare[i] = _unpack(keys[i]), NO_KEY
    for first in range(0, count, 32):
        squares, ranks = load(scratch, 32 + first, 32), fill(0, 32)
        for i in range(count):
            ranks += exceeds(squares, scratch[unsigned(32 + i)])
        store(scratch, 0, ranks)
        for lane in range(min(count - first, 32)):
            rank, key = np.int64(scratch[lane]), keys[unsigned(first + lane)]
            while key != NO_KEY:  # equal distances share a rank, and move one another along
                spare[unsigned(rank)], key = min(spare[unsigned(rank)], key), max(spare[unsigned(rank)], key)
                rank += 1
    for i in range(k):
        keys[i] = spare[i]


@jit(inline=True)
def _descend(query: np.ndarray, at: int, tree: Tree, room: _Room, worst: int) -> int:
    """Put in `pending` the near enough siblings of the nodes above a query's leaf, then the leaf. Return how many.

    Most queries take the last one's path. The inner loop follows that, so that no level waits for the one above.
    """
    nodes, boxes, pending, path = tree.nodes, tree.boxes, room.pending, room.path
    level, count = unsigned(0), unsigned(0)
    while nodes[path[level], CHILD]:
        node = path[level]
        while nodes[node, CHILD]:
            child = nodes[node, CHILD]
            beyond = query[at, nodes[node, AXIS]] - boxes[node, SPLIT]
            pending[count] = child + unsigned(beyond < 0)
            count += unsigned(_pack(beyond * beyond, 0) <= worst)
            level += unsigned(1)
            node, near = path[level], np.uint32(child + unsigned(beyond >= 0))
            if node != near:
                path[level] = near
                break
    pending[count] = path[level]
    return i64(count) + 1


@jit
def _search(
    query: np.ndarray, rows: np.ndarray, tree: Tree, room: _Room, found: tuple[np.ndarray, np.ndarray], in_float32: bool
) -> None:
    """Collect the keys within a bound, which starts from the previous query's neighbours and shrinks when it can."""
    cloud, xyz, order, nodes, boxes = tree
    keys, spare, scratch, pending, _ = room
    squared, indices = found
    k = indices.shape[1]
    for i in range(k):
        keys[i] = i
    for at in range(len(query)):
        x, y, z = query[at, 0], query[at, 1], query[at, 2]
        worst = 0
        for i in range(k):
            index = unsigned(keys[i] & 0xFFFFFFFF)
            worst = max(worst, _pack(_square(x - cloud[index, 0], y - cloud[index, 1], z - cloud[index, 2]), index))
        depth, count = _descend(query, at, tree, room, worst), 0
        while depth:
            depth -= 1
            node = unsigned(pending[depth])
            if _box_key(boxes, node, x, y, z) > worst:
                continue
            while nodes[node, CHILD]:
                beyond = query[at, nodes[node, AXIS]] - boxes[node, SPLIT]
                pending[depth] = nodes[node, CHILD] + unsigned(beyond < 0)
                depth += _pack(beyond * beyond, 0) <= worst
                node = nodes[node, CHILD] + unsigned(beyond >= 0)
            start, last = i64(nodes[node, START]), i64(nodes[node, STOP]) - 1
            for first in range(start, last + 1, LEAF):  # only a leaf of duplicates can be longer
                for slot in range(unsigned(LEAF)):
                    row = unsigned(first) + slot
                    scratch[slot] = _square(x - xyz[0, row], y - xyz[1, row], z - xyz[2, row])
                squares, bound = load(scratch, 0, LEAF), _unpack(worst)
                if k == 1:  # reading on into the next leaf does no harm
                    near = ~positive_lanes(squares - _least(least(squares), bound))
                else:
                    near = ~positive_lanes(squares - bound) & ~(-2 << min(last - first, LEAF - 1))
                while near:
                    lane = trailing_zeros(near)
                    near &= near - 1
                    keys[unsigned(count)] = key = _pack(scratch[unsigned(lane)], order[unsigned(first + lane)])
                    if k == 1:
                        worst = min(worst, key)
                    else:
                        count += key <= worst
                if count >= 2 * k:
                    _keep_best(keys, count, k, spare, scratch)
                    count, worst = k, keys[k - 1]
        if k > 1:
            _keep_best(keys, count, k, spare, scratch)
        else:
            keys[0] = worst
        for i in range(k):
            indices[rows[at], i] = index = unsigned(keys[i] & 0xFFFFFFFF)
            dx, dy, dz = x - cloud[index, 0], y - cloud[index, 1], z - cloud[index, 2]
            squared[rows[at], i] = _unpack(keys[i]) if in_float32 else dx * dx + dy * dy + dz * dz


@jit
def _sample(tree: Tree, gaps: np.ndarray, farthest: np.ndarray, visited: np.ndarray, chosen: np.ndarray) -> None:
    """Each node remembers its farthest point, and a new sample revisits only the nodes that it can come closer to.

    Keys hold the inverted index here, so that the largest key among ties is that of the lowest index.
    """
    cloud, xyz, order, nodes, boxes = tree
    for step in range(1, len(chosen)):
        x, y, z = cloud[chosen[step - 1], 0], cloud[chosen[step - 1], 1], cloud[chosen[step - 1], 2]
        done, count = 0, 1
        while done < count:
            child = nodes[visited[done], CHILD]
            done += 1
            if child:
                for node in (child + unsigned(0), child + unsigned(1)):
                    visited[count] = node
                    count += _box_key(boxes, node, x, y, z) >> 32 < farthest[node] >> 32
        for position in range(count - 1, -1, -1):
            node = unsigned(visited[position])
            child, best = nodes[node, CHILD], 0
            if child:
                best = max(farthest[child], farthest[child + unsigned(1)])
            else:
                for i in range(unsigned(nodes[node, START]), unsigned(nodes[node, STOP])):
                    gaps[i] = gap = _least(gaps[i], _square(x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]))
                    best = max(best, _pack(gap, order[i]) ^ 0xFFFFFFFF)
            farthest[node] = best
        chosen[step] = ~farthest[0] & 0xFFFFFFFF

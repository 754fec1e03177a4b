"""CPU twins of kernels_cupy/search.cu: neighbours and farthest points through one k-d tree.

The tree halves each node's tight bounding box along its longest side. Partitions are stable, so points stay in index
order within a node, and a node of identical points needs only its first few: duplicates cost nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcctool.jit import in_threads, jit

LEAF = 32
MAX_DEPTH = 1024  # three axes, each of which float32 can halve fewer than 300 times
INFINITY = np.float32(np.inf)
START, STOP, CHILD, AXIS = range(4)  # columns of Tree.nodes; CHILD is the first of two, or 0 in a leaf
SPLIT = 6  # column of Tree.boxes, after the lower and the upper corner


class Tree(NamedTuple):
    xyz: np.ndarray  # (3, N) float32, in leaf order
    order: np.ndarray  # (N,) int32: each point's index in the input
    nodes: np.ndarray  # (nodes, 4) int32
    boxes: np.ndarray  # (nodes, 8) float32


def build_tree(points: np.ndarray, duplicates: int) -> Tree:
    """Index finite points (N, 3), keeping at least the first `duplicates` of any that coincide."""
    count = len(points)
    xyz, order = np.array(points.T, order="C"), np.arange(count, dtype=np.int32)
    nodes, boxes = np.empty((2 * count, 4), np.int32), np.empty((2 * count, 8), np.float32)  # mostly never touched
    used = _build(xyz, order, nodes, boxes, np.empty_like(xyz), np.empty_like(order), duplicates)
    return Tree(xyz, order, nodes[:used], boxes[:used])


def knn(query: Tensor, reference: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return squared distances and indices (B, N, k) for float32 clouds (B, N, 3) and (B, M, 3), with k <= M."""
    shape = (*query.shape[:2], k)
    distances, indices = np.empty(shape, np.float32), np.empty(shape, np.int64)
    for item, points in enumerate(query.numpy()):
        tree = build_tree(reference[item].numpy(), k)
        in_threads(_search, len(points), points, *tree, distances[item], indices[item], grain=2048)
    return torch.from_numpy(distances), torch.from_numpy(indices)


def farthest_points(cloud: Tensor, count: int) -> Tensor:
    """Return (B, count) indices into float32 clouds (B, N, 3), starting at 0. Ties go to the lowest index."""
    points, chosen = cloud.numpy(), np.zeros((len(cloud), count), np.int64)

    def sample(start: int, stop: int) -> None:
        for item in range(start, stop):
            _sample(points[item], *build_tree(points[item], 1), chosen[item])

    in_threads(sample, len(points))
    return torch.from_numpy(chosen)


@jit(inline=True)
def _box_distance(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    """Squared distance to a node's box; rounding cannot make it exceed the distance to a point inside."""
    dx = x - min(max(x, boxes[node, 0]), boxes[node, 3])
    dy = y - min(max(y, boxes[node, 1]), boxes[node, 4])
    dz = z - min(max(z, boxes[node, 2]), boxes[node, 5])
    return dx * dx + dy * dy + dz * dz


@jit
def _build(
    xyz: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    spare_xyz: np.ndarray,
    spare_order: np.ndarray,
    duplicates: int,
) -> int:
    nodes[0, START], nodes[0, STOP] = 0, len(order)
    pending = np.zeros(MAX_DEPTH, np.int64)
    depth, used = 1, 1
    while depth:
        depth -= 1
        node = pending[depth]
        start, stop = nodes[node, START], nodes[node, STOP]
        axis, longest = 0, 0.0
        for side in range(3):
            values = xyz[side, start:stop]
            low = high = values[0]
            for i in range(len(values)):
                low, high = min(low, values[i]), max(high, values[i])
            boxes[node, side], boxes[node, 3 + side] = low, high
            if np.float64(high) - low > longest:
                axis, longest = side, np.float64(high) - low
        nodes[node, CHILD] = 0
        if longest == 0:
            nodes[node, STOP] = min(stop, start + duplicates)
        if longest == 0 or stop - start <= LEAF:
            continue
        split = np.float32(boxes[node, axis] + longest / 2)
        if split == boxes[node, axis]:
            split = boxes[node, 3 + axis]
        left, right = start, 0
        for i in range(start, stop):  # writes each point to both sides, to do without a branch
            below = xyz[axis, i] < split
            for side in range(3):
                xyz[side, left] = spare_xyz[side, right] = xyz[side, i]
            order[left] = spare_order[right] = order[i]
            left += below
            right += 1 - below
        for i in range(right):
            for side in range(3):
                xyz[side, left + i] = spare_xyz[side, i]
            order[left + i] = spare_order[i]
        nodes[node, CHILD], nodes[node, AXIS], boxes[node, SPLIT] = used, axis, split
        nodes[used, START], nodes[used, STOP], nodes[used + 1, START], nodes[used + 1, STOP] = start, left, left, stop
        pending[depth], pending[depth + 1] = used + 1, used
        depth, used = depth + 2, used + 2
    return used


@jit
def _search(
    first: int,
    last: int,
    query: np.ndarray,
    xyz: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    k = distances.shape[1]
    pending = np.empty(MAX_DEPTH, np.int64)
    for row in range(first, last):
        x, y, z = query[row, 0], query[row, 1], query[row, 2]
        for slot in range(k):
            distances[row, slot], indices[row, slot] = INFINITY, len(order)
        worst, depth = INFINITY, 1
        pending[0] = 0
        while depth:
            depth -= 1
            node = pending[depth]
            if _box_distance(boxes, node, x, y, z) > worst:
                continue
            while nodes[node, CHILD]:
                above = query[row, nodes[node, AXIS]] >= boxes[node, SPLIT]
                pending[depth] = nodes[node, CHILD] + 1 - above
                node = nodes[node, CHILD] + above
                depth += 1
            for i in range(nodes[node, START], nodes[node, STOP]):
                dx, dy, dz = x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]
                distance = dx * dx + dy * dy + dz * dz
                if distance > worst or (distance == worst and order[i] > indices[row, k - 1]):
                    continue
                slot = k - 1
                while slot and (
                    distances[row, slot - 1] > distance
                    or (distances[row, slot - 1] == distance and indices[row, slot - 1] > order[i])
                ):
                    distances[row, slot], indices[row, slot] = distances[row, slot - 1], indices[row, slot - 1]
                    slot -= 1
                distances[row, slot], indices[row, slot] = distance, order[i]
                worst = distances[row, k - 1]


@jit
def _sample(
    points: np.ndarray, xyz: np.ndarray, order: np.ndarray, nodes: np.ndarray, boxes: np.ndarray, chosen: np.ndarray
) -> None:
    """Each node remembers its farthest point, and a new sample revisits only the nodes that it can come closer to."""
    gaps = np.full(len(order), INFINITY)
    widest, winner = np.full(len(nodes), INFINITY), np.zeros(len(nodes), np.int32)
    visited = np.zeros(len(nodes), np.int32)
    for step in range(1, len(chosen)):
        x, y, z = points[chosen[step - 1], 0], points[chosen[step - 1], 1], points[chosen[step - 1], 2]
        done, count = 0, 1
        while done < count:
            child = nodes[visited[done], CHILD]
            done += 1
            if child:
                for node in range(child, child + 2):
                    visited[count] = node
                    count += _box_distance(boxes, node, x, y, z) < widest[node]
        for position in range(count - 1, -1, -1):
            node = visited[position]
            child = nodes[node, CHILD]
            if child:
                tie = widest[child + 1] == widest[child] and winner[child + 1] < winner[child]
                child += widest[child + 1] > widest[child] or tie
                widest[node], winner[node] = widest[child], winner[child]
                continue
            best, best_at = np.float32(-1), 0
            for i in range(nodes[node, START], nodes[node, STOP]):
                dx, dy, dz = x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]
                gaps[i] = min(gaps[i], dx * dx + dy * dy + dz * dz)
                if gaps[i] > best:
                    best, best_at = gaps[i], i
            widest[node], winner[node] = best, order[best_at]
        chosen[step] = winner[0]

"""Neighbours and farthest points on a GPU: torch builds a balanced k-d tree, and kernels_cupy/search.cu searches it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kernels_cupy import kernels, launch

SMALL_CLOUD = 16_384  # up to here, every point is visited and no tree is built
LEAF = 32
NEIGHBOURS_AT_ONCE = 1 << 23  # in a search of NumPy arrays, which then needs under 1 GB beside its tree


class Tree(NamedTuple):
    """A complete binary tree with node 1 as its root; search.cu describes the layout."""

    points: Tensor  # (B, leaves * leaf_size, 3), in the cloud's type
    order: Tensor  # (B, leaves * leaf_size) int32
    boxes: Tensor  # (B, 2 leaves, 6), likewise
    lowest: Tensor  # (B, 2 leaves) int32
    leaves: int
    leaf_size: int


def build_tree(cloud: Tensor, levels: int) -> Tree:
    """Halve clouds (B, M, 3) `levels` times at the median of each node's longest side, one sort for each level."""
    batch, count = cloud.shape[:2]
    leaves, leaf_size = 1 << levels, -(-count >> levels)
    order = torch.arange(leaves * leaf_size, dtype=torch.int32, device=cloud.device)
    points = cloud.transpose(1, 2)[..., order.clamp(max=count - 1)]  # padded with copies of the last point
    order = order.expand(batch, -1)
    boxes, lowest = [cloud.new_zeros(batch, 1, 6)], [order.new_zeros(batch, 1)]
    for level in range(levels + 1):
        points, order = points.reshape(batch, 3, 1 << level, -1), order.reshape(batch, 1 << level, -1)
        low, high = points.aminmax(dim=3)
        boxes.append(torch.cat([low, high], dim=1).transpose(1, 2))
        lowest.append(order.amin(2))
        if level < levels:
            longest = (high - low).argmax(1, keepdim=True)[..., None]
            rank = points.take_along_dim(longest, dim=1).argsort(dim=3, stable=True)
            points, order = points.take_along_dim(rank, dim=3), order.gather(2, rank[:, 0])
    tensors = points.flatten(2).transpose(1, 2), order.flatten(1), torch.cat(boxes, 1), torch.cat(lowest, 1)
    points, order, all_boxes, all_lowest = (tensor.contiguous() for tensor in tensors)
    return Tree(points, order, all_boxes, all_lowest, leaves, leaf_size)


class ArraySearch:
    """A NumPy cloud (M, 3) of float64 on the GPU, with its tree. `search` has the results of `kdtree.search`."""

    def __init__(self, points: np.ndarray, device: torch.device | str) -> None:
        self._cloud = torch.tensor(points, device=device)
        self._tree = build_tree(self._cloud[None], _levels(len(points)))

    def search(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        squared, indices = np.empty((len(points), k)), np.empty((len(points), k), np.int64)
        step = max(1, NEIGHBOURS_AT_ONCE // k)
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            query = torch.tensor(points[rows], device=self._cloud.device)
            n, m = len(query), len(self._cloud)
            rough, found = query.new_empty(n, k, dtype=torch.float32), query.new_empty(n, k, dtype=torch.int64)
            launch("knn_tree_double", n, query, *self._tree, n, m, k, rough, found)
            x, y, z = (query[:, None] - self._cloud[found]).square().unbind(2)
            squared[rows], indices[rows] = (x + y + z).cpu().numpy(), found.cpu().numpy()
        return squared, indices


def knn(query: Tensor, reference: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return squared distances and indices (B, N, k) for contiguous clouds (B, N, 3) and (B, M, 3), with k <= M."""
    (batch, n), m = query.shape[:2], reference.shape[1]
    found = query.new_empty(batch, n, k), query.new_empty(batch, n, k, dtype=torch.int64)
    if m <= SMALL_CLOUD or not query.numel():
        block = kernels()["knn_tiles"].block
        launch("knn_tiles", batch * -(-n // block) * block, query, reference, n, m, k, *found)
    else:
        launch("knn_tree", batch * n, query, *build_tree(reference, _levels(m)), n, m, k, *found)
    return found


def nearest_both_ways(a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return `knn` with k = 1 from `a` to `b`, and from `b` to `a`."""
    return [knn(a, b, 1), knn(b, a, 1)]


def farthest_points(cloud: Tensor, count: int) -> Tensor:
    """Return (B, count) indices into contiguous clouds (B, M, 3), starting at 0. Ties go to the lowest index."""
    (batch, m), block = cloud.shape[:2], kernels()["farthest_points"].block
    levels = 0 if m <= SMALL_CLOUD else min(_levels(m), block.bit_length() - 1)
    points, order, boxes, _, leaves, leaf_size = build_tree(cloud, levels)
    gaps, chosen = cloud.new_full(order.shape, torch.inf), cloud.new_zeros(batch, count, dtype=torch.int64)
    launch("farthest_points", batch * block, cloud, points, order, boxes, leaves, leaf_size, m, count, gaps, chosen)
    return chosen


def _levels(count: int) -> int:
    return ((count - 1) // LEAF).bit_length()

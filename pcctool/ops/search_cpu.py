"""CPU twins of kernels_cupy/search.cu: batches of clouds, each searched through a k-d tree on all cores."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pcctool.ops.kdtree import Tree, build_tree, sample_farthest, search
from pcctool.runtime.threads import map_in_threads


def knn(query: Tensor, reference: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return squared distances and indices (B, N, k) for contiguous clouds (B, N, 3) and (B, M, 3), with k <= M."""
    same = query.data_ptr() == reference.data_ptr() and query.shape == reference.shape
    found = _room(query, k)

    def search_item(item: int) -> None:
        tree = build_tree(reference.numpy()[item], k)
        _fill(found, item, tree, query.numpy()[item], tree if same else None)

    map_in_threads(search_item, range(len(query)))
    return found


def nearest_both_ways(a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return `knn` with k = 1 from `a` to `b`, and from `b` to `a`. Each tree also orders its cloud's queries."""
    found = [_room(a, 1), _room(b, 1)]

    def search_item(item: int) -> None:
        trees = map_in_threads(lambda cloud: build_tree(cloud.numpy()[item], 1), (a, b))
        map_in_threads(lambda own: _fill(found[own], item, trees[1 - own], trees[own].cloud, trees[own]), (0, 1))

    map_in_threads(search_item, range(len(a)))
    return found


def farthest_points(cloud: Tensor, count: int) -> Tensor:
    """Return (B, count) indices into clouds (B, N, 3), starting at 0. Ties go to the lowest index."""
    points, chosen = cloud.numpy(), np.zeros((len(cloud), count), np.int64)
    map_in_threads(lambda item: sample_farthest(points[item], chosen[item]), range(len(points)))
    return torch.from_numpy(chosen)


def _room(query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return query.new_empty(*query.shape[:2], k), query.new_empty(*query.shape[:2], k, dtype=torch.int64)


def _fill(found: tuple[Tensor, Tensor], item: int, tree: Tree, points: np.ndarray, own: Tree | None) -> None:
    squared, indices = (each.numpy() for each in found)
    squared[item], indices[item] = search(tree, points, indices.shape[2], own=own, in_float32=True)

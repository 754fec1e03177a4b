"""CPU twins of kernels_cupy/search.cu: batches of clouds, each searched through a k-d tree on all cores."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pcctool.ops.kdtree import build_tree, by_leaf, sample_farthest, search_rows
from pcctool.runtime.threads import in_threads, map_in_threads


def knn(query: Tensor, reference: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return squared distances and indices (B, N, k) for contiguous clouds (B, N, 3) and (B, M, 3), with k <= M."""
    found = _room(query, k)
    same = query.data_ptr() == reference.data_ptr() and query.shape == reference.shape
    for points, cloud, *results in zip(query.numpy(), reference.numpy(), *found, strict=True):
        tree = build_tree(cloud, k)
        rows = tree.order[: len(points)] if same else by_leaf(points, tree)
        in_threads(search_rows, len(points), points, rows, cloud, tree, *results, grain=max(256, 16_000 // k))
    return _tensors(found)


def nearest_both_ways(a: Tensor, b: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return `knn` with k = 1 from `a` to `b`, and from `b` to `a`. Each tree also orders its cloud's queries."""
    found = _room(a, 1), _room(b, 1)

    def search(item: int, clouds: tuple[np.ndarray, ...]) -> None:
        trees = map_in_threads(lambda cloud: build_tree(cloud, 1), clouds)

        def one_way(own: int) -> None:
            arrays = (
                clouds[own],
                trees[own].order,
                clouds[1 - own],
                trees[1 - own],
                *(each[item] for each in found[own]),
            )
            in_threads(search_rows, len(clouds[own]), *arrays, grain=16_000)

        map_in_threads(one_way, (0, 1))

    for item, clouds in enumerate(zip(a.numpy(), b.numpy(), strict=True)):
        search(item, clouds)
    return [_tensors(each) for each in found]


def farthest_points(cloud: Tensor, count: int) -> Tensor:
    """Return (B, count) indices into clouds (B, N, 3), starting at 0. Ties go to the lowest index."""
    points, chosen = cloud.numpy(), np.zeros((len(cloud), count), np.int64)
    map_in_threads(lambda item: sample_farthest(points[item], chosen[item]), range(len(points)))
    return torch.from_numpy(chosen)


def _room(query: Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((*query.shape[:2], k), np.float32), np.empty((*query.shape[:2], k), np.int64)


def _tensors(found: tuple[np.ndarray, np.ndarray]) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(found[0]), torch.from_numpy(found[1])

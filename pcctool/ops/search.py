"""Nearest neighbours, Chamfer distances and farthest-point sampling on torch tensors.

Clouds are finite float32 tensors, either batches (B, N, 3) or single clouds (N, 3); results follow suit.
"""

from __future__ import annotations

import functools
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcctool.ops import checks
from pcctool.ops.checks import check_same_device, check_tensor


class Neighbours(NamedTuple):
    squared_distances: Tensor  # (B, N, K) float32, ascending
    indices: Tensor  # (B, N, K) int64, into the reference


def knn(query: Tensor, reference: Tensor, k: int) -> Neighbours:
    """Find for each query point (B, N, 3) its K = min(k, M) nearest reference points (B, M, 3).

    The search is exact, and ties go to the lowest index. Gradients of the distances reach both clouds.
    """
    if query.ndim == reference.ndim == 2:
        distances, indices = knn(query.unsqueeze(0), reference.unsqueeze(0), k)
        return Neighbours(distances.squeeze(0), indices.squeeze(0))
    _check_pair(query, reference, "query", "reference")
    k = min(k, reference.shape[1])
    if k < 1:
        raise ValueError("k must be at least 1, and the reference must hold a point")
    distances, indices = _backend(query).knn(query.detach().contiguous(), reference.detach().contiguous(), k)
    return Neighbours(_with_gradients(query, reference, distances, indices), indices)


def chamfer_distances(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the squared distance from each point of `a` to `b` (B, N) and from each point of `b` to `a` (B, M)."""
    if a.ndim == b.ndim == 2:
        to_b, to_a = chamfer_distances(a[None], b[None])
        return to_b[0], to_a[0]
    _check_pair(a, b, "a", "b")
    if not (a.shape[1] and b.shape[1]):
        raise ValueError("each cloud must hold a point")
    to_b, to_a = _backend(a).nearest_both_ways(a.detach().contiguous(), b.detach().contiguous())
    return _with_gradients(a, b, *to_b).squeeze(2), _with_gradients(b, a, *to_a).squeeze(2)


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Return (B, count) indices: 0, then always the point farthest from those already chosen.

    Ties fall as they do in D-PCC's release. Once every distinct point is chosen, index 0 repeats.
    """
    if points.ndim == 2:
        return farthest_points(points[None], count)[0]
    _check_cloud("points", points, "B")
    if not 1 <= count <= points.shape[1]:
        raise ValueError(f"count must be from 1 to the number of points, {points.shape[1]}, not {count}")
    order = _tie_order(points.shape[1], points.device)
    return order[_backend(points).farthest_points(points.detach().index_select(1, order).contiguous(), count)]


def _backend(points: Tensor) -> ModuleType:
    return import_module("pcctool.ops.search_cuda" if checks.uses_cuda_kernels(points) else "pcctool.ops.search_cpu")


def _with_gradients(query: Tensor, reference: Tensor, distances: Tensor, indices: Tensor) -> Tensor:
    if not (torch.is_grad_enabled() and (query.requires_grad or reference.requires_grad)):
        return distances
    nearest = reference.gather(1, indices.flatten(1)[..., None].expand(-1, -1, 3)).unflatten(1, indices.shape[1:])
    return (query[:, :, None] - nearest).square().sum(-1)


def _tie_order(count: int, device: torch.device) -> Tensor:
    """Order indices by their last bits (ten at most) reversed, as a pairwise reduction over a CUDA block does."""
    bits = min(10, count.bit_length() - 1)
    order = _reversed_bits(bits)[:, None] + np.arange(0, count, 1 << bits)
    return torch.from_numpy(order[order < count]).to(device)


@functools.cache
def _reversed_bits(bits: int) -> np.ndarray:
    return np.arange(1 << bits).reshape([2] * bits).T.flatten()


def _check_pair(first: Tensor, second: Tensor, *names: str) -> None:
    _check_cloud(names[0], first, "B")
    _check_cloud(names[1], second, len(first))
    check_same_device(first, second)


def _check_cloud(name: str, points: Tensor, batch: int | str) -> None:
    check_tensor(name, points, (batch, "N", 3))
    values: Any = points.numpy(force=True) if points.is_cpu else points.detach()  # NumPy is quicker on a small cloud
    if points.numel() and not float(abs(values).max()) < 1e18:  # squares must stay finite in float32
        raise ValueError(f"{name} has NaN, infinite or huge coordinates; remove those points first")

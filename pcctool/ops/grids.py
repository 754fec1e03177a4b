"""GRNet's operations between points and grids (Xie et al. 2020, arXiv:2006.03761)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_cupy import launch
from pcctool.ops import checks
from pcctool.ops.checks import check_same_device, check_tensor

WARP = 32


def gridding(points: Tensor, size: int, mask: Tensor | None = None) -> Tensor:
    """Sum the trilinear weights of points (B, N, 3) into a grid (B, S, S, S), whose vertex i sits at 2i/S - 1.

    `mask` (B, N) is true for real points and false for padding. Weight that falls off the grid is dropped. The
    result does not depend on the order of the points.
    """
    check_tensor("points", points, ("B", "N", 3))
    _check_size(size)
    return _Gridding.apply(points.contiguous(), _checked_mask(points, mask), size)


def gridding_reverse(grid: Tensor) -> tuple[Tensor, Tensor]:
    """Give each cell of a grid (B, S, S, S) the weighted mean of its vertices: points (B, S^3, 3), mask (B, S^3).

    Row (i*S + j)*S + k is the cell whose upper corner is vertex (i, j, k). Where i, j or k is 0, or the cell's eight
    values sum to less than 1e-6, the mask is false and the row is zero.
    """
    size = grid.shape[-1]
    check_tensor("grid", grid, ("B", size, size, size))
    _check_size(size)
    points, totals = _GriddingReverse.apply(grid.contiguous())
    return points, totals > 0


def cubic_sampling(points: Tensor, features: Tensor, radius: int = 1, weights: Tensor | None = None) -> Tensor:
    """Copy from features (B, C, S, S, S) the (2 radius)^3 vertices around points (B, N, 3): (B, N, (2 radius)^3, C).

    Vertices are ordered with x slowest, and those off the grid give zeros. Gradients reach only the features.
    Features in `channels_last_3d` layout are read in place, and their gradient has that layout.
    With `weights` (B, N, (2 radius)^3), the result is each point's weighted sum of its vertices: (B, N, C).
    """
    check_tensor("points", points, ("B", "N", 3))
    batch, count, size = *points.shape[:2], features.shape[-1]
    check_tensor("features", features, (batch, "C", size, size, size))
    check_same_device(points, features)
    if radius < 1:
        raise ValueError(f"radius must be at least 1, not {radius}")
    vertices = points.new_empty((batch, count, (2 * radius) ** 3), dtype=torch.int64)
    _run("sampling_vertices", vertices.numel(), points.contiguous(), count, size, radius, vertices)
    rows = features.permute(0, 2, 3, 4, 1).flatten(0, 3).contiguous()
    if weights is None:  # each vertex is a sum of one term
        vertices, weights = vertices[..., None], points.new_ones((*vertices.shape, 1))
    check_tensor("weights", weights, tuple(vertices.shape))
    check_same_device(points, weights)
    sampled = _Sampling.apply(rows, vertices.flatten(0, -2), weights.detach().flatten(0, -2).contiguous())
    return sampled.unflatten(0, vertices.shape[:-1])


def gridding_loss(
    pred: Tensor,
    truth: Tensor,
    sizes: Sequence[int] = (128,),
    alphas: Sequence[float] = (0.1,),
    pred_mask: Tensor | None = None,
    truth_mask: Tensor | None = None,
) -> Tensor:
    """Return the sum over grid sizes of alpha * mean |difference| between the gridded clouds (B, N, 3), (B, M, 3).

    Each cell keeps the weights of its eight corners apart, and the mean runs over the batch's bounding box with a
    margin of one cell. Only occupied cells are stored, so memory does not depend on the size or on stray points.
    """
    check_tensor("pred", pred, ("B", "N", 3))
    check_tensor("truth", truth, (len(pred), "M", 3))
    points = torch.cat([pred, truth], dim=1)
    real = torch.cat([_checked_mask(pred, pred_mask), _checked_mask(truth, truth_mask)], dim=1)
    items = torch.arange(len(points), device=points.device)[:, None]
    loss = points.new_zeros(())
    for size, alpha in zip(sizes, alphas, strict=True):
        u = points * (size / 2)
        lower = u.detach().floor()
        low = lower.amin((0, 1)) - 1
        sides = (u.detach().amax((0, 1)).ceil() - low).long() + 2
        x, y, z = (lower - low).long().unbind(-1)
        cells, cell_of = torch.unique(((items * sides[0] + x) * sides[1] + y) * sides[2] + z, return_inverse=True)
        wx, wy, wz = torch.stack([1 - (u - lower), u - lower], dim=-1).unbind(2)
        weights = (wx[..., :, None, None] * wy[..., None, :, None] * wz[..., None, None, :]).flatten(2)
        counts = [pred.shape[1], truth.shape[1]]
        ours, theirs = (
            points.new_zeros(len(cells), 8).index_add(0, cell.flatten(), weight.flatten(0, 1))
            for cell, weight in zip(cell_of.split(counts, 1), (weights * real[..., None]).split(counts, 1), strict=True)
        )
        loss = loss + alpha * (ours - theirs).abs().sum() / (len(points) * 8 * sides.float().prod())
    return loss


def _check_size(size: int) -> None:
    if size < 2 or size % 2:
        raise ValueError(f"the grid's side must be a positive even number, not {size}")


def _checked_mask(points: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return points.new_ones(points.shape[:2], dtype=torch.bool)
    check_tensor("mask", mask, tuple(points.shape[:2]), torch.bool)
    check_same_device(points, mask)
    return mask.contiguous()


def _run(kernel: str, threads: int, first: Tensor, *rest: Tensor | int) -> None:
    """Run a kernel of grids.cu on so many threads, or its twin if the tensors are on the CPU."""
    if checks.uses_cuda_kernels(first):
        launch(kernel, threads, first, *rest)
        return
    from pcctool.ops import grids_cpu

    getattr(grids_cpu, kernel)(*(a.detach().numpy() if isinstance(a, Tensor) else a for a in (first, *rest)))


class _Gridding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, mask: Tensor, size: int) -> Tensor:
        ctx.save_for_backward(points, mask)
        grid = points.new_zeros(len(points), size, size, size, dtype=torch.float64)
        _run("gridding_forward", mask.numel(), points, mask, points.shape[1], size, grid)
        return grid.float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        points, mask = ctx.saved_tensors
        result = torch.empty_like(points)
        _run("gridding_backward", mask.numel(), points, mask, grad.contiguous(), points.shape[1], grad.shape[1], result)
        return result, None, None


class _GriddingReverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grid: Tensor) -> tuple[Tensor, Tensor]:
        batch, size = grid.shape[:2]
        points, totals = grid.new_empty(batch, size**3, 3), grid.new_empty(batch, size**3)
        _run("reverse_forward", grid.numel(), grid, size, points, totals)
        ctx.save_for_backward(points, totals)
        ctx.mark_non_differentiable(totals)
        ctx.shape = grid.shape
        return points, totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> Tensor:
        result = grad.new_empty(ctx.shape)
        points, totals = ctx.saved_tensors
        _run("reverse_backward", result.numel(), points, totals, grad.contiguous(), ctx.shape[1], result)
        return result


class _Sampling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, vertices: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(vertices, weights)
        ctx.shape = features.shape
        sampled = features.new_empty(len(vertices), features.shape[1])
        sizes = vertices.shape[1], features.shape[1]
        _run("sampling_forward", WARP * len(sampled), features, vertices, weights, *sizes, sampled)
        return sampled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (vertices, weights), result = ctx.saved_tensors, grad.new_zeros(ctx.shape)
        sizes = vertices.shape[1], ctx.shape[1]
        _run("sampling_backward", WARP * len(grad), grad.contiguous(), vertices, weights, *sizes, result)
        return result, None, None

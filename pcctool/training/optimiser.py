"""Muon (Jordan et al. 2024): momentum whose matrix is orthogonalised before each step.

torch.optim.Muon takes no convolution kernels and always computes in bfloat16, which is slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import torch
from torch import nn

from pcctool.training.precision import has_fast_bfloat16


class Muon(torch.optim.Optimizer):
    """Steps have the root-mean-square size of AdamW's, so the two can share a learning rate."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)  # matrices of one shape share their products, which spares a GPU launches
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["weight_decay"], group["momentum"])

    def _update(self, weights: list[torch.Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        for weight in weights:
            if "velocity" not in self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocities, gradients = (
            [self.state[w]["velocity"] for w in weights],
            [cast(torch.Tensor, w.grad) for w in weights],
        )
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        updates = _orthogonalise(torch.stack(torch._foreach_lerp(gradients, velocities, momentum)).flatten(2))
        steps = updates.float().reshape(-1, *weights[0].shape).unbind()
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_add_(weights, steps, alpha=-0.2 * lr * max(updates.shape[1:]) ** 0.5)


def _orthogonalise(matrices: torch.Tensor) -> torch.Tensor:
    """Bring the singular values of matrices (B, M, N) near 1 by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if has_fast_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


def optimisers(model: nn.Module, lr: float, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the matrices, AdamW for the vectors and for output layers of a few rows."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for weight in model.parameters():
        (matrices if weight.ndim > 1 and min(weight.flatten(1).shape) >= 16 else others).append(weight)
    return [Muon(matrices, lr, weight_decay), torch.optim.AdamW(others, lr, betas=(0.9, 0.98), weight_decay=0)]

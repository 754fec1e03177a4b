"""Muon (Jordan et al. 2024): momentum whose matrix is orthogonalised before each step.

torch.optim.Muon takes no convolution kernels and always computes in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable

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
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - group["momentum"])
                update = _orthogonalise(weight.grad.lerp(velocity, group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.float().reshape(weight.shape), alpha=-0.2 * group["lr"] * max(update.shape) ** 0.5)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Bring the singular values near 1 by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    if has_fast_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def optimisers(model: nn.Module, lr: float, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the matrices, AdamW for the vectors and for output layers of a few rows."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for weight in model.parameters():
        (matrices if weight.ndim > 1 and min(weight.flatten(1).shape) >= 16 else others).append(weight)
    return [Muon(matrices, lr, weight_decay), torch.optim.AdamW(others, lr, betas=(0.9, 0.98), weight_decay=0)]

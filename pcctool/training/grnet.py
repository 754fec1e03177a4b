"""Losses and training of the compact GRNet."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcctool import ops
from pcctool.completion.compact.layers import density
from pcctool.completion.compact.version1.network import RADII, CompactGRNet
from pcctool.training.examples import Batch, Examples
from pcctool.training.loop import Progress, Run, fit
from pcctool.training.scanner import Mesh

_COARSE_POINTS = 640
_REACH = 0.06  # of the diagonal: a coarse point farther from any surface is wrong, not misplaced


def train_grnet(model: CompactGRNet, meshes: list[Mesh], run: Run, batch_size: int = 8) -> Progress:
    """Train `model`, on its own device, to complete virtual scans of `meshes`."""
    examples, device = Examples(meshes), next(model.parameters()).device
    return fit(model, lambda rng: losses(model, examples.batch(batch_size, rng, device), rng), run, lr=3e-3)


def losses(model: CompactGRNet, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
    box = model.box(batch.scan, batch.mask, batch.sensor)
    volume = model(batch.scan, batch.mask, batch.sensor, box.detach())
    with torch.no_grad():
        weights = volume.logits.sigmoid() * (1 - 0.9 * volume.scan)
        uniform = torch.from_numpy(rng.random((len(box), _COARSE_POINTS, 4), np.float32)).to(box.device)
        coarse = model.sample(volume, weights, uniform)
    moved, logits = model.refine(volume, coarse)

    squared, nearest = ops.knn(torch.cat([coarse, moved.detach()], 1), batch.truth, 1)
    before, after = (squared.sqrt() / batch.diagonal[..., None]).chunk(2, dim=1)
    target = batch.truth.gather(1, nearest[:, :_COARSE_POINTS].expand(-1, -1, 3))
    error = (moved - target).norm(dim=-1) / batch.diagonal
    true_box = torch.stack([batch.truth.amin(1), batch.truth.amax(1)], 1)
    return {
        "box": 10 * ((box - true_box).abs().flatten(1) / batch.diagonal).mean(),
        "grid": _grid_loss(volume.logits, density(volume.to_grid(batch.truth), volume.logits.shape[-1])),
        "offset": 50 * (error * (before[..., 0] < _REACH)).mean(),
        "confidence": functional.binary_cross_entropy_with_logits(logits, (after < after.new_tensor(RADII)).float()),
    }


def _grid_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy against the gridded truth, scaled so that a flat surface through a vertex gives about 1."""
    surface = truth.sum((1, 2, 3), keepdim=True)
    typical = truth.square().sum((1, 2, 3), keepdim=True) / surface.clamp(min=1)
    target = (truth / typical.clamp(min=1e-3)).clamp(max=1)
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    # Thin objects count nearly as much as bulky ones.
    return (entropy.mean((1, 2, 3)) / (target.mean((1, 2, 3)) + 0.03)).mean()

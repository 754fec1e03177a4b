"""Losses and training of the compact GRNet."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcctool.bundled import BOXED_GRNET, GRNET, readable_weights
from pcctool.completion.compact.inference import CompactCompleter
from pcctool.completion.compact.inputs import Inputs
from pcctool.completion.compact.layers import vertices
from pcctool.completion.compact.mirroring import mirrored
from pcctool.completion.compact.network import Architecture, CompactGRNet, Volume
from pcctool.completion.compact.weights import load_compact
from pcctool.completion.scan import Scan
from pcctool.completion.scenes.boxes import LEAST_LABELLED
from pcctool.completion.surface.closed import ClosedSurface, Measured
from pcctool.completion.surface.holes import SPACINGS
from pcctool.errors import PcctoolError, UsageError
from pcctool.training.examples import Batch, Example
from pcctool.training.feed import EchoingFeed
from pcctool.training.lidar import boxed_scan
from pcctool.training.loop import Monitor, Progress, Run, annealed_muon, optimise
from pcctool.training.precision import mixed_precision
from pcctool.training.subjects import Subject
from pcctool.training.validation import Case, Completed

LEARNING_RATE, FINE_TUNING_RATE = 3e-3, 1e-3
_GRID_GROWS_AT = (0.45, 0.75)  # shares of the budget
_ON_SURFACE, _AROUND_SURFACE = 320, 640  # points that the MLP is asked about
_REACH, _SCATTER = 0.02, 0.008  # how far from the predicted surface they are drawn, and then scattered
_MIRRORED = 192  # points by which a mirror plane is judged
_BOX_JITTER = 0.02  # of its sides, so that a batch that is shown again falls on other vertices
_NEAR = 0.01  # of the diagonal: what `confidence` is the chance of
_SOFTNESS, _FARTHEST = 0.012, 0.12  # of the diagonal: errors count less beyond the first, and not beyond the second


def first_model(weights: Path | None, scale: int | None, *, boxed: bool = False) -> CompactGRNet:
    """Return a random network of some `scale`, or else the one in `weights`, by default the shipped one.

    If it is to be `boxed` and is not, it loses the part that predicts boxes.
    """
    if scale:
        return CompactGRNet(replace(Architecture.scaled(scale), boxed=boxed))
    model = load_compact(readable_weights(weights, BOXED_GRNET if boxed else GRNET), "cpu")
    if not isinstance(model, CompactGRNet):
        raise PcctoolError(f"{weights} is of version 1, which completes scans but trains no further; omit --weights")
    if model.architecture.boxed and not boxed:
        raise UsageError(f"{weights} is a network for labelled boxes; add --boxes")
    if boxed:
        model.architecture, model.box = replace(model.architecture, boxed=True), None
    return model


def train_grnet(
    model: CompactGRNet,
    examples: Callable[[np.random.Generator], Example],
    run: Run,
    batch_size: int,
    *,
    scratch: bool,
    monitor: Monitor | None = None,
) -> Progress:
    """Train `model` on its own device.

    On a CPU, a network that starts from `scratch` learns on coarser grids first, where a step costs a third as much.
    """
    device = next(model.parameters()).device
    with EchoingFeed(functools.partial(_batch, examples, batch_size, run.seed), device) as feed:

        def step(_: np.random.Generator, progress: Progress) -> dict[str, Tensor]:
            coarser = sum(progress.share < share for share in _GRID_GROWS_AT) if scratch and device.type == "cpu" else 0
            return losses(model, feed.batch(progress.step), max(model.architecture.grid - 8 * coarser, 8))

        method = annealed_muon(model, LEARNING_RATE if scratch else FINE_TUNING_RATE)
        return optimise(model, step, run, method, monitor)


def case_of(subject: Subject, rng: np.random.Generator) -> Case | None:
    if (seen := subject.measurement(rng)) is None:
        return None
    return Case(Scan(seen.points, rng, seen.hints, seen.normals), subject.whole(rng))


def boxed_case_of(subject: Subject, rng: np.random.Generator) -> Case | None:
    points, _, hints = boxed_scan(subject.mesh, subject.label, rng)
    return Case(Scan(points, rng, hints), subject.whole(rng)) if len(points) >= LEAST_LABELLED else None


def completions(model: CompactGRNet, scans: Sequence[Scan]) -> Iterator[Completed]:
    """Complete scans as `pcctool complete --object` does."""
    for scan, field in zip(scans, CompactCompleter(model)(scans), strict=True):
        surface = ClosedSurface(field, scan, Measured(scan.points, scan.normals, np.empty((0, 3))), for_mesh=False)
        yield Completed(scan.points, surface.new_points(SPACINGS, np.random.default_rng(0)).points)


def losses(model: CompactGRNet, batch: Batch, size: int) -> dict[str, Tensor]:
    """Every distance is asked for at places that the truth has no part in choosing, so its median is learned."""
    precision = functools.partial(mixed_precision, batch.box.device)
    inputs = batch.inputs.padded()
    outline = model.outline(inputs)
    box = outline.box
    jitter = _BOX_JITTER * box.diff(dim=1) * (torch.rand_like(box[:, :1]) - 0.5)
    with precision():
        volume = model(inputs, outline._replace(box=box + torch.cat([-jitter, jitter], 1)), size)
    points = _queries(model, volume)
    with precision():
        refined, logits = model.refine(volume, points)

    x, y, z = (slice(start, None, 2) for start in torch.randint(2, (3,)).tolist())  # an eighth of the grid will do
    places = vertices(size, box.device).view(size, size, size, 3)[x, y, z].reshape(-1, 3)
    on_grid, at_points = batch.distances(volume.from_grid(places)), batch.distances(points)
    near = (at_points[:, :_ON_SURFACE].abs() < _NEAR).float()
    grid_errors = _errors(volume.distances[:, x, y, z].flatten(1) / batch.diagonal, on_grid)
    # Squares make a missing limb outweigh the many small errors of the rest.
    grid_loss = 0.4 * grid_errors + grid_errors**2 if model.architecture.boxed else grid_errors
    return {
        "mirrors": _mirror_loss(outline.plane_logits, inputs, batch),
        "box": 10 * ((box - batch.box).abs().flatten(1) / batch.diagonal).mean(),
        "grid": 3 * grid_loss.mean(),
        "surface": _errors(refined / batch.diagonal, at_points).mean(),
        "confidence": 0.3 * functional.binary_cross_entropy_with_logits(logits[:, :_ON_SURFACE], near),
    }


def _mirror_loss(logits: Tensor, inputs: Inputs, batch: Batch) -> Tensor:
    """Images that land on the scan are right, so any that are off the true surface are among the new ones."""
    points = inputs.points[:, :_MIRRORED]
    images = mirrored(points[:, None], inputs.planes)
    off_scan = batch.distances(points).abs()[:, None] > _NEAR  # strays, and seats behind glass
    wrong = (batch.distances(images.flatten(1, 2)).abs() > _NEAR).view(images.shape[:3]) & ~off_scan
    right = (1 - wrong.float().mean(-1) / (inputs.new_shares + 1e-6)).clamp(0, 1)
    return functional.binary_cross_entropy_with_logits(logits, right, inputs.new_shares.sqrt())


def _errors(predicted: Tensor, truth: Tensor) -> Tensor:
    return ((predicted / _SOFTNESS).asinh() - (truth.clamp(-_FARTHEST, _FARTHEST) / _SOFTNESS).asinh()).abs()


@torch.no_grad()
def _queries(model: CompactGRNet, volume: Volume) -> Tensor:
    """Coarse sampling: draw points (B, N, 3), the first _ON_SURFACE on the predicted surface and the rest around it."""
    points, near = model.coarse_points(volume, _REACH)
    total = (near + 1e-4).cumsum(1)
    draws = torch.rand(len(points), _ON_SURFACE + _AROUND_SURFACE, device=points.device) * total[:, -1:]
    cells = torch.searchsorted(total, draws).clamp_(max=near.shape[1] - 1)
    points = points.gather(1, cells[..., None].expand(-1, -1, 3))
    points += (torch.rand_like(points) - 0.5) * volume.half * (2 / volume.size)
    points[:, :_ON_SURFACE] = volume.onto_surface(points[:, :_ON_SURFACE])
    points[:, _ON_SURFACE:] += _SCATTER * torch.randn_like(points[:, _ON_SURFACE:])
    return points


def _batch(examples: Callable[[np.random.Generator], Example], size: int, seed: int, step: int) -> Batch:
    rng = np.random.default_rng([seed, step])
    return Batch.of([examples(rng) for _ in range(size)])

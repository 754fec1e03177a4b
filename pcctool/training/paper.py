"""Training the full-size GRNet as Xie et al. 2020 did, to a checkpoint that their code loads."""

import functools
import io
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcctool import ops
from pcctool.completion.compact.weights import is_safetensors
from pcctool.completion.paper.checkpoints import INPUT_POINTS, OriginalModel, load_original
from pcctool.completion.paper.network import OriginalGRNet
from pcctool.completion.scan import Scan
from pcctool.errors import PcctoolError
from pcctool.training.data import Subjects
from pcctool.training.feed import Feed
from pcctool.training.loop import Method, Monitor, Progress, Run, optimise
from pcctool.training.subjects import WHOLE_POINTS, CloudSubject, Subject, leave_out, without_padding
from pcctool.training.validation import Case, Completed, Score

EPOCHS, LEARNING_RATE = 150, 1e-4
_FIRST_GRID_BIAS = -2.0  # at the authors' 0, half of all vertices start occupied, and the first outputs fill the cube
_HALVED_AT = 50 / EPOCHS
_GRIDDING_PHASE = (1 / 3, 2 / 3)  # shares of the run; the authors give the order of the phases but not their lengths
_LEAST_DIAGONAL, _OFF_CENTRE, _REACH = 0.5, 0.2, 0.75  # within these, a pair is in the network's frame already


class Batch(NamedTuple):
    points: Tensor  # (B, INPUT_POINTS, 3), padded
    mask: Tensor  # (B, INPUT_POINTS), false for padding
    whole: Tensor  # (B, WHOLE_POINTS, 3)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def first_model(weights: Path | None) -> OriginalGRNet:
    """Return a random network, or the one in a checkpoint of the authors' kind."""
    if weights is None:
        network = OriginalGRNet()
        network.get_parameter("dconv10.1.bias").data.fill_(_FIRST_GRID_BIAS)
        return network
    if is_safetensors(weights):
        raise PcctoolError(f"{weights} holds the compact network; omit --paper, or give a checkpoint of the paper's")
    model = load_original(weights)
    if model.input_scale != 1:
        raise PcctoolError(f"{weights} is PoinTr's, whose inputs are halved; give one of the authors' kind, or none")
    return model.network


def train_paper(
    model: OriginalGRNet, subjects: Subjects, run: Run, batch_size: int, monitor: Monitor | None = None
) -> Progress:
    """Train for the paper's epochs or, if the run has a time budget, with their schedule spread over that."""
    device = next(model.parameters()).device
    if run.seconds == math.inf:
        run = replace(run, steps=math.ceil(EPOCHS * len(subjects) / batch_size))
    adam = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    method = Method([adam], lambda progress: LEARNING_RATE / (1 if progress.share < _HALVED_AT else 2), math.inf)
    with Feed(functools.partial(_batch, subjects, batch_size, run.seed), device) as feed:

        def step(rng: np.random.Generator, progress: Progress) -> dict[str, Tensor]:
            batch = feed.batch(progress.step)
            return losses(model, batch, rng, gridding=_GRIDDING_PHASE[0] <= progress.share < _GRIDDING_PHASE[1])

        return optimise(model, step, run, method, monitor)


def losses(model: OriginalGRNet, batch: Batch, rng: np.random.Generator, *, gridding: bool) -> dict[str, Tensor]:
    coarse, dense = model(batch.points, batch.mask, rng)
    if not dense.isfinite().all():
        raise PcctoolError("training diverged; check the data, and delete the checkpoint")
    if gridding:
        return {"coarse": _chamfer(coarse, batch.whole), "gridding": ops.gridding_loss(dense, batch.whole)}
    return {"coarse": _chamfer(coarse, batch.whole), "dense": _chamfer(dense, batch.whole)}


def _chamfer(points: Tensor, whole: Tensor) -> Tensor:
    there, back = ops.chamfer_distances(points, whole)
    return there.mean() + back.mean()


def case_of(subject: Subject, rng: np.random.Generator) -> Case | None:
    """Return a random scan and the whole object, in the network's frame."""
    whole = subject.whole(rng)
    if not (isinstance(subject, CloudSubject) and subject.views):
        seen = subject.measurement(rng)
        return None if seen is None else Case(Scan(seen.points, rng), whole)
    try:
        points = without_padding(subject.read_view(subject.views[rng.integers(len(subject.views))]).xyz)
    except PcctoolError as error:
        leave_out(str(error))
        return None
    frame = subject.frame
    points = frame.to_model(points)
    points = points[np.abs(points).max(axis=1) < 1]
    middle = frame.axes @ frame.origin
    stored = whole * frame.size + middle
    if frame.size > _LEAST_DIAGONAL and np.abs(middle).max() < _OFF_CENTRE and np.abs(stored).max() < _REACH:
        points, whole = points * frame.size + middle, stored
    return Case(Scan(points, rng), whole) if len(points) else None


def completions(model: OriginalGRNet, scans: Sequence[Scan]) -> Iterator[Completed]:
    """Yield the network's own output, which is what the papers score."""
    trained = OriginalModel(model)
    for scan in scans:
        yield Completed(np.empty((0, 3)), trained.predict(scan.points, np.random.default_rng(0)))


def dump_checkpoint(model: OriginalGRNet, epochs: int, score: Score) -> bytes:
    """Serialise as the release does: from inside DataParallel, in the container that torch wrote before 1.6."""
    weights = OrderedDict((f"module.{name}", tensor.cpu()) for name, tensor in model.state_dict().items())
    metrics = {"F-Score": score.f_score, "ChamferDistance": 1000 * score.chamfer_l2}
    checkpoint, file = {"epoch_index": epochs, "best_metrics": metrics, "grnet": weights}, io.BytesIO()
    torch.save(checkpoint, file, _use_new_zipfile_serialization=False)
    return file.getvalue()


def _batch(subjects: Subjects, size: int, seed: int, step: int) -> Batch:
    """Each epoch takes every subject once, in a new order, mirrored in x and in z at random."""
    rng = np.random.default_rng([seed, step])
    points, mask = np.zeros((size, INPUT_POINTS, 3), np.float32), np.zeros((size, INPUT_POINTS), bool)
    wholes = np.zeros((size, WHOLE_POINTS, 3), np.float32)
    for item in range(size):
        epoch, place = divmod(step * size + item, len(subjects))
        scan, whole = _case_from(subjects, _order(len(subjects), seed, epoch)[place], rng)
        mirror = np.array([rng.choice([-1, 1]), 1, rng.choice([-1, 1])])
        seen = scan.points[rng.permutation(len(scan.points))[:INPUT_POINTS]]
        points[item, : len(seen)], mask[item, : len(seen)] = seen * mirror, True
        # The Gridding loss compares sums, so a sparse truth is repeated up to the size of the output.
        wholes[item] = whole[np.resize(rng.permutation(len(whole)), WHOLE_POINTS)] * mirror
    return Batch(*map(torch.from_numpy, (points, mask, wholes)))


@functools.lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def _case_from(subjects: Subjects, index: int, rng: np.random.Generator) -> Case:
    """Return a case of one subject or, if that is of no use, of another."""
    for _ in range(1000):
        if (subject := subjects.usable(index)) and (case := case_of(subject, rng)):
            return case
        index = int(rng.integers(len(subjects)))
    raise PcctoolError(f"{subjects.path}: its scans are empty or unreadable; see the warnings")

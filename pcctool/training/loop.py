"""The training loop: it runs for a time budget and resumes from its checkpoint after a kill."""

import hashlib
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pcctool.atomic import atomic_write
from pcctool.errors import PcctoolError
from pcctool.training.optimiser import optimisers

Losses = Callable[[np.random.Generator], dict[str, torch.Tensor]]

_WARM_UP_STEPS = 60
_COOL_DOWN = 0.8  # the share of the budget over which the learning rate falls to zero


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float  # of the budget, earlier runs included
    losses: dict[str, float]  # running means


@dataclass(frozen=True)
class Run:
    """How long to train and where to keep the state."""

    checkpoint: Path
    seconds: float
    seed: int = 0
    report: Callable[[Progress], None] = lambda progress: None
    data: str = ""  # names the training data, so that another run does not take this checkpoint


def fit(model: nn.Module, losses: Losses, run: Run, *, lr: float, weight_decay: float = 0.02) -> Progress:
    """Train `model` in place on the sum of `losses`, which draws one batch from the generator it is given."""
    solvers = optimisers(model, lr, weight_decay)
    recipe = _recipe(model, run)
    progress = _resume(run.checkpoint, recipe, model, solvers) if run.checkpoint.exists() else Progress(0, 0.0, {})
    started, saved = time.monotonic() - progress.seconds, progress.seconds
    model.train()
    while progress.seconds < run.seconds:
        step = progress.step + 1
        rate = lr * min(1, step / _WARM_UP_STEPS, (1 - progress.seconds / run.seconds) / _COOL_DOWN)
        terms = losses(np.random.default_rng([run.seed, step]))
        model.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            raise PcctoolError(f"training diverged at step {step}; check the data, and delete the checkpoint")
        for solver in solvers:
            solver.param_groups[0]["lr"] = rate
            solver.step()
        weight = max(1 / step, 0.01)
        means = {name: (1 - weight) * progress.losses.get(name, 0) + weight * terms[name].item() for name in terms}
        progress = Progress(step, time.monotonic() - started, means)
        if progress.seconds >= min(saved + min(60, 1 + saved / 4), run.seconds):
            _save(run.checkpoint, recipe, model, solvers, progress)
            saved = progress.seconds
        run.report(progress)
    model.eval()
    return progress


def _recipe(model: nn.Module, run: Run) -> str:
    """Return a fingerprint of what a run starts from."""
    digest = hashlib.sha256(repr((run.data, run.seed)).encode())
    for weight in model.parameters():
        digest.update(weight.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def _save(path: Path, recipe: str, model: nn.Module, solvers: list[torch.optim.Optimizer], progress: Progress) -> None:
    state = {"model": model.state_dict(), "solvers": [s.state_dict() for s in solvers], "progress": vars(progress)}
    with atomic_write(path) as file:
        torch.save(state | {"recipe": recipe}, file)


def _resume(path: Path, recipe: str, model: nn.Module, solvers: list[torch.optim.Optimizer]) -> Progress:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["recipe"] != recipe:
            raise PcctoolError(f"{path} is from other data, seed or first weights; delete it, or choose another -o")
        model.load_state_dict(state["model"])
        for solver, stored in zip(solvers, state["solvers"], strict=True):
            solver.load_state_dict(stored)
        return Progress(**state["progress"])
    except (RuntimeError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise PcctoolError(f"{path.name} is not a checkpoint of this model; move it away to start afresh") from error

"""The training loop: it runs for a budget of time or steps, and resumes from its checkpoint after a kill."""

import hashlib
import math
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from pcctool.atomic import atomic_write
from pcctool.errors import PcctoolError
from pcctool.training.optimiser import optimisers

Losses = Callable[[np.random.Generator], dict[str, torch.Tensor]]
StagedLosses = Callable[[np.random.Generator, "Progress"], dict[str, torch.Tensor]]

_WARM_UP_STEPS, _WARM_UP_SHARE = 60, 0.05  # whichever passes first
_COOL_DOWN = 0.8  # the share of the budget over which the learning rate falls to zero
_SAVING_SHARE = 0.05  # of the time, at most


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float  # of the budget, earlier runs included
    losses: dict[str, float]  # running means
    share: float = 0.0  # of the budget that is spent


@dataclass(frozen=True)
class Run:
    """How long to train and where to keep the state."""

    checkpoint: Path
    seconds: float
    seed: int = 0
    report: Callable[[Progress], None] = lambda progress: None
    data: str = ""  # names the training data, so that another run does not take this checkpoint
    steps: float = math.inf

    def at(self, step: int, seconds: float, losses: dict[str, float]) -> Progress:
        return Progress(step, seconds, losses, max(seconds / self.seconds, step / self.steps))


class Method(NamedTuple):
    solvers: list[torch.optim.Optimizer]
    rate: Callable[[Progress], float]  # the learning rate of the next step
    longest_gradient: float


class Monitor(Protocol):
    """Is shown every step, and has its state kept in the checkpoint."""

    def observe(self, progress: Progress, loss: float) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def fit(model: nn.Module, losses: Losses, run: Run, *, lr: float, weight_decay: float = 0.02) -> Progress:
    """Train `model` in place on the sum of `losses`, which draws one batch from the generator it is given."""
    return optimise(model, lambda rng, _: losses(rng), run, annealed_muon(model, lr, weight_decay))


def annealed_muon(model: nn.Module, lr: float, weight_decay: float = 0.02) -> Method:
    def rate(progress: Progress) -> float:
        warmth = max((progress.step + 1) / _WARM_UP_STEPS, progress.share / _WARM_UP_SHARE)
        return lr * min(1, warmth, (1 - progress.share) / _COOL_DOWN)

    return Method(optimisers(model, lr, weight_decay), rate, 1.0)


def optimise(
    model: nn.Module, losses: StagedLosses, run: Run, method: Method, monitor: Monitor | None = None
) -> Progress:
    """Train as `fit` does, by any `method`, on losses that may change as the run goes on."""
    checkpoint = _Checkpoint(run, model, method.solvers, monitor)
    progress = checkpoint.resume()
    started = time.monotonic() - progress.seconds
    model.train()
    while progress.share < 1:
        step = progress.step + 1
        terms = losses(np.random.default_rng([run.seed, step]), progress)
        model.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        gradient = nn.utils.clip_grad_norm_(model.parameters(), method.longest_gradient)
        for solver in method.solvers:
            solver.param_groups[0]["lr"] = method.rate(progress)
            solver.step()
        length, *values = torch.stack([gradient, *terms.values()]).tolist()  # the step's one wait for a GPU
        if not math.isfinite(length):
            raise PcctoolError(f"training diverged at step {step}; check the data, and delete the checkpoint")
        latest, weight = dict(zip(terms, values, strict=True)), max(1 / step, 0.01)
        means = {name: (1 - weight) * progress.losses.get(name, loss) + weight * loss for name, loss in latest.items()}
        progress = run.at(step, time.monotonic() - started, means)
        if monitor:
            monitor.observe(progress, sum(latest.values()))
        checkpoint.save_if_due(progress)
        run.report(progress)
    model.eval()
    return progress


class _Checkpoint:
    def __init__(
        self, run: Run, model: nn.Module, solvers: list[torch.optim.Optimizer], monitor: Monitor | None
    ) -> None:
        self.run, self.model, self.solvers, self.monitor = run, model, solvers, monitor
        self.recipe, self.due = _recipe(model, run), 1.0

    def save_if_due(self, progress: Progress) -> None:
        if progress.seconds < self.due and progress.share < 1:
            return
        started = time.monotonic()
        state = {
            "model": self.model.state_dict(),
            "solvers": [solver.state_dict() for solver in self.solvers],
            "monitor": self.monitor and self.monitor.state_dict(),
            "progress": {"step": progress.step, "seconds": progress.seconds, "losses": progress.losses},
            "recipe": self.recipe,
        }
        with atomic_write(self.run.checkpoint) as file:
            torch.save(state, file)
        usual = min(60, 1 + progress.seconds / 4)
        self.due = progress.seconds + max(usual, (time.monotonic() - started) / _SAVING_SHARE)

    def resume(self) -> Progress:
        path = self.run.checkpoint
        if not path.exists():
            return Progress(0, 0.0, {})
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            if state["recipe"] != self.recipe:
                raise PcctoolError(f"{path} is from other data, seed or first weights; delete it, or choose another -o")
            self.model.load_state_dict(state["model"])
            for solver, stored in zip(self.solvers, state["solvers"], strict=True):
                solver.load_state_dict(stored)
            if self.monitor:
                self.monitor.load_state_dict(state["monitor"])
            return self.run.at(**state["progress"])
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
            remedy = "move it away to start afresh"
            raise PcctoolError(f"{path.name} is not a checkpoint of this model; {remedy}") from error


def _recipe(model: nn.Module, run: Run) -> str:
    """Return a fingerprint of what a run starts from."""
    digest = hashlib.sha256(repr((run.data, run.seed)).encode())
    for weight in model.parameters():
        digest.update(weight.detach().cpu().numpy().tobytes())
    return digest.hexdigest()

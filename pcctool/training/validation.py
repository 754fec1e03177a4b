"""Scoring a network on held-out scans while it trains, and keeping its best weights."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from pcctool.comparison.metrics import Match
from pcctool.completion.scan import Scan
from pcctool.errors import PcctoolError
from pcctool.training.data import Subjects
from pcctool.training.loop import Progress
from pcctool.training.subjects import Subject

THRESHOLD = 0.01  # of the F-score
SHOWN = 4  # results that are kept for the picture
_MOST_CASES, _MOST_A_SUBJECT, _TRIES = 48, 4, 5
_LONGEST_WAIT, _WAIT_SHARE = 900, 0.1  # between scores: seconds, and the share of the budget
_SCORING_SHARE = 0.1  # of the time, at most
_CURVE_POINTS = 400


class Case(NamedTuple):
    scan: Scan
    whole: np.ndarray  # (N, 3), with a diagonal of about 1


class Completed(NamedTuple):
    kept: np.ndarray  # (N, 3) of the scan
    new: np.ndarray  # (M, 3)


class Score(NamedTuple):
    """Means over the cases, for the weights after `step`."""

    step: int
    chamfer_l1: float
    chamfer_l2: float
    f_score: float

    def __str__(self) -> str:
        return f"CD-L1 {1000 * self.chamfer_l1:.2f}, F-score {self.f_score:.3f}"


class Trial(NamedTuple):
    score: Score
    shown: list[Completed]  # the first results


def cases_of(subjects: Subjects, case_of: Callable[[Subject, np.random.Generator], Case | None]) -> list[Case]:
    """Return distinct scans of each subject in turn, the same in every run."""
    rng = np.random.default_rng(0)
    usable = [subject for index in range(len(subjects)) if (subject := subjects.usable(index))]
    cases: dict[bytes, Case] = {}
    for subject in (usable * _MOST_A_SUBJECT)[:_MOST_CASES]:
        if case := next(filter(None, (case_of(subject, rng) for _ in range(_TRIES))), None):
            cases.setdefault(case.scan.points.tobytes(), case)
    if not cases:
        raise PcctoolError(f"{subjects.path}: the scans have too few points; training needs scans of solid objects")
    return list(cases.values())


class Validation:
    """Scores `model` now, and then as the training loop's monitor. `complete` runs it as it is at that time."""

    def __init__(
        self,
        model: nn.Module,
        cases: list[Case],
        complete: Callable[[Sequence[Scan]], Iterable[Completed]],
    ) -> None:
        self.model, self.cases, self.complete = model, cases, complete
        self.report: Callable[[Score], None] = lambda score: None
        self._seconds = 0.0  # that the last trial took
        self.start = self.trial(0)
        self.scores = [self.start.score]
        self.best_weights: dict[str, Tensor] = {}  # of those that training has made
        self.losses: list[float] = []  # sums over `stride` steps each; the last may be of fewer
        self.stride, self.steps = 1, 0
        self._last: Progress | None = None  # when a score was last taken, or this process began to train

    @property
    def best(self) -> Score:
        """The score of `best_weights`."""
        return min(self.scores[1:], key=lambda score: score.chamfer_l1)

    def trial(self, step: int) -> Trial:
        started, was_training = time.monotonic(), self.model.training
        figures = []
        shown: list[Completed] = []
        self.model.eval()
        for case, result in zip(self.cases, self.complete([case.scan for case in self.cases]), strict=True):
            match = Match.of(case.whole, np.concatenate(result))
            figures.append((match.chamfer_l1(), match.chamfer_l2(), match.f_score(THRESHOLD)[0]))
            if len(shown) < SHOWN:
                shown.append(result)
        self.model.train(was_training)
        self._seconds = time.monotonic() - started
        return Trial(Score(step, *np.mean(figures, axis=0).tolist()), shown)

    def shown_results(self) -> list[Completed]:
        return list(self.complete([case.scan for case in self.cases[:SHOWN]]))

    def observe(self, progress: Progress, loss: float) -> None:
        self._record(loss)
        last = self._last = self._last or progress
        waited = progress.seconds - last.seconds
        due = progress.share - last.share >= _WAIT_SHARE or waited >= _LONGEST_WAIT
        if progress.share >= 1 or (due and waited >= self._seconds / _SCORING_SHARE):
            self.scores.append(self.trial(progress.step).score)
            if self.best is self.scores[-1]:
                self.best_weights = copy_of_weights(self.model)
            self._last = progress
            self.report(self.scores[-1])

    def loss_curve(self) -> np.ndarray:
        """Return rows of a step and the mean training loss of the steps up to it."""
        ends = np.minimum(np.arange(1, len(self.losses) + 1) * self.stride, self.steps)
        return np.column_stack([ends, self.losses / np.diff(ends, prepend=0)])

    def _record(self, loss: float) -> None:
        if self.steps == self.stride * _CURVE_POINTS:
            self.losses, self.stride = np.reshape(self.losses, (-1, 2)).sum(axis=1).tolist(), 2 * self.stride
        if not self.steps % self.stride:
            self.losses.append(0.0)
        self.losses[-1] += loss
        self.steps += 1

    def state_dict(self) -> dict[str, Any]:
        scores, curve = [tuple(score) for score in self.scores[1:]], (self.losses, self.stride, self.steps)
        return {"scores": scores, "best_weights": self.best_weights, "curve": curve}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scores[1:] = [Score(*score) for score in state["scores"]]
        self.best_weights, (self.losses, self.stride, self.steps) = state["best_weights"], state["curve"]


def copy_of_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}

"""One run of `train grnet`, from the data to the weights that are kept."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from PIL import Image

from pcctool.completion.compact.weights import dump_weights
from pcctool.training import grnet, paper
from pcctool.training.chart import run_picture
from pcctool.training.data import Subjects, TrainingData
from pcctool.training.examples import Examples
from pcctool.training.loop import Progress, Run
from pcctool.training.validation import Score, Trial, Validation, cases_of, copy_of_weights


@dataclass(frozen=True)
class Settings:
    weights: Path | None = None
    scratch: bool = False
    scale: int = 1
    batch_size: int | None = None
    device: str = "cpu"
    boxed: bool = False


class Result(NamedTuple):
    weights: bytes
    steps: int
    start: Score
    kept: Score
    picture: Callable[[], Image.Image]


class Trainer(Protocol):
    model: Any
    scratch: bool  # whether it starts from random weights

    def validation(self, subjects: Subjects) -> Validation: ...

    def train(self, subjects: Subjects, run: Run, validation: Validation) -> Progress: ...

    def dump(self, subjects: Subjects, score: Score) -> bytes: ...


class CompactTrainer:
    def __init__(self, settings: Settings) -> None:
        self.scratch = settings.scratch
        scale = settings.scale if self.scratch else None
        self.model = grnet.first_model(settings.weights, scale, boxed=settings.boxed).to(settings.device)
        self.batch_size = settings.batch_size or (64 if settings.device == "cuda" else 16)

    def validation(self, subjects: Subjects) -> Validation:
        cases = cases_of(subjects, grnet.boxed_case_of if self.model.architecture.boxed else grnet.case_of)
        return Validation(self.model, cases, functools.partial(grnet.completions, self.model))

    def train(self, subjects: Subjects, run: Run, validation: Validation) -> Progress:
        examples = Examples(subjects, boxed=self.model.architecture.boxed)
        return grnet.train_grnet(self.model, examples, run, self.batch_size, scratch=self.scratch, monitor=validation)

    def dump(self, subjects: Subjects, score: Score) -> bytes:
        return dump_weights(self.model)


class PaperTrainer:
    def __init__(self, settings: Settings) -> None:
        self.scratch = settings.weights is None
        self.model = paper.first_model(settings.weights).to(settings.device)
        self.batch_size = settings.batch_size or (32 if settings.device == "cuda" else 4)

    def validation(self, subjects: Subjects) -> Validation:
        cases = cases_of(subjects, paper.case_of)
        return Validation(self.model, cases, functools.partial(paper.completions, self.model))

    def train(self, subjects: Subjects, run: Run, validation: Validation) -> Progress:
        return paper.train_paper(self.model, subjects, run, self.batch_size, validation)

    def dump(self, subjects: Subjects, score: Score) -> bytes:
        return paper.dump_checkpoint(self.model, score.step * self.batch_size // len(subjects), score)


def train_and_judge(trainer: Trainer, data: TrainingData, run: Run, say: Callable[[str], None]) -> Result:
    """Train, and keep the weights that score best on the held-out subjects. With none held out, keep the last."""
    training, held_out, model = data.training, data.held_out, trainer.model
    validation = trainer.validation(held_out or training)
    start, scored_on = validation.start.score, "held out" if held_out else "training shapes"
    spared = f"{len(held_out):,} held out" if held_out else "too few to hold any out"
    say(f"shapes: {len(training):,} to train on, {spared}; scans to score: {len(validation.cases)}")
    say(f"starting weights  {scored_on}: {start}")
    validation.report = lambda score: say(f"step {score.step}  {scored_on}: {score}  (starting weights: {start})")
    first_weights = copy_of_weights(model) if held_out and not trainer.scratch else None
    # Other shapes would be held out from other data, and the scores so far would not compare with those to come.
    run = replace(run, data=repr((run.data, len(training), training.upright.tolist())))

    progress = trainer.train(training, run, validation)
    kept = validation.best if held_out else validation.scores[-1]
    if first_weights and start.chamfer_l1 <= kept.chamfer_l1:
        kept = start
    if held_out:
        model.load_state_dict(first_weights if kept is start else validation.best_weights)
    picture = functools.partial(run_picture, validation, Trial(kept, validation.shown_results()))
    return Result(trainer.dump(training, kept), progress.step, start, kept, picture)

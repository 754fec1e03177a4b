"""The options, progress display and saving that the training commands share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool.atomic import atomic_write, refuse_existing
from pcctool.cli.report import say
from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    from pcctool.training.loop import Run

Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The .safetensors file to write.")]
Minutes = Annotated[float, typer.Option(help="Time budget, earlier runs with the same output included.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the first weights and of the examples.")]
Weights = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="Start from these in place of the shipped ones.")
]
Scratch = Annotated[bool, typer.Option("--scratch", help="Start from random weights.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]


@contextmanager
def training_run(data: Path, output: Path, minutes: float | None, seed: int, force: bool) -> Iterator[Run]:
    """Yield a run that keeps its checkpoint beside `output` and shows progress: a bar, or a line a minute in a log."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError(f"--minutes must be a positive number, not {minutes}")
    if not force:
        refuse_existing(output)
    output.parent.mkdir(parents=True, exist_ok=True)

    import torch

    from pcctool.training.loop import Progress, Run

    console, logged_minute = Console(stderr=True, markup=False, highlight=False), -1
    with Bar(console=console, disable=not console.is_terminal, speed_estimate_period=300) as bar:
        task = bar.add_task("starting", total=1)

        def report(progress: Progress) -> None:
            nonlocal logged_minute
            text = f"step {progress.step}  " + "  ".join(f"{name} {loss:.4g}" for name, loss in progress.losses.items())
            bar.update(task, completed=progress.share, description=text)
            if bar.disable and progress.seconds // 60 > logged_minute:
                logged_minute = int(progress.seconds // 60)
                budget = f"of {minutes:g}" if minutes else f"({progress.share:.1%})"
                console.print(f"minute {logged_minute} {budget}  {text}", soft_wrap=True)

        torch.manual_seed(seed)
        seconds = 60 * minutes if minutes else math.inf
        yield Run(beside(output, ".checkpoint"), seconds, seed, report, str(data.resolve()))


def beside(output: Path, suffix: str) -> Path:
    return output.with_name(output.name + suffix)


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Put a file's name before the errors of reading it."""
    try:
        yield
    except PcctoolError as error:
        raise PcctoolError(f"{path}: {error}") from error


def save_weights(weights: bytes, output: Path, force: bool, steps: int) -> None:
    with atomic_write(output, overwrite=force) as file:
        file.write(weights)
    say(f"{output}: {steps:,} steps. To go on from its checkpoint, repeat with --force and more --minutes.")

"""What a file command prints: messages and progress on stderr, JSON lines on stdout."""

import functools
import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pcctool.batch import Outcome


def printable(text: str) -> str:
    """Escape line breaks, terminal codes and undecodable bytes, which names of files and fields may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(message: str) -> None:
    """Print one line on stderr."""
    print(printable(message), file=sys.stderr, flush=True)


@functools.cache
def announce_compilation() -> None:
    """Say, once, why the first run is slow."""
    say("Compiling for this machine; later runs start at once.")


def print_json(record: dict[str, Any]) -> None:
    """Print one line of strict JSON on stdout; NaN and infinities become null."""
    print(json.dumps(_plain(record)), flush=True)


def report(outcomes: Iterable[Outcome], total: int, *, as_json: bool, quiet: bool) -> int:
    """Print each outcome as it arrives and return the exit code."""
    counts = Counter[str]()
    with _progress(total, shown=not quiet and sys.stderr.isatty()) as advance:
        for outcome in outcomes:
            counts[outcome.status] += 1
            if as_json:
                print_json(_record(outcome))
            if outcome.status in ("failed", "misused"):
                say(f"error: {outcome.source}: {outcome.message}")
            elif outcome.status == "left out" and not quiet:
                say(f"warning: {outcome.source}: left out, as {outcome.message}")
            elif not quiet and not as_json:
                done = outcome.status == "done"
                say(f"{outcome.source}{f' -> {outcome.target}:' if done else ': skipped,'} {outcome.message}")
            for note in () if quiet else outcome.notes:
                say(f"warning: {outcome.source}: {note}")
            if outcome.status == "misused":
                return 2
            advance()
    if total > 1 and not quiet and not as_json:
        say(
            ", ".join(
                f"{counts[status]:,} {status}" for status in ("done", "skipped", "left out", "failed") if counts[status]
            )
        )
    return 1 if counts["failed"] else 0


def _record(outcome: Outcome) -> dict[str, Any]:
    status = {"misused": "failed", "left out": "skipped"}.get(outcome.status, outcome.status)
    record: dict[str, Any] = {"input": outcome.source, "output": outcome.target, "status": status}
    if status != "done":
        record["error" if status == "failed" else "reason"] = outcome.message
    if outcome.status == "left out":
        record["left_out"] = True
    if outcome.notes:
        record["warnings"] = outcome.notes
    return record | outcome.facts


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _progress(total: int, shown: bool) -> Iterator[Callable[[], None]]:
    if not shown:
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = [progress.SpinnerColumn(), progress.TimeElapsedColumn()]
    if total > 1:
        columns += [progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()]
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)

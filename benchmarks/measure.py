"""Timing calls and whole processes, and the row that reports a comparison."""

from __future__ import annotations

import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

PCCTOOL = (sys.executable, "-m", "pcctool")
ENOUGH_SECONDS = 0.8  # work is repeated for about this long, and the best time counts
MOST_REPEATS = 30
ONCE_SECONDS = 5  # anything quicker runs twice at least, since memory is slow when a machine first touches it

# A child's peak memory starts from its parent's, so commands are started from this small process.
_STARTER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float  # wall time
    megabytes: float | None = None  # a command's largest process at its peak, or the most that a call added


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None
    target: float | None = None  # the most that our time over theirs should be
    note: str = ""

    HEADER = (
        "| Work | Seconds | MB | Baseline | Seconds | MB | Ratio | Target | Note |\n"
        "| --- | ---: | ---: | --- | ---: | ---: | ---: | --- | --- |"
    )

    def markdown(self) -> str:
        ratio = self.ours.seconds / self.theirs.seconds if self.theirs else None
        verdict = f"{self.target:g}, {'met' if ratio <= self.target else 'missed'}" if ratio and self.target else ""
        cells = self.work, *_cells(self.ours), self.peer, *_cells(self.theirs), f"{ratio:.2f}" if ratio else ""
        return f"| {' | '.join((*cells, verdict, self.note))} |"


def _cells(cost: Cost | None) -> tuple[str, str]:
    return (f"{cost.seconds:.3g}", "" if cost.megabytes is None else f"{cost.megabytes:.0f}") if cost else ("", "")


def time_call(call: Callable[[], object]) -> Cost:
    """Time a call in this process. Warm it up first, on a small input, if it imports or compiles."""

    def once() -> Cost:
        before = _restart_peak_memory()
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        return Cost(seconds, None if before is None else _memory("VmHWM") - before)

    return _best(once)


def time_command(*command: str | Path, environment: dict[str, str] | None = None, repeat: bool = True) -> Cost:
    """Time a whole process. A command that fails stops the benchmark with its message."""

    def once() -> Cost:
        starter: Sequence[str | Path] = (sys.executable, "-S", "-c", _STARTER, *command)
        done = subprocess.run(starter, capture_output=True, text=True, env=environment)
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, peak = map(float, done.stdout.split())
        return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))

    return _best(once) if repeat else once()


def _best(once: Callable[[], Cost]) -> Cost:
    costs = [once()]
    if costs[0].seconds < ONCE_SECONDS:
        costs.append(once())
    while len(costs) < MOST_REPEATS and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        costs.append(once())
    return min(costs, key=lambda cost: cost.seconds)


def _restart_peak_memory() -> float | None:
    """Hand freed memory back, restart the kernel's record of the peak, and return what is in use (glibc Linux)."""
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, AttributeError):
        return None
    return _memory("VmRSS")


def _memory(name: str) -> float:
    (kibibytes,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6

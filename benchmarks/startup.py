"""Whole processes on one 50,000-point scan, beside the time that importing torch takes."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PCCTOOL, Row, time_command
from benchmarks.scans import Workload, generated_scan


def run(workload: Workload) -> Iterator[Row]:
    scan, folder = workload.saved(generated_scan(50_000)), workload.folder
    exact, lossy, output = folder / "exact.pcc", folder / "lossy.pcc", ("--force", "-o", folder / "output.ply")
    commands: dict[str, tuple[tuple[str | Path, ...], float | None]] = {
        "--help": (("--help",), 0.25),
        "info": (("info", scan), 0.4),
        "convert": (("convert", scan, "--force", "-o", folder / "output.pcd"), 0.4),
        "complete": (("complete", scan, *output), 2),
        "encode": (("encode", scan, "--force", "-o", exact), None),
        "decode, exact": (("decode", exact, *output), 2),
        "encode --quality 3": (("encode", scan, "--quality", "3", "--force", "-o", lossy), None),
        "decode, quality 3": (("decode", lossy, *output), 2),
    }
    torch = min((time_command(sys.executable, "-c", "import torch") for _ in range(3)), key=lambda cost: cost.seconds)
    for number, (name, (arguments, target)) in enumerate(commands.items()):
        decodes = arguments[0] == "decode"  # decoding follows its encoding, and keeps what that compiled
        cache = folder / f"cache-{number - decodes}"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        first = time_command(*PCCTOOL, *arguments, environment=environment, repeat=False)
        note = f"first run, compiling: {first.seconds:.1f} s" if any(cache.rglob("*.nbi")) and not decodes else ""
        cost = time_command(*PCCTOOL, *arguments, environment=environment)
        yield Row(f"pcctool {name}", cost, "import torch", torch, target, note)

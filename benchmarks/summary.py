"""The comparisons of docs/performance.md."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmarks import files, scaling, search
from benchmarks.measure import PCCTOOL, Cost, Row, time_call, time_command
from benchmarks.scans import Workload, generated_scan
from pcctool.completion.paper.checkpoints import OriginalModel
from pcctool.completion.paper.network import OriginalGRNet
from pcctool.ops.neighbours import median_spacing

SCAN_POINTS, FOLDER_SCANS = 50_000, 40
USUAL, LARGE = 200_000, 2_000_000
FORWARD_PASS = "GRNet's forward pass"


def run(workload: Workload) -> Iterator[Row]:
    yield from _single_files(workload)
    yield from files.folders(workload.folder)
    yield from _completion(workload)
    yield from _calls()
    yield from search.rows(generated_scan(USUAL).xyz, f"{USUAL:,} points", every_peer=False)


def _single_files(workload: Workload) -> Iterator[Row]:
    """Whole processes, beside the imports that they cannot do without."""
    scan, folder = workload.saved(generated_scan(SCAN_POINTS)), workload.folder
    for arguments, modules, target in (
        (("--help",), "torch", 0.25),
        (("convert", scan, "--force", "-o", folder / "output.pcd"), "open3d", 1.25),
        (("complete", scan, "--force", "-o", folder / "output.ply"), "torch, open3d", 1.5),
    ):
        cache = folder / f"cache{arguments[0]}"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        first = time_command(*PCCTOOL, *arguments, environment=environment, repeat=False)
        note = f"first run {first.seconds:.0f} s" if any(cache.rglob("*.nbi")) else ""
        ours = time_command(*PCCTOOL, *arguments, environment=environment)
        imports = time_command(sys.executable, "-c", f"import {modules}")
        yield Row(f"`pcctool {arguments[0]}`", ours, f"`import {modules}`", imports, target, note)


def _completion(workload: Workload) -> Iterator[Row]:
    """Beside the full-size network as the paper gives it, in plain torch, with random weights."""
    torch.manual_seed(0)
    network, rng, points = OriginalGRNet().eval(), np.random.default_rng(0), generated_scan(2048).xyz
    points = ((points - (points.min(0) + points.max(0)) / 2) / np.linalg.norm(np.ptp(points, axis=0))).astype("f4")
    model, scan = OriginalModel(network), torch.from_numpy(points)[None]
    model.predict(points, rng)
    with torch.no_grad():
        plain = time_call(lambda: network(scan, torch.ones(1, 2048, dtype=torch.bool), rng))
    for seed in range(FOLDER_SCANS):
        workload.saved(generated_scan(SCAN_POINTS, seed), f"scans/{seed}.ply")
    command = (*PCCTOOL, "complete", workload.folder / "scans", "--device", "cpu", "--force", "-o")
    for result, format, target in (("points", "ply", 1), ("a mesh", "stl", 2)):
        whole = time_command(*command, workload.folder / f"completed-{format}", "--to", format)
        each = Cost(whole.seconds / FOLDER_SCANS, whole.megabytes)
        yield Row(f"`complete` to {result}, a scan of {FOLDER_SCANS}", each, FORWARD_PASS, plain, target)
    yield Row("The authors' network", time_call(lambda: model.predict(points, rng)), FORWARD_PASS, plain, 0.5)


def _calls() -> Iterator[Row]:
    """Each call on a usual scan, with a note on what ten times the points cost."""
    scaling.warm_up()
    usual, large = generated_scan(USUAL), generated_scan(LARGE)
    rows = (scaling.api_rows(cloud, median_spacing(cloud.xyz) / 4) for cloud in (usual, large))
    for row, tenfold in zip(*rows, strict=True):
        growth = f"{tenfold.ours.seconds / row.ours.seconds:.1f} times as long on {LARGE:,}"
        yield replace(row, note="; ".join(filter(None, (row.note, growth))))

"""Completion in a folder run, and with the authors' network, beside a plain forward pass of that network."""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.measure import PCCTOOL, Cost, Row, time_call, time_command
from benchmarks.scans import Workload, generated_scan
from pcctool.completion.paper.checkpoints import OriginalModel
from pcctool.completion.paper.network import OriginalGRNet

SCANS = 60
PEER = "plain forward pass"


def run(workload: Workload) -> Iterator[Row]:
    torch.manual_seed(0)
    network, rng, points = OriginalGRNet().eval(), np.random.default_rng(0), generated_scan(2048).xyz
    points = ((points - (points.min(0) + points.max(0)) / 2) / np.linalg.norm(np.ptp(points, axis=0))).astype("f4")
    model, scan = OriginalModel(network), torch.from_numpy(points)[None]
    model.predict(points, rng)
    with torch.no_grad():
        plain = time_call(lambda: network(scan, torch.ones(1, 2048, dtype=torch.bool), rng))
    fast = time_call(lambda: model.predict(points, rng))
    yield Row("The authors' network, API", fast, PEER, plain, 0.5, "random weights")

    for size in (2_000, 50_000):
        scans = workload.folder / f"scans-{size}"
        for seed in range(SCANS):
            workload.saved(generated_scan(size, seed), f"{scans.name}/{seed}.ply")
        whole = time_command(*PCCTOOL, "complete", scans, "--device", "cpu", "--force", "-o", workload.folder / "done")
        each, note = Cost(whole.seconds / SCANS, whole.megabytes), f"{SCANS} scans, start-up included"
        yield Row(f"complete, per scan of {size:,} in a folder", each, PEER, plain, 0.5, note)

"""The GRNet paper's results on the PCN test set: python -m benchmarks.pcn ShapeNetCompletion/test GRNet-ShapeNet.pth"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pcctool
from pcctool.comparison.metrics import Match
from pcctool.completion.paper.checkpoints import load_original
from pcctool.ops.device import resolve_device

CATEGORIES = {
    "02691156": "airplane",
    "02933112": "cabinet",
    "02958343": "car",
    "03001627": "chair",
    "03636649": "lamp",
    "04256520": "sofa",
    "04379243": "table",
    "04530566": "watercraft",
}


def table(test_set: Path, predict: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> list[str]:
    """Score the network's own output for partial/CATEGORY/SHAPE/00.pcd against complete/CATEGORY/SHAPE.pcd."""
    scores: dict[str, list[tuple[float, float, float]]] = {}
    rng = np.random.default_rng(0)
    for truth in sorted(test_set.glob("complete/*/*.pcd")):
        category = truth.parent.name
        scan = _points(test_set / "partial" / category / truth.stem / "00.pcd")
        match = Match.of(_points(truth), predict(scan, rng).astype(np.float64))
        row = match.chamfer_l2() * 1e4, match.chamfer_l1() * 1e3, match.f_score(0.01)[0]
        scores.setdefault(CATEGORIES.get(category, category), []).append(row)
    if not scores:
        raise pcctool.PcctoolError(f"{test_set} has no complete/CATEGORY/SHAPE.pcd; give the test folder of PCN")
    scores["overall"] = [row for rows in scores.values() for row in rows]
    lines = ["| Category | Shapes | CD-L2 x 10^4 | CD-L1 x 10^3 | F-score at 1% |", "| --- |" + " ---: |" * 4]
    for name, rows in scores.items():
        lines.append(f"| {name} | {len(rows)} | " + " | ".join(f"{mean:.3f}" for mean in np.mean(rows, axis=0)) + " |")
    return lines


def _points(path: Path) -> np.ndarray:
    try:
        return pcctool.read(path).xyz
    except pcctool.PcctoolError as error:
        raise pcctool.PcctoolError(f"{path}: {error}") from error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pcn", description=__doc__)
    parser.add_argument("test_set", type=Path, help="the folder that holds complete/ and partial/")
    parser.add_argument("checkpoint", type=Path, help="as saved by the authors' code or by PoinTr")
    arguments = parser.parse_args()
    try:
        print(*table(arguments.test_set, load_original(arguments.checkpoint, resolve_device()).predict), sep="\n")
    except pcctool.PcctoolError as error:
        sys.exit(f"error: {error}")

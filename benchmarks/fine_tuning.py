"""Fine-tune on pairs of one kind of shape, and score the shipped and the tuned weights on others of that kind.

Example: python -m benchmarks.fine_tuning wheels/ --minutes 10
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

import pcctool
from pcctool.comparison.metrics import Match
from pcctool.datasets import open_dataset
from pcctool.training.scanner import Camera, Mesh, depth_scan, outer_surface
from pcctool.training.shapes import unit_mesh
from pcctool.training.validation import THRESHOLD

SPLITS = {"train": (120, 6), "test": (30, 1)}  # shapes, and views of each
WHOLE_POINTS, NOISE = 16_384, 0.001


def gear_wheel(rng: np.random.Generator) -> Mesh:
    """Return a toothed wheel that stands on its rim, with a thin web, and a bored hub that juts out on both sides."""
    teeth, bore, hub, rim = rng.integers(8, 19), *rng.uniform([0.08, 0.22, 0.6], [0.15, 0.35, 0.72])
    hub_width, web, rim_width = rng.uniform([0.2, 0.02, 0.1], [0.45, 0.05, 0.2])
    half = [(bore, hub_width), (hub, hub_width), (hub, web), (rim, web), (rim, rim_width), (1, rim_width)]
    radius, depth = np.array([*half, *((across, -along) for across, along in reversed(half))]).T
    angles = np.linspace(0, 2 * np.pi, 4 * teeth, endpoint=False)[:, None]
    radii = np.where(radius == 1, np.tile([1, 1, 0.85, 0.85], teeth)[:, None], radius)
    vertices = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), depth), axis=-1)
    a = np.arange(radii.size).reshape(radii.shape)
    b, c, d = np.roll(a, 1, 0), np.roll(a, (1, 1), (0, 1)), np.roll(a, 1, 1)
    return unit_mesh(vertices.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def write_pairs(folder: Path, shapes: int, views: int, rng: np.random.Generator) -> None:
    for number in range(shapes):
        mesh = gear_wheel(rng)
        pcctool.write(outer_surface(mesh, WHOLE_POINTS, rng), folder / f"complete/wheel/{number:03}.npy")
        for view in range(views):
            camera = Camera.orbiting(*rng.uniform([0, 0, 1.2], [2 * np.pi, 0.9, 2.5]), 110, 110)
            pcctool.write(depth_scan(mesh, camera, NOISE, rng), folder / f"partial/wheel/{number:03}/{view:02}.npy")


def scores(folder: Path, weights: Path | None) -> np.ndarray:
    """Return each test scan's CD-L1 x 1000 and F-score."""
    rows = []
    for shape in open_dataset(folder, "test"):
        match = Match.of(
            shape.whole.read().xyz, pcctool.complete(shape.views[0].read(), weights=weights, scene=False).xyz
        )
        rows.append((1000 * match.chamfer_l1(), match.f_score(THRESHOLD)[0]))
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fine_tuning", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for the pairs, the weights and their picture")
    parser.add_argument("--minutes", default="10")
    arguments = parser.parse_args()
    folder, tuned = arguments.folder, arguments.folder / "tuned.safetensors"
    if folder.exists():
        parser.error(f"{folder} exists; name a new folder")
    rng = np.random.default_rng(0)
    for split, (shapes, views) in SPLITS.items():
        write_pairs(folder / split, shapes, views, rng)
    command = ["train", "grnet", str(folder), "-o", str(tuned), "--minutes", arguments.minutes]
    subprocess.run([sys.executable, "-m", "pcctool", *command], check=True)
    before, after = scores(folder, None), scores(folder, tuned)
    print("| Weights | CD-L1 x 1000 | F-score |\n| --- | ---: | ---: |")
    for name, rows in (("Shipped", before), (f"After {arguments.minutes} minutes", after)):
        print(f"| {name} | {rows[:, 0].mean():.2f} | {rows[:, 1].mean():.3f} |")
    print(f"\nThe tuned weights have the lower CD-L1 on {np.sum(after[:, 0] < before[:, 0])} of {len(after)} scans.")


if __name__ == "__main__":
    main()

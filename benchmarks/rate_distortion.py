"""Measure `encode --quality` beside G-PCC, Draco and a voxel grid; print Markdown tables and plot the curves.

Example: python -m benchmarks.rate_distortion scans/ -o docs/dpcc-rate-distortion.png

rate_distortion_peers.csv records G-PCC and Draco by file name; docs/dpcc.md says where those scans come from.
"""

from __future__ import annotations

import argparse
import csv
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import save_file

import pcctool
from benchmarks.measure import time_call
from pcctool import compression
from pcctool.comparison.metrics import Match
from pcctool.compression.encoder.dpcc.rate_control import AIMS, NARROW_QUALITY
from pcctool.compression.encoder.octree import encode_cells
from pcctool.compression.stream.dpcc.weight_files import load_weights
from pcctool.ops.cells import group_rows
from pcctool.ops.neighbours import median_spacing

PEERS = list(csv.DictReader(Path(__file__).with_name("rate_distortion_peers.csv").read_text().splitlines()))


class Result(NamedTuple):
    error: float  # D1, in spacings
    bits: float  # per point
    ratio: float  # bytes over G-PCC's at the same error, by the better of octree and Trisoup; NaN beyond both curves


class Row(NamedTuple):
    scan: str
    quality: int
    ours: Result
    without_latents: Result
    density: float
    grid_density: float
    speeds: tuple[float, float]  # points a second, encoding and decoding


def peer_curve(scan: str, peer: str) -> np.ndarray:
    """Return a peer's errors, ascending, and its bits per point."""
    rows = [row for row in PEERS if (row["scan"], row["peer"]) == (scan, peer)]
    return (
        np.array(sorted((float(row["d1_over_spacing"]), float(row["bits_per_point"])) for row in rows)).reshape(-1, 2).T
    )


def round_trip(scan: str, xyz: np.ndarray, quality: int, weights: Path | None) -> tuple[Result, np.ndarray]:
    data = compression.encode(xyz, quality=quality, weights=weights)
    decoded = compression.decode(data, weights=weights)
    match = Match.of(xyz, decoded.xyz)
    error, bits = np.sqrt(match.d1_error()) / median_spacing(xyz), 8 * len(data) / len(xyz)
    curves = [np.log(curve) for peer in ("G-PCC", "Trisoup") if (curve := peer_curve(scan, peer)).size]
    theirs = np.exp(np.fmin.reduce([np.interp(np.log(error), xs, ys, np.nan, np.nan) for xs, ys in curves]))
    return Result(error, bits, bits / theirs), decoded.xyz


def voxel_grid(xyz: np.ndarray, bits: float, step: float) -> np.ndarray:
    """Return the centres of the grid that our octree coder stores in about `bits` per point."""
    for _ in range(6):
        cells = np.rint((xyz - xyz.min(axis=0)) / step).astype(np.int64)
        cells = cells[group_rows(cells).first]
        centres, excess = (
            cells * step + xyz.min(axis=0),
            8 * (len(encode_cells(cells)[0]) + 25) / len(xyz) / bits,
        )
        if abs(excess - 1) < 0.05:
            break
        step *= excess**0.55
    return centres


def speeds(cloud: pcctool.PointCloud, quality: int) -> tuple[float, float]:
    streams = []
    encoding = time_call(lambda: streams.append(compression.encode(cloud, quality=quality, geometry_only=True)))
    return len(cloud) / encoding.seconds, len(cloud) / time_call(partial(compression.decode, streams[0])).seconds


def silenced(quality: int, folder: Path) -> Path:
    """Write the weights of a quality, changed so that all latent features are zero."""
    layers, path = load_weights(None, quality == NARROW_QUALITY).layers, folder / "silenced.safetensors"
    save_file({name: values * (not name.endswith(".latent")) for name, values in layers.items()}, path)
    return path


def measure(path: Path, folder: Path) -> Iterator[Row]:
    cloud = pcctool.read(path)
    xyz = cloud.xyz
    spacing = median_spacing(xyz)
    for quality, aim in AIMS.items():
        ours, decoded = round_trip(path.stem, xyz, quality, None)
        grid = voxel_grid(xyz, ours.bits, 3.5 * aim * spacing)
        density, grid_density = (pcctool.compare(xyz, other).density_counts or 0.0 for other in (decoded, grid))
        without_latents = round_trip(path.stem, xyz, quality, silenced(quality, folder))[0]
        yield Row(path.stem, quality, ours, without_latents, density, grid_density, speeds(cloud, quality))


def print_table(title: str, rows: Sequence[Any], value: Callable[[Any], float], digits: int) -> None:
    """Print a value by scan and quality, with geometric means."""
    scans = list(dict.fromkeys(row.scan for row in rows))
    logs = np.log([value(row) for row in rows]).reshape(len(scans), len(AIMS))
    logs = np.column_stack([logs, np.nanmean(logs, axis=1)])
    print(f"\n{title}\n\n| Scan | {' | '.join(map(str, AIMS))} | Mean |\n| --- |{' ---: |' * (len(AIMS) + 1)}")
    for name, line in zip([*scans, "Mean"], np.exp([*logs, np.nanmean(logs, axis=0)]), strict=True):
        print(f"| {name} | {' | '.join('' if np.isnan(cell) else f'{cell:.{digits}f}' for cell in line)} |")


def plot(rows: list[Row], output: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    scans = list(dict.fromkeys(row.scan for row in rows))
    figure = Figure(figsize=(13, 3.1 * -(-len(scans) // 4)), layout="constrained")
    for axes, scan in zip(figure.subplots(-(-len(scans) // 4), 4).flat, scans, strict=False):
        own = [row for row in rows if row.scan == scan]
        for peer, colour in (("Draco", "tab:gray"), ("G-PCC", "tab:orange"), ("Trisoup", "tab:red")):
            errors, bits = peer_curve(scan, peer)
            axes.loglog(bits[errors > 0.4], errors[errors > 0.4], "s-", color=colour, label=peer, markersize=4)
        for label, line, results in (
            ("pcctool", "o-", [row.ours for row in own]),
            ("without latent features", ":", [row.without_latents for row in own]),
        ):
            axes.loglog([r.bits for r in results], [r.error for r in results], line, color="tab:blue", label=label)
        axes.set_yticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
        axes.minorticks_off()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(scan)
        axes.grid(alpha=0.3)
    figure.supxlabel("bits per point")
    figure.supylabel("D1 error / point spacing")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(output, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rate_distortion", description=__doc__)
    parser.add_argument("scans", type=Path, help="a folder with some of the scans that the peers were recorded on")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the picture to write")
    arguments = parser.parse_args()
    paths = [path for path in sorted(arguments.scans.glob("*.ply")) if path.stem in {row["scan"] for row in PEERS}]
    if not paths:
        parser.error(f"{arguments.scans} has none of the scans in rate_distortion_peers.csv")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for path in paths for row in measure(path, Path(folder))]
    print_table("Bytes over G-PCC's", rows, lambda row: row.ours.ratio, 2)
    print_table("The same without latent features", rows, lambda row: row.without_latents.ratio, 2)
    print_table("Bits per point", rows, lambda row: row.ours.bits, 3)
    print_table("Error over its aim", rows, lambda row: row.ours.error / AIMS[row.quality], 2)
    print_table("Density error", rows, lambda row: row.density, 2)
    print_table("Density error of a voxel grid of equal size", rows, lambda row: row.grid_density, 2)
    print_table("Encoding, 1,000 points a second", rows, lambda row: row.speeds[0] / 1000, 0)
    print_table("Decoding, 1,000 points a second", rows, lambda row: row.speeds[1] / 1000, 0)
    plot(rows, arguments.output)


if __name__ == "__main__":
    main()

"""Measure `encode --quality` with fields beside G-PCC's RAHT; print Markdown tables, plot the curves, draw one scan.

Example: python -m benchmarks.rate_distortion_colour scans/ -o docs/images

rate_distortion_colour_peers.csv records G-PCC by file name; docs/dpcc.md says where those scans come from.
"""

from __future__ import annotations

import argparse
import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

import pcctool
from benchmarks.measure import time_call
from benchmarks.rate_distortion import print_table
from pcctool.cloud import AXES, COLOUR, PointCloud
from pcctool.comparison.metrics import Match
from pcctool.compression.encoder.dpcc.rate_control import AIMS
from pcctool.compression.encoder.options import Options
from pcctool.compression.pipeline import encode_cloud
from pcctool.ops.neighbours import median_spacing
from pcctool.viewing.picture import picture

PEERS = list(csv.DictReader(Path(__file__).with_name("rate_distortion_colour_peers.csv").read_text().splitlines()))
PICTURED = "aerial_autzen"
_GRID = 200  # places along G-PCC's grid step, and along its quantiser


class Row(NamedTuple):
    scan: str
    quality: int
    bits: float  # per point, with colour or else intensity
    psnr: float
    loss: float  # dB below copying
    gpcc_bits: float  # the fewest at the same D1 error and PSNR; NaN if it reaches neither
    whole_bits: float  # with all of the scan's fields
    bounded_bits: float  # the same by --max-error, at the same D1 error
    speed: float  # points a second, decoding all fields


def gpcc_bytes(scan: str, error: float, psnr: float) -> float:
    """Interpolate G-PCC's results, and return the fewest bytes that reach a D1 error, in spacings, and a PSNR."""
    table = np.array([list(map(float, list(row.values())[1:])) for row in PEERS if row["scan"] == scan])
    steps, quantisers = np.log(np.unique(table[:, 0])), np.unique(table[:, 1])
    table[:, -1] = np.log(table[:, -1])
    surface = RegularGridInterpolator((steps, quantisers), table[:, 2:].reshape(len(steps), len(quantisers), 3))
    places = np.meshgrid(*(np.linspace(axis[0], axis[-1], _GRID) for axis in (steps, quantisers)))
    errors, psnrs, sizes = surface(tuple(places)).reshape(-1, 3).T
    enough = (errors <= error) & (psnrs >= psnr)
    return float(np.exp(sizes[enough].min())) if enough.any() else np.nan


def bounded_bytes(cloud: PointCloud, error: float) -> int:
    """Return the size by --max-error at about this D1 error."""
    bound = 1.5 * error
    for _ in range(4):
        data = pcctool.encode(cloud, max_error=bound)
        excess = np.sqrt(Match.of(cloud.xyz, pcctool.decode(data).xyz).d1_error()) / error
        if abs(excess - 1) < 0.05:
            break
        bound /= max(excess, 0.7)  # there is no error where the exact mode is smaller
    return len(data)


def _with_one_attribute(cloud: PointCloud) -> PointCloud:
    names = AXES + (COLOUR if COLOUR[0] in cloud.fields else ("intensity",))
    return PointCloud({name: cloud.fields[name] for name in names}, cloud.meta)


def measure(path: Path) -> Iterator[Row]:
    whole = pcctool.read(path)
    cloud = _with_one_attribute(whole)
    spacing, to_bits = median_spacing(cloud.xyz), 8 / len(cloud)
    for quality in AIMS:
        encoded = encode_cloud(cloud, Options(quality=quality))
        data = encoded.data if len(cloud.fields) == len(whole.fields) else pcctool.encode(whole, quality=quality)
        psnr, copying_psnr = encoded.reports[1].psnr, encoded.reports[1].copying_psnr
        assert psnr is not None and copying_psnr is not None
        yield Row(
            path.stem,
            quality,
            len(encoded.data) * to_bits,
            psnr,
            copying_psnr - psnr,
            gpcc_bytes(path.stem, encoded.error / spacing, psnr) * to_bits,
            len(data) * to_bits,
            bounded_bytes(whole, encoded.error) * to_bits,
            len(cloud) / time_call(partial(pcctool.decode, data)).seconds,
        )


def plot(rows: list[Row], output: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    scans = list(dict.fromkeys(row.scan for row in rows))
    figure = Figure(figsize=(11, 3.1 * -(-len(scans) // 3)), layout="constrained")
    for axes, scan in zip(figure.subplots(-(-len(scans) // 3), 3).flat, scans, strict=False):
        ours, theirs, psnrs = np.array([(row.bits, row.gpcc_bits, row.psnr) for row in rows if row.scan == scan]).T
        axes.semilogx(theirs, psnrs, "s-", color="tab:orange", label="G-PCC, at the same D1 error", markersize=4)
        axes.semilogx(ours, psnrs, "o-", color="tab:blue", label="pcctool, qualities 1 to 5")
        axes.minorticks_off()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(scan)
        axes.grid(alpha=0.3)
    figure.supxlabel("bits per point, geometry included")
    figure.supylabel("PSNR of colour or intensity, dB")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(output, dpi=90)


def draw(path: Path, output: Path) -> None:
    """Draw a scan's colours and their five qualities from above, three to a row."""
    from PIL import Image

    cloud = _with_one_attribute(pcctool.read(path))
    streams = [pcctool.encode(cloud, quality=quality) for quality in reversed(AIMS)]
    clouds = [cloud, *map(pcctool.decode, streams)]
    names = [f"exact, {len(pcctool.encode(cloud)):,} bytes"]
    names += [f"quality {quality}, {len(data):,} bytes" for quality, data in zip(reversed(AIMS), streams, strict=True)]
    halves = [picture(clouds[at : at + 3], names[at : at + 3], angles=[(-90, 80)], size=520) for at in (0, 3)]
    sheet = Image.new("RGB", (max(half.width for half in halves), sum(half.height for half in halves)), "white")
    sheet.paste(halves[0])
    sheet.paste(halves[1], (0, halves[0].height))
    sheet.save(output, quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rate_distortion_colour", description=__doc__)
    parser.add_argument("scans", type=Path, help="a folder with some of the scans that the peers were recorded on")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder for the two pictures")
    arguments = parser.parse_args()
    paths = [path for path in sorted(arguments.scans.glob("*.ply")) if path.stem in {row["scan"] for row in PEERS}]
    if not paths:
        parser.error(f"{arguments.scans} has none of the scans in rate_distortion_colour_peers.csv")
    rows = [row for path in paths for row in measure(path)]
    print_table("Bytes over G-PCC's", rows, lambda row: row.bits / row.gpcc_bits, 2)
    print_table("dB below copying", rows, lambda row: row.loss, 2)
    print_table("Bits per point with all fields", rows, lambda row: row.whole_bits, 2)
    print_table("The same over --max-error's", rows, lambda row: row.whole_bits / row.bounded_bits, 3)
    print_table("Decoding all fields, 1,000 points a second", rows, lambda row: row.speed / 1000, 0)
    plot(rows, arguments.output / "colour-rate-distortion.png")
    for path in paths:
        if path.stem == PICTURED:
            draw(path, arguments.output / "colour-qualities.jpg")


if __name__ == "__main__":
    main()

"""Folders and formats beside Open3D's faster API for each (laspy for LAS), on float32 points with colour."""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import laspy
import numpy as np

import pcctool
from benchmarks.measure import PCCTOOL, Cost, Row, time_call, time_command
from benchmarks.scans import Workload, generated_scan
from pcctool.cloud import AXES, COLOUR, PointCloud
from pcctool.open3d_bridge import import_open3d

SCANS, SCAN_POINTS = 200, 50_000
OPEN3D_LOOP = """
import pathlib, sys, open3d
io = open3d.t.io if sys.argv[1] == "tensor" else open3d.io
for path in sorted(pathlib.Path(sys.argv[2]).iterdir()):
    io.write_point_cloud(f"{sys.argv[3]}/{path.stem}.{sys.argv[4]}", io.read_point_cloud(str(path)))
"""
ROUTES = [("ply", "binary"), ("ply", "ascii"), ("pcd", "binary"), ("pcd", "compressed"), ("pcd", "ascii")]


def run(workload: Workload) -> Iterator[Row]:
    yield from folders(workload.folder)
    yield from formats(workload.folder, min(workload.sizes[-1], 2_000_000))
    yield from many_files(workload.folder)


def coloured_scan(count: int) -> PointCloud:
    fields = generated_scan(count).fields
    return PointCloud({name: fields[name] for name in (*AXES, *COLOUR)})


def folders(folder: Path) -> Iterator[Row]:
    """Whole processes; each repeat writes to an empty folder."""
    for source, target in (("ply", "pcd"), ("pcd", "ply")):
        inputs, outputs = folder / source, folder / "outputs"
        inputs.mkdir()
        data = pcctool.formats.dumps(coloured_scan(SCAN_POINTS), source)
        for number in range(SCANS):
            (inputs / f"{number}.{source}").write_bytes(data)
        afresh = ("sh", "-c", 'rm -rf "$0" && mkdir "$0" && exec "$@"', outputs)
        ours = time_command(*afresh, *PCCTOOL, "convert", inputs, "-o", outputs, "--to", target, "--quiet")
        loops = [
            time_command(*afresh, sys.executable, "-c", OPEN3D_LOOP, api, inputs, outputs, target)
            for api in ("tensor", "legacy")
        ]
        work = f"{SCANS} scans of {SCAN_POINTS:,} points, {source.upper()} to {target.upper()}"
        yield Row(work, ours, "a loop over Open3D", fastest(loops), 0.6)


def formats(folder: Path, count: int) -> Iterator[Row]:
    """Calls in this process. Both sides read the file that pcctool wrote."""
    open3d, coloured = import_open3d(), coloured_scan(count)
    bare = PointCloud({axis: coloured.fields[axis] for axis in AXES})
    for format, encoding in [*ROUTES, ("xyz", "ascii"), ("pts", "ascii")]:
        cloud = bare if format == "xyz" else coloured
        ours, theirs = str(folder / f"ours.{format}"), str(folder / f"theirs.{format}")
        tensor, flags = cloud.to_open3d(), {"write_ascii": encoding == "ascii", "compressed": encoding == "compressed"}
        apis = ((open3d.t.io, tensor), (open3d.io, tensor.to_legacy()))
        work = f"{format.upper()} {encoding}, {count:,} points"
        writes = [time_afresh(theirs, io.write_point_cloud, theirs, held, **flags) for io, held in apis]
        written = time_afresh(ours, pcctool.write, cloud, ours, encoding=encoding)
        yield Row(f"write {work}", written, "Open3D", fastest(writes), 1.5)
        reads = [time_call(functools.partial(io.read_point_cloud, ours)) for io, _ in apis]
        yield Row(f"read {work}", time_call(functools.partial(pcctool.read, ours)), "Open3D", fastest(reads), 1.5)
    for format in ("las", "laz"):
        ours, theirs = str(folder / f"ours.{format}"), str(folder / f"theirs.{format}")
        pcctool.write(coloured, ours, las_scale=0.0001)
        work, peer = f"{format.upper()}, {count:,} points", laspy.read(ours)
        written = time_afresh(ours, pcctool.write, pcctool.read(ours), ours)
        yield Row(f"write {work}", written, "laspy, from packed records", time_afresh(theirs, peer.write, theirs))
        read = time_call(functools.partial(pcctool.read, ours))
        yield Row(f"read {work}", read, "laspy, to columns", time_call(functools.partial(laspy_columns, ours)))


def laspy_columns(path: str) -> list[np.ndarray]:
    points = laspy.read(path)
    return [np.array(points[name]) for name in (*AXES, *list(points.point_format.dimension_names)[3:])]


def many_files(folder: Path) -> Iterator[Row]:
    data, costs = pcctool.formats.dumps(coloured_scan(500)), []
    for count in (1_000, 10_000):
        inputs = folder / f"small-{count}"
        inputs.mkdir()
        for number in range(count):
            (inputs / f"{number}.ply").write_bytes(data)
        costs.append(time_command(*PCCTOOL, "convert", inputs, "-o", f"{inputs}-out", "--to", "pcd", "--force", "-q"))
    yield Row("10,000 files of 500 points", costs[1], "1,000 such files", costs[0], 12)


def time_afresh(path: str, write: Callable[..., object], *arguments: object, **options: object) -> Cost:
    def once() -> None:
        Path(path).unlink(missing_ok=True)
        write(*arguments, **options)

    return time_call(once)


def fastest(costs: list[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)

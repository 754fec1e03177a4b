"""Each feature at each size through the API and the command line, beside its peer and beside the size before."""

import lzma
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import pcctool
from benchmarks.measure import PCCTOOL, Cost, Row, time_call, time_command
from benchmarks.scans import Workload, generated_scan
from pcctool import PointCloud
from pcctool.formats import dumps
from pcctool.ops.neighbours import median_spacing

USUAL = 200_000  # from here on, ten times the points should take at most twelve times as long
LARGE = 500_000  # beyond this, to save minutes, peers are left out and the lossy modes run through the API only


class Codec(NamedTuple):
    name: str
    encode: Callable[[], bytes]
    decode: Callable[[bytes], object]
    target: float | None = None  # for our encoding time over this codec's


def run(workload: Workload) -> Iterator[Row]:
    warm_up()
    before: dict[str, tuple[int, Cost]] = {}
    for label, cloud in workload.clouds():
        bound = median_spacing(cloud.xyz) / 4
        for row in chain(api_rows(cloud, bound), _command_rows(cloud, bound, workload)):
            smaller, cost = before.get(row.work, (0, row.ours))
            before[row.work] = len(cloud), row.ours
            if workload.scans is None and smaller >= USUAL and not row.peer:
                row = replace(row, peer=f"itself on {smaller:,}", theirs=cost, target=1.2 * len(cloud) / smaller)
            yield replace(row, work=f"{row.work}, {label}")


def warm_up() -> None:
    """Load or compile the kernels, some of which only larger clouds reach."""
    cloud = generated_scan(USUAL)
    pcctool.complete(cloud, scene=False, device="cpu")
    for ours, _ in _codecs(cloud, 1e-3):
        ours.decode(ours.encode())
    pcctool.compare(cloud, cloud)


def api_rows(cloud: PointCloud, bound: float) -> Iterator[Row]:
    yield Row("complete()", time_call(lambda: pcctool.complete(cloud, scene=False, device="cpu")))
    for ours, peer in _codecs(cloud, bound):
        encoding, decoding, size = _time_codec(ours)
        note = f"{8 * size / len(cloud):.2f} bits a point"
        encoded = Row(f"encode(), {ours.name}", encoding, note=note)
        decoded = Row(f"decode(), {ours.name}", decoding)
        if peer and len(cloud) <= LARGE:
            encoding, decoding, size = _time_codec(peer)
            note += f", against {8 * size / len(cloud):.2f}"
            encoded = replace(encoded, peer=peer.name, theirs=encoding, target=peer.target, note=note)
            decoded = replace(decoded, peer=peer.name, theirs=decoding)
        yield from (encoded, decoded)
    moved = cloud.xyz + bound
    yield Row("compare()", time_call(lambda: pcctool.compare(cloud, moved)))


def _time_codec(codec: Codec) -> tuple[Cost, Cost, int]:
    streams: list[bytes] = []
    encoding = time_call(lambda: streams.append(codec.encode()))
    return encoding, time_call(lambda: codec.decode(streams[0])), len(streams[0])


def _codecs(cloud: PointCloud, bound: float) -> list[tuple[Codec, Codec | None]]:
    """Return each of our modes with its peer."""

    def ours(name: str, **options: Any) -> Codec:
        return Codec(name, lambda: pcctool.encode(cloud, **options), pcctool.decode)

    bounded = {"max_error": bound, "geometry_only": True}
    return [
        (ours("exact"), Codec("xz -9", partial(lzma.compress, dumps(cloud), preset=9), lzma.decompress, 0.2)),
        (ours("max_error, geometry only", **bounded), draco(cloud, bound, level=10)),
        (ours("max_error, geometry only, fast", fast=True, **bounded), draco(cloud, bound, level=7)),
        (ours("quality 3", quality=3), None),
    ]


def draco(cloud: PointCloud, bound: float, level: int) -> Codec | None:
    """Return Draco on x, y and z alone, moving no point farther than `bound`, or None if it is not installed."""
    if not find_spec("DracoPy"):
        return None
    import DracoPy

    xyz = (cloud.xyz - cloud.xyz.min(axis=0)).astype(np.float32)
    step = 2 * bound / math.sqrt(3)  # the cubic grid that keeps the same bound
    bits = math.ceil(math.log2(xyz.max() / step + 1))
    grid = {"quantization_bits": bits, "quantization_range": step * (2**bits - 1), "quantization_origin": [0, 0, 0]}
    return Codec(f"Draco {level}", lambda: DracoPy.encode(xyz, compression_level=level, **grid), DracoPy.decode)


def _command_rows(cloud: PointCloud, bound: float, workload: Workload) -> Iterator[Row]:
    scan, stream, output = workload.saved(cloud), workload.folder / "scan.pcc", workload.folder / "output.ply"
    yield Row("pcctool info", time_command(*PCCTOOL, "info", scan))
    yield Row("pcctool view", time_command(*PCCTOOL, "view", scan, "--force", "-o", workload.folder / "scan.png"))
    yield Row("pcctool complete", time_command(*PCCTOOL, "complete", scan, "--object", "--force", "-o", output))
    modes: dict[str, tuple[str, ...]] = {"exact": ()}
    if len(cloud) <= LARGE:
        modes |= {"--max-error": ("--max-error", repr(bound)), "--quality 3": ("--quality", "3")}
    for mode, options in modes.items():
        yield Row(f"pcctool encode, {mode}", time_command(*PCCTOOL, "encode", scan, *options, "--force", "-o", stream))
        yield Row(f"pcctool decode, {mode}", time_command(*PCCTOOL, "decode", stream, "--force", "-o", output))

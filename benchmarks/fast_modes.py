"""`--fast` beside Draco and LAZ, through the API: python -m benchmarks.fast_modes FOLDER [--cpu]

Prints our bytes, encoding time and decoding time over the peer's for each scan, and their geometric means.
Draco gets level 7 and a grid of half the median spacing, and we the greatest error of that grid, with x, y and z alone.
LAZ (lazrs, on all cores) gets the scans that have float64 coordinates, on their own scale and with all their fields.
"""

import argparse
import io
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np

import pcctool
from benchmarks.scaling import Codec, draco
from pcctool import PointCloud
from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.formats import dumps, loads
from pcctool.ops.neighbours import median_spacing

REPEATS = 7  # the best counts; the two codecs take turns


def ours(cloud: PointCloud, **options: Any) -> Codec:
    return Codec("pcctool", lambda: pcctool.encode(cloud, fast=True, **options), pcctool.decode)


def contests(cloud: PointCloud) -> Iterator[tuple[str, Codec, Codec]]:
    bound, bare = median_spacing(cloud.xyz) * 3**0.5 / 4, PointCloud({axis: cloud.fields[axis] for axis in "xyz"})
    if peer := draco(cloud, bound, level=7):
        yield "Draco, points merged", ours(bare, max_error=bound, geometry_only=True), peer
        yield "Draco, points kept", ours(bare, max_error=bound), peer
    if cloud.fields["x"].dtype == np.float64:
        las = dumps(cloud, "las", las_scale=min(detect_scale(cloud.fields[axis]).spacing for axis in "xyz"))
        records = laspy.read(io.BytesIO(las))

        def write_laz() -> bytes:
            records.write(file := io.BytesIO(), do_compress=True, laz_backend=laspy.LazBackend.LazrsParallel)
            return file.getvalue()

        yield "LAZ", ours(loads(las)), Codec("LAZ", write_laz, lambda data: laspy.read(io.BytesIO(data)))


def measure(codecs: list[Codec], clock: Callable[[], float]) -> np.ndarray:
    """Return each codec's bytes, encoding seconds and decoding seconds."""
    best = np.full((len(codecs), 3), np.inf)
    for _ in range(REPEATS):
        for row, codec in zip(best, codecs, strict=True):
            start, data, middle = clock(), codec.encode(), clock()
            codec.decode(data)
            np.minimum(row, (len(data), middle - start, clock() - middle), out=row)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    ratios: dict[str, list[np.ndarray]] = {}
    print(f"{'Scan':20}{'Peer':22}   Bytes  Encode  Decode   Our bits and nanoseconds a point")
    for path in sorted(arguments.scans.iterdir()):
        cloud = pcctool.read(path)
        for peer, *codecs in contests(cloud := cloud.take(np.flatnonzero(cloud.finite))):
            mine, theirs = measure(codecs, time.process_time if arguments.cpu else time.perf_counter)
            ratios.setdefault(peer, []).append(mine / theirs)
            own = mine * (8, 1e9, 1e9) / len(cloud)
            print(f"{path.stem:20}{peer:22}", *(f"{value:7.2f}" for value in (*mine / theirs, *own)), flush=True)
    for peer, rows in ratios.items():
        print(f"{'Geometric mean':20}{peer:22}", *(f"{value:7.2f}" for value in np.exp(np.log(rows).mean(axis=0))))


if __name__ == "__main__":
    main()

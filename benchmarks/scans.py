"""The clouds that are timed: generated at any size, or the user's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pcctool
from pcctool import PointCloud
from pcctool.formats.catalogue import is_cloud_file

_BOXES = np.array(  # a table: the centre and the size of its top and of each leg
    [[(0, 0, 0.72), (1.2, 0.7, 0.06)], *([(x, y, 0.35), (0.07, 0.07, 0.7)] for x in (-0.5, 0.5) for y in (-0.27, 0.27))]
)


@dataclass(frozen=True)
class Workload:
    """What a run was asked to time, and a temporary folder."""

    sizes: tuple[int, ...]
    scans: Path | None
    folder: Path

    def clouds(self) -> Iterator[tuple[str, PointCloud]]:
        """Yield a label and a cloud for each size, or for each of the user's files."""
        if self.scans is None:
            yield from ((f"{size:,}", generated_scan(size)) for size in self.sizes)
            return
        for path in sorted(path for path in self.scans.rglob("*") if path.is_file() and is_cloud_file(path)):
            cloud = pcctool.read(path)
            yield f"{path.name} ({len(cloud):,})", cloud.take(np.flatnonzero(cloud.finite))

    def saved(self, cloud: PointCloud, name: str = "scan.ply") -> Path:
        pcctool.write(cloud, self.folder / name)
        return self.folder / name


def generated_scan(count: int, seed: int = 0) -> PointCloud:
    """Return the three sides of a table that face a scanner, row by row, with depth noise, colour and intensity."""
    rng = np.random.default_rng(seed)
    boxes = _BOXES * rng.uniform(0.8, 1.25, 3)
    faces = [(centre, size, axis) for centre, size in boxes for axis in range(3)]
    areas = np.array([size.prod() / size[axis] for _, size, axis in faces])
    counts = np.diff(np.rint(np.cumsum([0, *areas]) / areas.sum() * count).astype(int))
    spacing, parts = np.sqrt(areas.sum() / count), []
    for (centre, size, axis), share in zip(faces, counts, strict=True):
        across, along = (axis + 1) % 3, (axis + 2) % 3
        columns = max(1, round(size[across] / spacing))
        part = np.full((share, 3), 0.5)
        part[:, across] = np.arange(share) % columns / columns - 0.5
        part[:, along] = np.arange(share) / max(share, 1) - 0.5
        parts.append((centre + part * size + rng.normal(0, 0.15 * spacing, (share, 3))).astype(np.float32))
    xyz = np.concatenate(parts)
    grain = 128 + 60 * np.sin(9 * xyz[:, 0] + 4 * np.sin(23 * xyz[:, 1]))
    colour = {
        name: (grain * tint + rng.integers(0, 5, count)).astype(np.uint8)
        for name, tint in (("red", 1.2), ("green", 0.9), ("blue", 0.6))
    }
    return PointCloud.from_xyz(xyz, **colour, intensity=(grain * 20 + rng.integers(0, 30, count)).astype(np.uint16))

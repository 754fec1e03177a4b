"""Training examples for D-PCC: patches of scans, each voxelised at a random size and with random settings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.encoder.dpcc.analysis import Binned
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.errors import PcctoolError
from pcctool.ops.neighbours import median_spacing
from pcctool.training.scanner import Camera, Mesh, depth_scan, outer_surface

_SCAN_POINTS = 300_000
_CROP_VOXELS = 4000
_PATCH_VOXELS = 170
_PATCHES_PER_CROP = 12
_POINTS_PER_VOXEL = 48  # a sample of this many stands for a fuller voxel


class Patch(NamedTuple):
    """Whole blocks of a skeleton, with their points."""

    cells: np.ndarray  # (V, 3)
    window: np.ndarray  # (V, 5, 5, 5), rows of this patch; V for a voxel beyond it and -1 for an empty cell
    block: np.ndarray  # (V,)
    counts: np.ndarray  # (V,), before sampling
    offsets: np.ndarray  # (N, 3), from the centre of
    voxel: np.ndarray  # (N,)
    rank: np.ndarray  # (N,), a random order within each voxel
    load: float
    tuning: analysis.Tuning
    size: float  # of a voxel, in point spacings

    def mirrored(self, rng: np.random.Generator) -> "Patch":
        """Flip axes and swap x with y at random. Scans tend to have z up or ahead, which is worth learning."""
        axes, flip = [*rng.permutation(2), 2], rng.random(3) < (0.5, 0.5, 0.15)
        window = np.flip(self.window.transpose(0, *np.add(axes, 1)), tuple(np.flatnonzero(flip) + 1))
        cells, offsets = self.cells[:, axes], self.offsets[:, axes] * np.where(flip, -1, 1).astype(np.float32)
        return self._replace(cells=np.where(flip, -1 - cells, cells), window=window, offsets=offsets)


def in_spacings(points: np.ndarray) -> np.ndarray:
    """Centre finite points and measure them in their median spacing, leaving out any at absurd distances."""
    if not (spacing := median_spacing(points, 5000)):
        raise PcctoolError("all its points coincide, so there is nothing to learn from it; remove it")
    points = (points - np.median(points, axis=0)) / spacing
    return points[np.abs(points).max(axis=1) < 2**40]


def virtual_scan(meshes: Sequence[Mesh], rng: np.random.Generator) -> np.ndarray:
    """Return a range image, a fused surface or a voxelised one, of a mesh that may be bent out of its flat faces."""
    mesh, kind, pixels = meshes[int(rng.integers(len(meshes)))], rng.random(), int(rng.integers(250, 520))
    if kind < 0.4:
        rows = int(pixels * rng.uniform(0.6, 1))
        camera = Camera.orbiting(rng.uniform(0, 7), rng.uniform(-0.2, 1), rng.uniform(1, 4), rows, pixels)
        points = depth_scan(mesh, camera, rng.uniform(0, 0.3) / pixels, rng) @ camera.axes.T
    else:
        points = outer_surface(mesh, 120_000, rng)[:, [0, 2, 1]]
    if len(points) < 1000:
        return virtual_scan(meshes, rng)
    for frequency in (4, 12, 40):
        if rng.random() < 0.6:
            waves = np.sin(points @ rng.normal(0, frequency, (3, 6)) + rng.uniform(0, 7, 6))
            points = points + waves @ rng.normal(0, rng.uniform(0, 0.1) / frequency, (6, 3))
    points = in_spacings(points)
    if kind >= 0.4:
        points = points / 3.2  # about two samples to a cell
        skeleton, voxel, _ = Binned.of(points)
        if kind < 0.7:
            return skeleton.cells(skeleton.whole).astype(np.float64)
        points = in_spacings(np.column_stack([np.bincount(voxel, c) / np.bincount(voxel) for c in points.T]))
    return points


def patches(scan: np.ndarray, sizes: tuple[float, float], rng: np.random.Generator) -> list[Patch]:
    """Cut patches from around one place of a scan, which is measured in spacings, with voxels between two sizes."""
    size = float(np.exp(rng.uniform(*np.log(sizes))))
    scan, turn = _around(scan, scan[rng.integers(len(scan))], _SCAN_POINTS), rng.random()
    if turn < 0.55:
        rotation = Rotation.from_quat(rng.normal(size=4) * ((1, 1, 1, 1) if turn < 0.15 else (0, 0, 1, 1)))
        scan = scan @ rotation.as_matrix()
    points = scan / size + rng.uniform(0, 8, 3)
    skeleton, voxel, _ = Binned.of(points)
    load, block = len(points) / len(skeleton), skeleton.block_of(skeleton.whole)
    pruning = 0.0 if rng.random() < 0.08 else 2 ** rng.uniform(-2.5, 1.3)
    inside = np.isin(block, _blocks_around(skeleton, rng.choice(block), _CROP_VOXELS))
    crop = Binned.of(points[inside[voxel]]).simplified(pruning * analysis.usual_price(load))
    return list(_cut(crop, load, analysis.Tuning(0.0, pruning, 0.0), size, rng))


def _cut(crop: Binned, load: float, tuning: analysis.Tuning, size: float, rng: np.random.Generator) -> Iterator[Patch]:
    skeleton, counts, whole = crop.skeleton, crop.counts, crop.skeleton.whole
    cells, block, window = skeleton.cells(whole), skeleton.block_of(whole), skeleton.window(whole, 2)
    order = np.argsort(crop.voxel + rng.random(len(crop.voxel)))
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[crop.voxel[order]]
    order, rank = order[rank < _POINTS_PER_VOXEL], rank[rank < _POINTS_PER_VOXEL]
    for seed in rng.choice(block, min(_PATCHES_PER_CROP, 3 + len(skeleton) // _PATCH_VOXELS)):
        rows = np.flatnonzero(np.isin(block, _blocks_around(skeleton, seed, _PATCH_VOXELS)))
        renumber = np.append(np.full(len(skeleton), len(rows)), -1)
        renumber[rows] = np.arange(len(rows))
        voxel = renumber[crop.voxel[order]]
        if (own := voxel < len(rows)).any():
            yield Patch(
                cells[rows] - 8 * skeleton.blocks[seed],
                renumber[window[rows]].astype(np.int16).reshape(-1, 5, 5, 5),
                np.unique(block[rows], return_inverse=True)[1],
                counts[rows],
                crop.offsets[order[own]],
                voxel[own],
                rank[own],
                load,
                tuning,
                size,
            )


def _around(points: np.ndarray, centre: np.ndarray, count: int) -> np.ndarray:
    if len(points) <= count:
        return points
    return points[np.argpartition(np.abs(points - centre).max(axis=1), count)[:count]]


def _blocks_around(skeleton: Skeleton, centre: int, voxels: int) -> np.ndarray:
    """Return the blocks nearest to block `centre` that just hold so many voxels."""
    order = np.argsort(np.square(skeleton.blocks - skeleton.blocks[centre], dtype=np.float64).sum(axis=1))
    return order[: np.searchsorted(np.diff(skeleton.starts)[order].cumsum(), voxels) + 1]

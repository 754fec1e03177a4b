"""What the encoder works out before the network runs: settings, skeleton, and statistics of each voxel's points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.dpcc.simplify import simplify
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.compression.stream.tiles import in_parallel

_SIMPLIFY_TILE = 20_000
_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


class Tuning(NamedTuple):
    """The encoder's choices besides the voxel size. The network is trained over ranges of them."""

    latent_price: float  # log2 of the price of a bit of latent features, over their usual price
    pruning: float  # the price of a bit of skeleton, over the usual price
    balance: float  # the weight of the error from original to decoded points; the other direction has the rest


class Binned(NamedTuple):
    """Points, each given to one voxel of a skeleton."""

    skeleton: Skeleton
    voxel: np.ndarray  # (N,)
    offsets: np.ndarray  # (N, 3) float32, in voxels from its centre

    @classmethod
    def of(cls, xyz: np.ndarray, size: float = 1.0, origin: tuple[int, ...] = (0, 0, 0)) -> Binned:
        """Bin (N, 3) points into voxels whose centres are at (cell + origin) * size."""
        offsets, columns = np.empty(xyz.shape, np.float32, order="F"), []
        for axis in range(3):
            column = xyz[:, axis] / size - origin[axis]
            nearest = np.rint(column)
            offsets[:, axis] = column - nearest
            columns.append(_narrow(nearest))
        cells = np.stack(columns).T
        del column, nearest, columns
        return cls(*Skeleton.of(cells), offsets)

    @property
    def counts(self) -> np.ndarray:
        """The number of points in each voxel."""
        return np.bincount(self.voxel, minlength=len(self.skeleton))

    def simplified(self, price: float) -> Binned:
        """Give the points to a skeleton that is cheaper to code, where a bit is worth `price` squared voxels."""
        cells, owners, steps = self._choose_cells(price)
        skeleton, rows = Skeleton.of(cells)
        return Binned(skeleton, rows[owners][self.voxel], self.offsets + steps.take(self.voxel, axis=0))

    def _choose_cells(self, price: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cells to keep and, for each voxel, the row that stands for it and the step from there to it."""
        counts, tiles = self.counts, self.skeleton.tiles(_SIMPLIFY_TILE)
        sums = np.stack([np.bincount(self.voxel, column).astype(np.float32) for column in self.offsets.T], axis=1)
        owners, steps = np.empty(len(counts), np.int32), np.empty((len(counts), 3), np.int8)

        def work(tile: range) -> np.ndarray:
            rows, cells = self.skeleton.rows(tile), self.skeleton.cells(tile)
            kept, owners[rows] = simplify(cells, counts[rows], sums[rows] / counts[rows, None], price)
            steps[rows] = cells - kept.take(owners[rows], axis=0)
            return _narrow(kept)

        parts = in_parallel(work, tiles)
        for tile, start in zip(tiles[1:], np.cumsum([len(part) for part in parts]), strict=False):
            owners[self.skeleton.rows(tile)] += start
        return np.concatenate(parts), owners, steps


def _narrow(cells: np.ndarray) -> np.ndarray:
    """Return whole numbers as int32 if they fit, which halves the memory of a large cloud."""
    return cells.astype(np.int32 if max(cells.max(), -cells.min()) < 2**31 else np.int64)


def usual_price(load: float) -> float:
    """Return the squared error, in voxels, that one bit tends to buy at `load` points per voxel."""
    return load * (0.012 + 0.1 / load**0.8)


def style(load: float, size_over_spacing: float, tuning: Tuning) -> np.ndarray:
    """Return the numbers that tell the network about the whole scan, in 32nds."""
    values = [
        np.log2(load) / 3 - 1,
        np.log2(size_over_spacing) / 2 - 1,
        tuning.latent_price / 2,
        np.sqrt(tuning.pruning) - 1,
        4 * tuning.balance - 1.6,
    ]
    return np.rint(32 * np.clip(values, -2, 2)).astype(np.int8)


def statistics(offsets: np.ndarray, voxel: np.ndarray, counts: np.ndarray, load: float) -> np.ndarray:
    """Return (V, 13) count, mean and second moments, from (N, 3) offsets of all or some of each voxel's points."""
    drawn = np.maximum(np.bincount(voxel, minlength=len(counts)), 1)

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(voxel, values, len(counts)) / drawn

    mean = [average(column) for column in offsets.T]
    spread = [average(offsets[:, a] * offsets[:, b]) - mean[a] * mean[b] for a, b in _PAIRS]
    weight = np.sqrt(np.minimum(counts / load, 16))
    columns = [np.log((counts + 0.5) / load), *(4 * m for m in mean), *(4 * weight * m for m in mean)]
    return np.stack([*columns, *(16 * s for s in spread)], axis=1, dtype=np.float32)

"""Nearest neighbours on NumPy arrays: the search of `complete`, `compare` and the lossy encoder.

It runs on the device that `pcctool.ops.device.use_device` has chosen, and gives the same bits on either. Positions
keep the precision of float64. Candidates whose distances agree to seven digits may rank in either order, and exact ties
go to the lowest row.
"""

from __future__ import annotations

import math

import numpy as np

from pcctool.ops.cells import first_copies
from pcctool.ops.device import current_device

# Distances are ranked by their squares in float32. Those neither vanish nor overflow in a cloud whose coordinates have
# such binary exponents, and any other cloud is scaled by a power of two, which is exact.
_SAFE_EXPONENTS = range(-10, 40)
_EXPONENT_SAMPLE = 64


class NeighbourIndex:
    """A search tree over finite points (M, 3), M >= 1, for up to `k` neighbours. Do not change the points under it."""

    def __init__(self, points: np.ndarray, k: int = 1) -> None:
        self.k = min(k, len(points))
        if self.k < 1:
            raise ValueError("k must be at least 1, and there must be a point to search")
        self._given, self._exponent = points, _excess_exponent(points)
        self._dtype = np.float32 if points.dtype == np.float32 else np.float64
        self._points, self._on_gpu = self._scaled(points), current_device() == "cuda"
        if self._on_gpu:
            from pcctool.ops.search_cuda import ArraySearch

            self._gpu = ArraySearch(self._points, "cuda")
        else:
            from pcctool.ops.kdtree import build_tree

            self._tree = build_tree(self._points, self.k)

    def query(self, points: np.ndarray, k: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return Euclidean (not squared) distances, nearest first, and int64 rows, both (N, min(k, M)).

        `k` may ask for fewer neighbours than the index was made for. Distances are float32 if its points are.
        """
        k, own = min(k or self.k, self.k), points is self._given
        points = self._points if own else self._scaled(points)
        if self._on_gpu:
            distances, rows = self._gpu.search(points, k)
        else:
            from pcctool.ops.kdtree import search

            distances, rows = search(self._tree, points, k, own=self._tree if own else None)
        np.sqrt(distances, out=distances)
        if self._exponent:
            np.ldexp(distances, self._exponent, out=distances)
        return distances.astype(self._dtype, copy=False), rows

    def _scaled(self, points: np.ndarray) -> np.ndarray:
        if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
            raise ValueError("a search takes (N, 3) points without NaN or infinite coordinates; remove those first")
        points = np.require(points, np.float64, ["C", "W"])  # a read-only array would be compiled for anew
        if not self._exponent:
            return points
        with np.errstate(over="ignore"):
            return np.nan_to_num(np.ldexp(points, -self._exponent))


def nearest(query: np.ndarray, reference: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return distances and indices (N, min(k, M)) from each query point to its nearest reference points."""
    return NeighbourIndex(reference.astype(np.result_type(query, reference), copy=False), k).query(query)


def distinct_rows(points: np.ndarray) -> np.ndarray:
    """Return, in order, the rows of points (N, 3) that are not copies of an earlier one."""
    return np.flatnonzero(first_copies(points) == np.arange(len(points)))


def median_spacing(points: np.ndarray, samples: int = 50_000) -> float:
    """Return the median distance from a finite point to the nearest different one, or 0 if all coincide."""
    distinct = points.take(distinct_rows(points), axis=0)
    if len(distinct) < 2:
        return 0.0
    probes = np.random.default_rng(0).choice(len(distinct), min(samples, len(distinct)), replace=False)
    return float(np.median(nearest(distinct[np.sort(probes)], distinct, 2)[0][:, 1]))


def plane_normals(neighbourhoods: np.ndarray) -> np.ndarray:
    """Return the unit normals (N, 3), of either sign, of the planes that best fit groups of points (N, K, 3)."""
    centred = neighbourhoods - np.einsum("nkd->nd", neighbourhoods)[:, None] / neighbourhoods.shape[1]
    spread = np.ascontiguousarray((centred.mT @ centred).transpose(1, 2, 0), np.float64)
    spread = spread / (np.trace(spread) + 1e-300) + 1e-9 * np.eye(3)[..., None]
    # The adjugate's largest eigenvector is the spread's smallest, and repeated squaring leaves only that. This is
    # several times quicker than eigh on so many small matrices.
    power = np.ascontiguousarray(np.cross(spread[[1, 2, 0]], spread[[2, 0, 1]], axis=1))
    for _ in range(8):
        power /= np.trace(power)
        power = np.einsum("abn,bcn->acn", power, power)
    normals = power[power.diagonal().argmax(axis=1), :, np.arange(len(centred))]
    return (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(centred.dtype)


def _excess_exponent(points: np.ndarray) -> int:
    """Return the binary exponent of a typical point's largest coordinate if it is unsafe, and otherwise 0."""
    sizes = np.abs(points[:: len(points) // _EXPONENT_SAMPLE + 1]).max(axis=1)
    sizes = np.sort(sizes[sizes > 0])
    exponent = math.frexp(sizes[len(sizes) // 2])[1] if len(sizes) else 0
    return 0 if exponent in _SAFE_EXPONENTS else exponent

"""Nearest neighbours on NumPy arrays in float32 or float64, for work that should not wait for torch or Numba."""

from __future__ import annotations

import numpy as np
from pykdtree.kdtree import KDTree

CROWD = 64  # more copies of one point than this would slow the tree down


class NeighbourIndex:
    """A search tree over finite points (M, 3), M >= 1, for up to `k` neighbours. It computes in the points' type."""

    def __init__(self, points: np.ndarray, k: int = 1) -> None:
        self.k = min(k, len(points))
        if self.k < 1:
            raise ValueError("k must be at least 1, and there must be a point to search")
        points = np.ascontiguousarray(points, np.float32 if points.dtype == np.float32 else np.float64)
        self._dtype = points.dtype
        self._kept = _without_crowds(points, self.k)
        self._tree = KDTree(points if self._kept is None else points[self._kept])

    def query(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Euclidean (not squared) distances, ascending, and int64 indices, both (N, min(k, M))."""
        distances, indices = self._tree.query(np.ascontiguousarray(points, self._dtype), k=self.k)
        indices = indices.astype(np.int64) if self._kept is None else self._kept[indices]
        return distances.reshape(-1, self.k), indices.reshape(-1, self.k)


def nearest(query: np.ndarray, reference: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return distances and indices (N, min(k, M)) from each query point to its nearest reference points."""
    return NeighbourIndex(reference.astype(np.result_type(query, reference), copy=False), k).query(query)


def distinct_rows(points: np.ndarray) -> np.ndarray:
    """Return, in order, the rows of points (N, 3) that are not copies of an earlier one."""
    return _first_copies(points, _row_hashes(points), 1)


def median_spacing(points: np.ndarray, samples: int = 50_000) -> float:
    """Return the median distance from a finite point to the nearest different one, or 0 if all coincide."""
    distinct = points[distinct_rows(points)]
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


def _row_hashes(points: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns -0 into 0
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _without_crowds(points: np.ndarray, k: int) -> np.ndarray | None:
    """Return the rows that can be among k nearest, or None if no point has enough copies to matter."""
    hashes = _row_hashes(points)
    ordered = np.sort(hashes)
    return _first_copies(points, hashes, k) if (ordered[CROWD:] == ordered[:-CROWD]).any() else None


def _first_copies(points: np.ndarray, hashes: np.ndarray, copies: int) -> np.ndarray:
    """Return the rows that are among the first `copies` of their point."""
    row_mask = np.uint64((1 << len(points).bit_length()) - 1)
    keys = np.sort(hashes & ~row_mask | np.arange(len(points), dtype=np.uint64))  # far quicker than a stable argsort
    rows = (keys & row_mask).astype(np.int64)
    suspects = np.flatnonzero(keys[copies:] ^ keys[:-copies] <= row_mask) + copies
    run = np.ones(len(suspects), bool)
    for back in range(1, copies + 1):
        run &= (points[rows[suspects]] == points[rows[suspects - back]]).all(axis=1)
    keep = np.ones(len(points), bool)
    keep[rows[suspects[run]]] = False
    return np.flatnonzero(keep)

"""New surface: the points that a network adds, and the local geometry that tidies them."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.frame import Frame, cell_keys
from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.ops.resampling import fit_count


class Surface(NamedTuple):
    points: np.ndarray  # (N, 3) float64
    confidence: np.ndarray  # (N,) from 0 to 1

    def take(self, rows: np.ndarray) -> "Surface":
        return Surface(self.points[rows], self.confidence[rows])

    def in_scan(self, frame: Frame) -> "Surface":
        return Surface(frame.to_scan(self.points), self.confidence)


def local_normals(at: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """Return unit normals, of either sign, of the planes through the k `points` nearest to each of `at` (N, 3)."""
    return plane_normals(points.take(nearest(at, points, k)[1], axis=0))


def outward_normals(at: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return unit normals at points (N, 3) of an object `whole` (M, 3), each towards the side with less in the way."""
    normals = local_normals(at, whole, 16)
    low, extent = whole.min(axis=0), np.ptp(whole, axis=0)
    side = np.linalg.norm(extent) / 64
    solid = np.zeros((67, 67, 67), bool)
    solid[tuple(((whole - low) / side + 1).astype(int).T)] = True
    start = (at - low) / side + 1
    score = 0.5 * np.tanh(np.einsum("nd,nd->n", at - low - extent / 2, normals) / side)  # settles ties
    for sign in (1, -1):
        blocked = np.zeros(len(at), bool)
        for step in np.arange(2, 56, 0.8):
            blocked |= solid[tuple((start + sign * step * normals).clip(0, 66).astype(int).T)]
        score -= sign * blocked
    around = nearest(at, at, 24)[1]
    votes = np.einsum("nkd,nd,nk->n", normals[around], normals, score[around])
    return normals * np.where(votes < 0, -1, 1)[:, None]


def along_planes(normals: np.ndarray, reach: float, rng: np.random.Generator) -> np.ndarray:
    """Return a random step of about `reach` at right angles to each normal (N, 3)."""
    steps = rng.uniform(-reach, reach, normals.shape)
    return steps - normals * np.einsum("nd,nd->n", steps, normals)[:, None]


def one_per_cell(points: np.ndarray, side: float) -> np.ndarray:
    """Return the row of the first point in each cubic cell."""
    return np.unique(cell_keys(points, side), return_index=True)[1] if len(points) else np.arange(0)


def resampled(surface: Surface, count: int, rng: np.random.Generator) -> Surface:
    """Return exactly `count` points of a surface: the most spread out, or more of them on its planes."""
    if not count:
        return surface.take(np.arange(0))
    if count <= len(surface.points):
        return surface.take(fit_count(surface.points, count))
    points = surface.points - surface.points[0]
    reach, normals = np.median(nearest(points, points, 4)[0][:, -1]) / 2, local_normals(points, points, 12)
    rows = np.resize(rng.permutation(len(points)), count)
    return Surface(surface.points[rows] + along_planes(normals[rows], reach, rng), surface.confidence[rows])

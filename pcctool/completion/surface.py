"""New surface: the points that a network adds, and the local geometry that tidies them."""

from typing import NamedTuple

import numpy as np
import torch

from pcctool import ops
from pcctool.completion.frame import Frame, cell_keys
from pcctool.jit import jit
from pcctool.ops.neighbours import nearest


class Surface(NamedTuple):
    points: np.ndarray  # (N, 3) float64
    confidence: np.ndarray  # (N,) from 0 to 1

    def take(self, rows: np.ndarray) -> "Surface":
        return Surface(self.points[rows], self.confidence[rows])

    def in_scan(self, frame: Frame) -> "Surface":
        return Surface(frame.to_scan(self.points), self.confidence)


def local_planes(at: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane to the k `points` nearest to each of `at` (N, 3): centroids and unit normals of either sign."""
    return fit_planes(np.ascontiguousarray(points, np.float64), nearest(at, points, k)[1])


@jit
def fit_planes(points: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`local_planes` for given rows (N, k) of `points`."""
    count, k = neighbours.shape
    centroids, normals = np.zeros((count, 3)), np.zeros((count, 3))
    spread, power = np.empty((3, 3)), np.empty((3, 3))
    for i in range(count):
        spread.fill(0)
        for j in neighbours[i]:
            for a in range(3):
                centroids[i, a] += points[j, a] / k
        for j in neighbours[i]:
            for a in range(3):
                for b in range(3):
                    spread[a, b] += (points[j, a] - centroids[i, a]) * (points[j, b] - centroids[i, b])
        # The adjugate's largest eigenvector is the spread's smallest, and repeated squaring leaves only that.
        scale = 1 / (spread[0, 0] + spread[1, 1] + spread[2, 2] + 1e-300)
        for a in range(3):
            for b in range(3):
                spread[a, b] = spread[a, b] * scale + (1e-9 if a == b else 0)
        for a in range(3):
            for b in range(3):
                p, q, r, s = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
                power[a, b] = spread[p, r] * spread[q, s] - spread[p, s] * spread[q, r]
        for _ in range(6):
            scale = 1 / (power[0, 0] + power[1, 1] + power[2, 2])
            for a in range(3):
                for b in range(3):
                    spread[a, b] = power[a, b] * scale
            for a in range(3):
                for b in range(3):
                    power[a, b] = (
                        spread[a, 0] * spread[0, b] + spread[a, 1] * spread[1, b] + spread[a, 2] * spread[2, b]
                    )
        row = 0 if power[0, 0] >= max(power[1, 1], power[2, 2]) else 1 if power[1, 1] >= power[2, 2] else 2
        length = np.sqrt(power[row, 0] ** 2 + power[row, 1] ** 2 + power[row, 2] ** 2)
        for a in range(3):
            normals[i, a] = power[row, a] / length
    return centroids, normals


def outward_normals(at: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return unit normals at points (N, 3) of an object `whole` (M, 3), each towards the side with less in the way."""
    normals = local_planes(at, whole, 16)[1]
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
    points = surface.points - surface.points[0]
    if count <= len(points):
        scaled = torch.from_numpy(points / max(np.abs(points).max(), 1e-300)).float()
        return surface.take(ops.farthest_points(scaled, count).numpy())
    reach, normals = np.median(nearest(points, points, 4)[0][:, -1]) / 2, local_planes(points, points, 12)[1]
    rows = np.resize(rng.permutation(len(points)), count)
    return Surface(surface.points[rows] + along_planes(normals[rows], reach, rng), surface.confidence[rows])

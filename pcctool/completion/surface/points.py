"""New points, and the local geometry that they need where no mesh comes with them."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.frame import Frame
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.ops.resampling import fit_count


class NewPoints(NamedTuple):
    points: np.ndarray  # (N, 3) float64
    confidence: np.ndarray  # (N,) from 0 to 1
    normals: np.ndarray | None = None  # (N, 3) facing out, if they were sampled from a closed surface

    @classmethod
    def none(cls) -> "NewPoints":
        return cls(np.empty((0, 3)), np.empty(0, np.float32))

    def take(self, rows: np.ndarray) -> "NewPoints":
        return NewPoints(self.points[rows], self.confidence[rows], None if self.normals is None else self.normals[rows])

    def in_scan(self, frame: Frame) -> "NewPoints":
        normals = None if self.normals is None else self.normals @ frame.axes
        return NewPoints(frame.to_scan(self.points), self.confidence, normals)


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
    return group_by_cell(points, side).first


def resampled(new: NewPoints, count: int, rng: np.random.Generator) -> NewPoints:
    """Return exactly `count` points of the same surface: the most spread out, or more of them on its planes."""
    if not count:
        return NewPoints.none()
    if count <= len(new.points):
        return new.take(fit_count(new.points, count))
    points = new.points - new.points[0]
    reach = np.median(nearest(points, points, 4)[0][:, -1]) / 2
    normals = local_normals(points, points, 12) if new.normals is None else new.normals
    rows = np.resize(rng.permutation(len(points)), count)
    return new.take(rows)._replace(points=new.points[rows] + along_planes(normals[rows], reach, rng))

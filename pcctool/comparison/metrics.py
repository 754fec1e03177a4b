"""Distances between two clouds, on finite float64 arrays. A is the reference, and B is judged against it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import NeighbourIndex, nearest, plane_normals

NORMAL_NEIGHBOURS = 12
DENSITY_NEIGHBOURS = 100
DENSITY_PROBES = 20_000  # in larger clouds the density metric averages over a random sample of this size
LUMA = np.array([0.2126, 0.7152, 0.0722])  # ITU-R BT.709


class Density(NamedTuple):
    total: float  # as in the D-PCC paper (He et al. 2022)
    counts: float  # its first term alone, which isolated points do not swamp


@dataclass(frozen=True)
class Match:
    """Two clouds, with each point's distance to the other cloud and its nearest point there."""

    a: np.ndarray  # (N, 3)
    b: np.ndarray  # (M, 3)
    a_distances: np.ndarray  # (N,)
    a_nearest: np.ndarray  # (N,) rows of b
    b_distances: np.ndarray  # (M,)
    b_nearest: np.ndarray  # (M,) rows of a

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray) -> Match:
        return cls(a, b, *(result[:, 0] for result in (*nearest(a, b), *nearest(b, a))))

    def chamfer_l1(self) -> float:
        """The average of the two mean distances."""
        return float(self.a_distances.mean() + self.b_distances.mean()) / 2

    def chamfer_l2(self) -> float:
        """The sum of the two mean squared distances."""
        return _mean_square(self.a_distances) + _mean_square(self.b_distances)

    def hausdorff(self) -> float:
        return float(max(self.a_distances.max(), self.b_distances.max()))

    def f_score(self, threshold: float) -> tuple[float, float, float]:
        """Return the F-score, the share of B closer to A than `threshold` (precision), and the reverse (recall)."""
        precision, recall = float(np.mean(self.b_distances < threshold)), float(np.mean(self.a_distances < threshold))
        return 2 * precision * recall / (precision + recall or 1), precision, recall

    def d1_error(self) -> float:
        """The mean squared point-to-point distance, in the worse direction."""
        return max(_mean_square(self.a_distances), _mean_square(self.b_distances))

    def d2_error(self, normals: np.ndarray) -> float:
        """The mean squared point-to-plane distance, in the worse direction. B borrows A's nearest unit normals."""
        borrowed = normals[self.b_nearest]
        return max(
            _mean_square(np.vecdot(self.a - self.b[self.a_nearest], borrowed[self.a_nearest])),
            _mean_square(np.vecdot(self.b - self.a[self.b_nearest], borrowed)),
        )

    def density(self, radius: float, distance_weight: float = 1e-4) -> Density:
        """Compare the number of points within `radius`, and their mean distance, at nearest points of the clouds."""
        a_index, b_index = NeighbourIndex(self.a, DENSITY_NEIGHBOURS), NeighbourIndex(self.b, DENSITY_NEIGHBOURS)
        errors = np.zeros(2)
        for points, index, others, other_index, partners in (
            (self.a, a_index, self.b, b_index, self.a_nearest),
            (self.b, b_index, self.a, a_index, self.b_nearest),
        ):
            rows = np.sort(np.random.default_rng(0).choice(len(points), min(len(points), DENSITY_PROBES), False))
            own, theirs = _crowding(index, points[rows], radius), _crowding(other_index, others[partners[rows]], radius)
            errors += np.mean(np.abs(theirs - own) / (theirs + 1e-8), axis=1)
        return Density(float(errors[0] + distance_weight * errors[1]), float(errors[0]))

    def colour_errors(self, a_colours: np.ndarray, b_colours: np.ndarray) -> tuple[float, float]:
        """Return the mean squared error of RGB (N, 3), (M, 3) per channel and of luma, each in the worse direction."""
        a_colours, b_colours = _merge_duplicates(self.a, a_colours), _merge_duplicates(self.b, b_colours)
        errors = a_colours - b_colours[self.a_nearest], b_colours - a_colours[self.b_nearest]
        return max(map(_mean_square, errors)), max(_mean_square(error @ LUMA) for error in errors)


def psnr(signal: float, mean_squared_error: float) -> float:
    """Return 10 log10(signal / error) in decibels; infinite if there is no error."""
    return 10 * math.log10(signal / mean_squared_error) if mean_squared_error else math.inf


def unit_normals(points: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """Return the given normals at length 1, with planes fitted to the neighbours where they are absent or unusable."""
    normals = np.zeros_like(points) if given is None else np.nan_to_num(given.astype(np.float64), posinf=0, neginf=0)
    missing = np.flatnonzero(~normals.any(axis=1))
    if len(missing):
        index = NeighbourIndex(points, NORMAL_NEIGHBOURS)
        for rows in np.array_split(missing, len(missing) // 50_000 + 1):
            normals[rows] = plane_normals(points[index.query(points[rows])[1]])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(np.square(values)))


def _crowding(index: NeighbourIndex, points: np.ndarray, radius: float) -> np.ndarray:
    """Return (2, N): how many neighbours lie within the radius, and their mean distance where the radius is 0.15."""
    distances = index.query(points)[0]
    within = distances <= radius
    counts = within.sum(axis=1)
    return np.stack([counts, distances.sum(axis=1, where=within) / counts * (0.15 / radius)])


def _merge_duplicates(points: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Give coinciding points their mean colour, so that it does not matter which of them a search finds."""
    group = nearest(points, points)[1][:, 0]
    sizes = np.bincount(group)[group]
    return np.stack([np.bincount(group, channel)[group] / sizes for channel in colours.T], axis=1)

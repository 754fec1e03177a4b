"""Figures of the distances between two clouds. A is the reference, and B is judged against it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import NeighbourIndex, nearest, plane_normals
from pcctool.runtime.threads import map_in_threads

NORMAL_NEIGHBOURS = 12
NORMALS_AT_ONCE = 20_000
LUMA = np.array([0.2126, 0.7152, 0.0722])  # ITU-R BT.709


class Errors(NamedTuple):
    """Mean squared errors, each in the worse direction."""

    d1: float  # point to point
    d2: float  # point to plane
    rgb: float | None = None  # of a channel, on a scale of 255
    luma: float | None = None


@dataclass(frozen=True)
class Match:
    """Each point's distance to the other cloud."""

    a_distances: np.ndarray  # (N,)
    b_distances: np.ndarray  # (M,)

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray) -> Match:
        """Match finite float64 points (N, 3) and (M, 3)."""
        return cls(*map_in_threads(lambda clouds: nearest(*clouds)[0][:, 0], [(a, b), (b, a)]))

    def chamfer_l1(self) -> float:
        """The average of the two mean distances."""
        return float(self.a_distances.mean() + self.b_distances.mean()) / 2

    def chamfer_l2(self) -> float:
        """The sum of the two mean squared distances."""
        return mean_square(self.a_distances) + mean_square(self.b_distances)

    def hausdorff(self) -> float:
        return float(max(self.a_distances.max(), self.b_distances.max()))

    def f_score(self, threshold: float) -> tuple[float, float, float]:
        """Return the F-score, the share of B closer to A than `threshold` (precision), and the reverse (recall)."""
        precision, recall = float(np.mean(self.b_distances < threshold)), float(np.mean(self.a_distances < threshold))
        return 2 * precision * recall / (precision + recall or 1), precision, recall

    def d1_error(self) -> float:
        """The mean squared point-to-point distance, in the worse direction."""
        return max(mean_square(self.a_distances), mean_square(self.b_distances))


def colour_errors(*differences: np.ndarray) -> tuple[float, float]:
    """Return the mean squared error of a channel and of luma, each in the worse of the RGB differences (N, 3)."""
    return max(map(mean_square, differences)), max(mean_square(each @ LUMA) for each in differences)


def psnr(signal: float, mean_squared_error: float) -> float:
    """Return 10 log10(signal / error) in decibels; infinite if there is no error."""
    return 10 * math.log10(signal / mean_squared_error) if mean_squared_error else math.inf


def mean_square(values: np.ndarray) -> float:
    return float(np.mean(np.square(values)))


def fitted_normals(at: np.ndarray, points: np.ndarray, index: NeighbourIndex) -> np.ndarray:
    """Return unit normals, of either sign, of planes through the indexed points that are nearest to each of `at`."""

    def fit(some: np.ndarray) -> np.ndarray:
        return plane_normals(points.take(index.query(some, NORMAL_NEIGHBOURS)[1], axis=0))

    return np.concatenate(map_in_threads(fit, np.array_split(at, len(at) // NORMALS_AT_ONCE + 1)))

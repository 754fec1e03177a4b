"""The density metric of the D-PCC paper (He et al. 2022)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import NeighbourIndex

NEIGHBOURS = 100
PROBES = 20_000  # in larger clouds the metric averages over a random sample of this size
_PAPER_RADIUS = 0.15  # mean distances are scaled as if this were the radius
_TINY = 1e-8


class Density(NamedTuple):
    total: float
    counts: float  # its first term alone, which isolated points do not swamp


class Indexed(NamedTuple):
    points: np.ndarray  # (N, 3), duplicates included
    tree: NeighbourIndex  # of those, for NEIGHBOURS


def density_error(a: Indexed, b: Indexed, radius: float, distance_weight: float = 1e-4) -> Density:
    """Compare the number of points within `radius`, and their mean distance, at nearest points of the clouds."""
    errors = np.zeros(2)
    for (points, tree), other in ((a, b), (b, a)):
        probes = points[np.sort(np.random.default_rng(0).choice(len(points), min(len(points), PROBES), False))]
        partners = other.points[other.tree.query(probes, 1)[1][:, 0]]
        own, theirs = _crowding(tree, probes, radius), _crowding(other.tree, partners, radius)
        errors += np.mean(np.abs(theirs - own) / (theirs + _TINY), axis=1)
    return Density(float(errors[0] + distance_weight * errors[1]), float(errors[0]))


def _crowding(tree: NeighbourIndex, points: np.ndarray, radius: float) -> np.ndarray:
    """Return (2, N): how many neighbours lie within the radius, and their mean distance."""
    distances = tree.query(points)[0]
    within = distances <= radius
    counts = within.sum(axis=1)
    return np.stack([counts, distances.sum(axis=1, where=within) / counts * (_PAPER_RADIUS / radius)])

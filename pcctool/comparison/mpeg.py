"""D1, D2 and colour errors by the default rules of MPEG's `pc_error`.

Points at one position count once, with their mean colour. Where several points are equally near, all of them count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.comparison import density
from pcctool.comparison.geometry import colours_of, normals_of
from pcctool.comparison.metrics import Errors, Match, colour_errors, fitted_normals
from pcctool.ops.cells import first_copies, group_rows
from pcctool.ops.neighbours import NeighbourIndex

_TIE = 1 + 1e-6  # distances within this ratio are equal, as on a lattice whose step is not a binary fraction
_SEARCHES = (2, 8, 30)  # neighbours, asked for while all are tied; `pc_error` also stops at 30
_QUERIES_AT_ONCE = 1 << 18


class Merged:
    """A cloud of finite points, with one point for each of its positions."""

    def __init__(self, cloud: PointCloud) -> None:
        self.cloud, self.xyz = cloud, cloud.xyz
        self.copies = group_rows(first_copies(self.xyz))
        self.points = self.xyz if len(self.copies) == len(cloud) else self.xyz[self.copies.first]
        self.tree = NeighbourIndex(self.points, density.NEIGHBOURS)

    def with_duplicates(self) -> density.Indexed:
        tree = self.tree if self.points is self.xyz else NeighbourIndex(self.xyz, density.NEIGHBOURS)
        return density.Indexed(self.xyz, tree)


class _Links(NamedTuple):
    """From each of N points to all of its nearest points in the other cloud."""

    distances: np.ndarray  # (N,)
    sources: np.ndarray  # (L,); the first N are the points in order, each with one of its targets
    targets: np.ndarray  # (L,)

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Average values (L,) or (L, C) over each point's links."""
        if values.ndim > 1:
            return np.column_stack([self.mean(column, weights) for column in values.T])
        weighted = values if weights is None else values * weights
        return np.bincount(self.sources, weighted) / np.bincount(self.sources, weights)


def measure(a: Merged, b: Merged) -> tuple[Match, Errors]:
    """Return the distance of every point, duplicates included, and MPEG's errors."""
    onward, back = _link(a, b), _link(b, a)
    a_normals, b_normals = _normals(a, onward, back)
    d1 = Match(onward.distances, back.distances).d1_error()
    d2 = max(_plane_error(a, b, b_normals, onward), _plane_error(b, a, a_normals, back))
    match = Match(onward.distances[a.copies.of_row], back.distances[b.copies.of_row])
    if (a_colours := _colours(a)) is None or (b_colours := _colours(b)) is None:
        return match, Errors(d1, d2)
    differences = a_colours - _nearest_colours(b, b_colours, onward), b_colours - _nearest_colours(a, a_colours, back)
    return match, Errors(d1, d2, *colour_errors(*differences))


def _link(source: Merged, target: Merged) -> _Links:
    count = len(source.points)
    distances, nearest = np.empty(count), np.empty(count, np.int64)
    sources, targets = [np.arange(count)], [nearest]
    for rows in np.array_split(sources[0], count // _QUERIES_AT_ONCE + 1):
        known = 1
        for k in _SEARCHES:
            gaps, found = target.tree.query(source.points.take(rows, axis=0), k)
            distances[rows], nearest[rows] = gaps[:, 0], found[:, 0]
            tied = gaps[:, known:] <= gaps[:, :1] * _TIE
            sources.append(rows[tied.nonzero()[0]])
            targets.append(found[:, known:][tied])
            rows, known = rows[tied.all(axis=1)], k
    return _Links(distances, np.concatenate(sources), np.concatenate(targets))


def _normals(a: Merged, onward: _Links, back: _Links) -> tuple[np.ndarray, np.ndarray]:
    """Return A's unit normals, and B's: the mean of those whose nearest point it is, or else of its own nearest."""
    normals = normals_of(a.cloud)[a.copies.first]
    if (fitted := ~normals.any(axis=1)).any():
        normals[fitted] = fitted_normals(a.points[fitted], a.points, a.tree)
    unclaimed = np.bincount(onward.targets, minlength=len(back.distances))[back.sources] == 0
    lenders = np.concatenate([onward.sources, back.targets[unclaimed]])
    loans = _Links(back.distances, np.concatenate([onward.targets, back.sources[unclaimed]]), lenders)
    lent = normals.take(lenders, axis=0)
    # A fitted normal has either sign, and opposite ones would cancel.
    opposed = np.vecdot(lent, normals.take(back.targets[loans.sources], axis=0)) < 0
    lent[opposed & fitted[lenders]] *= -1
    return normals, loans.mean(lent)


def _plane_error(source: Merged, target: Merged, normals: np.ndarray, links: _Links) -> float:
    offsets = source.points.take(links.sources, axis=0) - target.points.take(links.targets, axis=0)
    return float(links.mean(np.vecdot(offsets, normals.take(links.targets, axis=0)) ** 2).mean())


def _colours(cloud: Merged) -> np.ndarray | None:
    colours = colours_of(cloud.cloud)
    if colours is None or cloud.points is cloud.xyz:
        return colours
    means = cloud.copies.means(colours)
    return np.floor(means) if _has_8_bits(colours) else means


def _nearest_colours(target: Merged, colours: np.ndarray, links: _Links) -> np.ndarray:
    """Average the colours of each point's nearest ones, each weighted by the copies that it stands for."""
    means = links.mean(colours.take(links.targets, axis=0), target.copies.counts[links.targets])
    return np.floor(means + 0.5) if _has_8_bits(colours) else means


def _has_8_bits(colours: np.ndarray) -> bool:
    """`pc_error` keeps colours as bytes. Deeper ones, which it cannot take, are not rounded."""
    return not (colours % 1).any()

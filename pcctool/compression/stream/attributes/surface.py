"""The normals that the decoded points themselves give."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.attributes.hierarchy import COUNT, NEAR, Hierarchy
from pcctool.runtime.lanes import inlined, kernel, load, store, total

_f64: Any = np.float64
_START = (0.267, 0.535, 0.802)  # of the power iteration: a direction that no usual surface lies along
_PLANE_POINTS = 4
_POWERS = 4
_FLATTEST = 1e-4  # the least spread across a plane, over the whole spread


def surface_normals(tree: Hierarchy) -> np.ndarray:
    """Return, as (nodes, 4) float32 with a last column of zeros, the mean normal of each node's points, of either sign.

    A point has the normal of the plane through the neighbours of its smallest ancestor of `_PLANE_POINTS` or more.
    """
    normals = np.zeros((len(tree.centres), 4), np.float32)
    normals[0, :3] = _START
    _fit_planes(tree, normals)
    _average_upwards(tree, normals)
    return normals


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, 1) products of (N, 3) vectors, added in a fixed order."""
    return first[:, :1] * second[:, :1] + first[:, 1:2] * second[:, 1:2] + first[:, 2:] * second[:, 2:]


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale (N, 3) vectors to unit length. One that has no length points up."""
    lengths = np.sqrt(dot(vectors, vectors))
    return np.where(lengths > 1e-9, vectors / np.maximum(lengths, 1e-9), (0.0, 0.0, 1.0))


@kernel
def _fit_planes(tree: Hierarchy, normals: np.ndarray) -> None:
    for split in range(len(tree.parents)):
        node = tree.parents[split]
        normal = _f64(normals[node, 0]), _f64(normals[node, 1]), _f64(normals[node, 2])
        smaller = min(tree.centres[2 * split + 1, COUNT], tree.centres[2 * split + 2, COUNT])
        if smaller < _PLANE_POINTS <= tree.centres[node, COUNT]:
            normal = _least_direction(_spread(tree, split), normal)
        for axis in range(3):
            normals[2 * split + 1, axis] = normals[2 * split + 2, axis] = normal[axis]


@kernel
def _average_upwards(tree: Hierarchy, normals: np.ndarray) -> None:
    for split in range(len(tree.parents) - 1, -1, -1):
        first, second = load(normals, 8 * split + 4, 4), load(normals, 8 * split + 8, 4)
        node, sign = tree.parents[split], -1 if total(first * second) < 0 else 1
        share = tree.centres[2 * split + 2, COUNT] / tree.centres[node, COUNT]
        store(normals, 4 * node, first + (second * sign - first) * share)


@inlined
def _spread(tree: Hierarchy, split: int) -> tuple[float, float, float, float, float, float]:
    """Return xx, yy, zz, xy, xz and yz of the covariance of a split's children and neighbours, weighted by rank."""
    centres, node = tree.centres, tree.parents[split]
    mass = sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
    for k in range(NEAR + 2):
        other, weight = unsigned(2 * split + 1 + k if k < 2 else tree.near[split, k - 2]), NEAR + 3.0 - k
        x, y, z = (
            _f64(centres[other, 0] - centres[node, 0]),
            _f64(centres[other, 1] - centres[node, 1]),
            _f64(centres[other, 2] - centres[node, 2]),
        )
        mass, sx, sy, sz = mass + weight, sx + weight * x, sy + weight * y, sz + weight * z
        xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * z * z
        xy, xz, yz = xy + weight * x * y, xz + weight * x * z, yz + weight * y * z
    x, y, z = sx / mass, sy / mass, sz / mass
    return xx - sx * x, yy - sy * y, zz - sz * z, xy - sx * y, xz - sx * z, yz - sy * z


@inlined
def _least_direction(spread: tuple, guess: tuple[float, float, float]) -> tuple[float, float, float]:
    """Return the unit eigenvector of the least eigenvalue, by powers of the adjugate."""
    whole = spread[0] + spread[1] + spread[2] + 1
    xx, yy, zz = spread[0] / whole + _FLATTEST, spread[1] / whole + _FLATTEST, spread[2] / whole + _FLATTEST
    xy, xz, yz = spread[3] / whole, spread[4] / whole, spread[5] / whole
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    x, y, z = guess[0] + _START[0] / 8, guess[1] + _START[1] / 8, guess[2] + _START[2] / 8
    for _ in range(_POWERS):
        x, y, z = a * x + ab * y + ac * z, ab * x + b * y + bc * z, ac * x + bc * y + c * z
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else guess

"""Choose the points of a scan that describe the object. The rest stay in the output but do not steer the network."""

import numpy as np

from pcctool.errors import PcctoolError
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import distinct_rows, nearest

LEAST_POINTS = 32
_THINNEST = 1e-4  # width over length; anything thinner is a line
MOST_POINTS = 500_000  # enough for a whole depth image, whose regular rays tell where the sensor was


class Shapeless(PcctoolError):
    """Too few points, or all on a line."""


def usable_rows(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rows of `xyz` (N, 3) that are finite and distinct, and no more than a network needs."""
    rows = np.flatnonzero(np.isfinite(xyz).all(axis=1))
    if len(rows) > MOST_POINTS:
        rows = rows[np.sort(rng.choice(len(rows), MOST_POINTS, replace=False, shuffle=False))]
    # Sensors write a missed return as one repeated point, which must not outvote the object.
    return rows[distinct_rows(xyz[rows])]


def trusted_rows(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the `usable_rows` that are not strays; refuse a scan that has no shape."""
    rows = usable_rows(xyz, rng)
    if len(rows) < LEAST_POINTS:
        raise Shapeless(f"only {len(rows)} distinct finite points; completion needs at least {LEAST_POINTS}")
    points = xyz[rows] - np.median(xyz[rows], axis=0)
    points /= np.quantile(np.abs(points).max(axis=1), 0.8)
    near = _before_first_gap(points.clip(-1e3, 1e3))
    rows, points = rows[near], points[near]
    accompanied = _accompanied(points)
    rows, points = rows[accompanied], points[accompanied]
    spread = np.linalg.eigvalsh(np.cov(points.T))
    if spread[1] < _THINNEST**2 * spread[2]:
        raise Shapeless("the points lie on a line; completion needs a scan of a surface")
    return rows


def _before_first_gap(points: np.ndarray) -> np.ndarray:
    """Going out from the middle, keep points until a wide empty shell parts them from the few that remain."""
    radius = np.sqrt(np.einsum("nd,nd->n", points, points))
    outer = np.sort(radius)[len(radius) * 9 // 10 :]
    gaps = np.flatnonzero(outer[1:] > 1.8 * outer[:-1])
    return radius <= min(outer[gaps[0] if len(gaps) else -1], 100)


def _accompanied(points: np.ndarray) -> np.ndarray:
    """Drop specks: cells whose neighbours are far away, by the standard of both the scan's spacing and its size."""
    cells = group_by_cell(points, 0.03)
    first, cell = cells.first, cells.of_row
    reach = nearest(points[first], points[first], 7)[0][:, -1]
    return (reach <= max(4 * np.median(reach[cell]), 0.15))[cell]

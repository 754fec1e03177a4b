"""Frames: how a scan gets from its own coordinates into a network's and back."""

from dataclasses import dataclass

import numpy as np

from pcctool.completion.prepare.axes import find_axes
from pcctool.formats.boxes import Box
from pcctool.ops.cells import group_by_cell

DETAIL = 0.007  # of a scan's size: the network sees one point per cell of this side


@dataclass(frozen=True)
class Frame:
    origin: np.ndarray  # (3,) in the scan's coordinates
    axes: np.ndarray  # (3, 3) orthonormal rows, right- or left-handed
    size: float  # the scan's length that becomes 1

    def to_model(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ (self.axes.T / self.size)

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.axes * self.size) + self.origin

    @classmethod
    def around(cls, points: np.ndarray, axes: np.ndarray) -> "Frame":
        """Centre the points' bounding box along `axes` and scale its diagonal to 1."""
        local = axes @ (points - points[0]).T
        low, high = local.min(axis=1), local.max(axis=1)
        return cls(points[0] + (low + high) / 2 @ axes, axes, float(np.linalg.norm(high - low)))


def evened(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average rows (N, 3 + C), which begin with a point, over small cells, and shuffle them."""
    offsets = rows[:, :3] - rows[:, :3].mean(axis=0)
    diameter = 2 * np.sqrt(np.einsum("nd,nd->n", offsets, offsets).max())
    means = group_by_cell(offsets, DETAIL * diameter or 1.0).means(rows)
    return means[rng.permutation(len(means))]


def canonical_frame(points: np.ndarray, sensor: np.ndarray | None, up: np.ndarray | None = None) -> Frame:
    """Return the frame that the compact network expects for `evened` points (N, 3), along the object's own axes."""
    axes = find_axes(points, up)
    local = axes @ (points - points[0]).T
    low, high = local.min(axis=1), local.max(axis=1)
    seen_from = local.mean(axis=1) if sensor is None else axes @ (sensor - points[0])
    return Frame.around(points, _folded(axes, high - low, seen_from - (low + high) / 2))


def box_frame(box: Box, points: np.ndarray, sensor: np.ndarray | None, *, headed: bool) -> Frame:
    """Return that frame for an object whose box is known. A `headed` one is front, the side that was seen, and up."""
    seen_from = box.axes @ ((points.mean(axis=0) if sensor is None else sensor) - box.centre)
    axes = box.axes * [[1], [np.copysign(1, seen_from[1])], [1]] if headed else _folded(box.axes, box.size, seen_from)
    return Frame(box.centre, axes, float(np.linalg.norm(box.size)))


def _folded(axes: np.ndarray, sides: np.ndarray, seen_from: np.ndarray) -> np.ndarray:
    """Put axes longest first, each pointing to the side that was seen, so the network need not learn all 48 ways."""
    return (axes * np.where(seen_from < 0, -1, 1)[:, None])[np.argsort(-sides)]

"""Frames: how a scan gets from its own coordinates into a network's and back."""

from dataclasses import dataclass

import numpy as np

from pcctool.completion.prepare.axes import find_axes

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


def cell_keys(points: np.ndarray, side: float) -> np.ndarray:
    """Number the cubic cells that hold the points (N, 3), which span fewer than 2^21 cells."""
    x, y, z = ((column - column.min()) * (1 / side) for column in points.T)
    return x.astype(np.int64) << 42 | y.astype(np.int64) << 21 | z.astype(np.int64)


def cell_means(points: np.ndarray, side: float) -> np.ndarray:
    """Replace the points of each cubic cell by their mean, which evens out density and averages noise."""
    cell, counts = np.unique(cell_keys(points, side), return_inverse=True, return_counts=True)[1:]
    return np.column_stack([np.bincount(cell, column) / counts for column in points.T])


def canonical(
    points: np.ndarray, sensor: np.ndarray | None, rng: np.random.Generator, axes: np.ndarray | None = None
) -> tuple[Frame, np.ndarray]:
    """Return the frame that the compact network expects, and the scan in it, evened out and in random order.

    The axes are the object's own, found here unless given. They are put longest first, each pointing to the sensor's
    side or, failing that, to where most of the scan is. That folds the 48 ways to name them into one, so the network
    need not learn them all.
    """
    centre = points.mean(axis=0)
    points = points - centre
    diameter = 2 * np.sqrt(np.einsum("nd,nd->n", points, points).max())
    points = cell_means(points, DETAIL * diameter)
    points = points[rng.permutation(len(points))]
    axes = find_axes(points) if axes is None else axes.copy()
    local = axes @ points.T
    low, high = local.min(axis=1), local.max(axis=1)
    seen_from = local.mean(axis=1) if sensor is None else axes @ (sensor - centre)
    axes *= np.where(seen_from < (low + high) / 2, -1, 1)[:, None]
    frame = Frame.around(points, axes[np.argsort(low - high)])
    return Frame(frame.origin + centre, frame.axes, frame.size), frame.to_model(points)

"""An object in a cloud: one to complete, or one that is left alone and why."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.completion.prepare.normals import outward
from pcctool.completion.scan import Hints, Scan
from pcctool.completion.surface.holes import SPACINGS
from pcctool.formats.boxes import Box


class Target(NamedTuple):
    number: int  # its `object_id`, from 1
    label: str | None  # as the user gave it
    rows: np.ndarray  # all of its points
    shown: np.ndarray  # the rows that the network sees
    scan: Scan
    allows: Callable[[np.ndarray], np.ndarray] | None = None  # which of some new points are where the object can be
    spacings: tuple[float, float] = SPACINGS  # the closest and widest of its new points, in percent of its diagonal
    doubtful: bool = False  # it was found in a scene, so it is completed only if the network makes sense of it


class LeftAlone(NamedTuple):
    number: int
    label: str | None
    box: Box
    measured: int
    reason: str


@dataclass(frozen=True, eq=False)
class Source:
    """A cloud, ready to have objects cut from it."""

    cloud: PointCloud
    xyz: np.ndarray  # (N, 3), NaN for the points that an earlier completion added
    # The surface must not depend on --seed, or completing a result again would add a second one.
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def scan(self, shown: np.ndarray, hints: Hints) -> Scan:
        points, normals = self.xyz[shown], self.normals(shown)
        normals = None if normals is None else outward(points, normals, hints.sensor)
        return Scan(points, np.random.default_rng(0), hints, normals)

    def echoing(self, rows: np.ndarray) -> float:
        """Return the share of some rows whose laser pulse had several returns, as it has in foliage."""
        returns = self.cloud.fields.get("number_of_returns")
        return 0.0 if returns is None else float(np.mean(returns[rows] > 1))

    def normals(self, rows: np.ndarray) -> np.ndarray | None:
        names = self.cloud.normal_names
        if not names or any(self.cloud.fields[name].ndim > 1 for name in names):
            return None
        return np.stack([self.cloud.fields[name][rows] for name in names], axis=1, dtype=np.float64)


def box_around(points: np.ndarray, up: np.ndarray | None = None, axes: np.ndarray | None = None) -> Box:
    """Return the box of points (N, 3) along `axes`, or else their principal axes: longest first, but `up` last."""
    offsets = points - points[0]
    if axes is None:
        level = offsets if up is None else offsets - np.outer(offsets @ up, up)
        axes = np.linalg.eigh(np.cov(level.T) - (0 if up is None else np.outer(up, up) * level.var()))[1].T
    order = np.argsort(-np.ptp(offsets @ axes.T, axis=0))
    if up is not None:
        order = order[np.argsort(order == np.abs(axes @ up).argmax(), kind="stable")]
    front, top = axes[order[0]], axes[order[2]] * (-1 if up is not None and axes[order[2]] @ up < 0 else 1)
    axes = np.stack([front, np.cross(top, front), top])
    local = axes @ offsets.T
    low, high = local.min(axis=1), local.max(axis=1)
    return Box(points[0] + (low + high) / 2 @ axes, axes, np.maximum(high - low, 1e-6 * (high - low).max()))

"""How close one cloud is to another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcctool.cloud import PointCloud, as_cloud
from pcctool.comparison.metrics import Match, psnr, unit_normals
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.names import rescale, resolve
from pcctool.ops.neighbours import median_spacing

DENSITY_SPACINGS = 4


@dataclass(frozen=True)
class Comparison:
    """Distances are in the clouds' unit, and PSNR in decibels. docs/compare-and-view.md defines each figure."""

    reference_points: int
    points: int
    chamfer_l1: float
    chamfer_l2: float
    hausdorff: float
    f_score: float
    precision: float
    recall: float
    d1_rms: float
    d1_psnr: float
    d2_rms: float
    d2_psnr: float
    density: float
    density_counts: float
    colour_rms: float | None  # None unless both clouds have colour
    luma_psnr: float | None
    threshold: float
    peak: float
    density_radius: float


def compare(
    reference: Any,
    other: Any,
    *,
    threshold: float | None = None,
    peak: float | None = None,
    density_radius: float | None = None,
) -> Comparison:
    """Measure a cloud against a reference. Each is a PointCloud, an array or an Open3D cloud; NaN rows are left out.

    By default the F-score's `threshold` is 1% of the diagonal of the reference's bounding box, the PSNR's `peak` is
    that box's longest side, and `density_radius` is four times the reference's median point spacing.
    """
    for name, value in {"threshold": threshold, "peak": peak, "density radius": density_radius}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"the {name} must be a positive distance, not {value}")
    a, b = finite_part(reference), finite_part(other)
    match = Match.of(a.xyz, b.xyz)
    sides = np.ptp(match.a, axis=0)
    sides = sides if sides.any() else np.ones(3)  # a single position has no size of its own
    threshold, peak = threshold or float(np.linalg.norm(sides)) / 100, peak or float(sides.max())
    density_radius = density_radius or DENSITY_SPACINGS * median_spacing(match.a) or peak
    d1, d2 = match.d1_error(), match.d2_error(unit_normals(match.a, _columns(a, "normals")))
    colour_rms = luma_psnr = None
    if (a_colours := colours_of(a)) is not None and (b_colours := colours_of(b)) is not None:
        rgb_error, luma_error = match.colour_errors(a_colours, b_colours)
        colour_rms, luma_psnr = math.sqrt(rgb_error), psnr(255**2, luma_error)
    f_score, precision, recall = match.f_score(threshold)
    density = match.density(density_radius)
    return Comparison(
        reference_points=len(a),
        points=len(b),
        chamfer_l1=match.chamfer_l1(),
        chamfer_l2=match.chamfer_l2(),
        hausdorff=match.hausdorff(),
        f_score=f_score,
        precision=precision,
        recall=recall,
        d1_rms=math.sqrt(d1),
        d1_psnr=psnr(3 * peak**2, d1),
        d2_rms=math.sqrt(d2),
        d2_psnr=psnr(3 * peak**2, d2),
        density=density.total,
        density_counts=density.counts,
        colour_rms=colour_rms,
        luma_psnr=luma_psnr,
        threshold=threshold,
        peak=peak,
        density_radius=density_radius,
    )


def finite_part(points: Any) -> PointCloud:
    """Return the points of a PointCloud, an array or an Open3D cloud that have finite coordinates."""
    cloud = as_cloud(points)
    finite = cloud.finite
    if not finite.any():
        raise PcctoolError("a cloud has no point with finite coordinates; give one that has")
    return cloud if finite.all() else cloud.take(np.flatnonzero(finite))


def colours_of(cloud: PointCloud) -> np.ndarray | None:
    """Return (N, 3) colours from 0 to 255, whatever their depth in the file, or None if the cloud has none."""
    channels = _columns(cloud, "colour")
    return None if channels is None else np.stack(rescale(list(channels.T), np.uint16), axis=1) / 257


def _columns(cloud: PointCloud, group: str) -> np.ndarray | None:
    names = resolve(group, cloud.fields)
    stacked = np.column_stack([cloud.fields[name] for name in names]) if names else None
    return stacked if stacked is not None and stacked.shape[1] == 3 else None

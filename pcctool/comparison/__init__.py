"""How close one cloud or mesh is to another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcctool.comparison import mpeg, surfaces
from pcctool.comparison.density import density_error
from pcctool.comparison.geometry import Geometry, Mesh, cloud_in, geometry_of
from pcctool.comparison.metrics import Match, psnr
from pcctool.errors import UsageError
from pcctool.ops.device import use_device
from pcctool.ops.neighbours import median_spacing
from pcctool.runtime.threads import map_in_threads, thread_count

DENSITY_SPACINGS = 4
SEARCH_SECONDS = 5e-7  # for each point of either cloud, on one core


@dataclass(frozen=True)
class Comparison:
    """Distances are in the clouds' unit, and PSNR in decibels. docs/compare-and-view.md defines each figure."""

    reference_points: int  # of a mesh, those that were spread over it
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
    density: float | None  # None if either is a mesh
    density_counts: float | None
    colour_rms: float | None  # None unless both clouds have colour
    luma_psnr: float | None
    threshold: float
    peak: float
    density_radius: float | None
    reference_is_mesh: bool
    is_mesh: bool


def compare(
    reference: Any,
    other: Any,
    *,
    threshold: float | None = None,
    peak: float | None = None,
    density_radius: float | None = None,
    device: str = "auto",
) -> Comparison:
    """Measure against a reference. Each is a PointCloud, an array, or an Open3D cloud or mesh; NaN rows are left out.

    By default the F-score's `threshold` is 1% of the diagonal of the reference's bounding box, the PSNR's `peak` is
    that box's longest side, and `density_radius` is four times the reference's median point spacing.
    """
    check_distances(threshold=threshold, peak=peak, density_radius=density_radius)
    a, b = geometry_of(reference), geometry_of(other)
    reference_xyz, density = cloud_in(a).xyz, None
    threshold, peak = threshold or _default_threshold(reference_xyz), peak or float(_sides(reference_xyz).max())
    with use_device(device, _search_seconds(a, b)):
        if isinstance(a, Mesh) or isinstance(b, Mesh):
            match, errors = surfaces.measure(a, b)
        else:
            merged = map_in_threads(mpeg.Merged, (a, b))
            match, errors = mpeg.measure(*merged)
            density_radius = density_radius or DENSITY_SPACINGS * median_spacing(reference_xyz) or peak
            density = density_error(merged[0].with_duplicates(), merged[1].with_duplicates(), density_radius)
    f_score, precision, recall = match.f_score(threshold)
    return Comparison(
        reference_points=len(match.a_distances),
        points=len(match.b_distances),
        chamfer_l1=match.chamfer_l1(),
        chamfer_l2=match.chamfer_l2(),
        hausdorff=match.hausdorff(),
        f_score=f_score,
        precision=precision,
        recall=recall,
        d1_rms=math.sqrt(errors.d1),
        d1_psnr=psnr(3 * peak**2, errors.d1),
        d2_rms=math.sqrt(errors.d2),
        d2_psnr=psnr(3 * peak**2, errors.d2),
        density=density.total if density else None,
        density_counts=density.counts if density else None,
        colour_rms=None if errors.rgb is None else math.sqrt(errors.rgb),
        luma_psnr=None if errors.luma is None else psnr(255**2, errors.luma),
        threshold=threshold,
        peak=peak,
        density_radius=density_radius if density else None,
        reference_is_mesh=isinstance(a, Mesh),
        is_mesh=isinstance(b, Mesh),
    )


def completion_scores(reference: Any, other: Any, threshold: float | None, device: str) -> dict[str, float]:
    """Return only the figures of `compare` that papers on completion give, in a fraction of its time."""
    a, b = geometry_of(reference), geometry_of(other)
    with use_device(device, _search_seconds(a, b)):
        match = surfaces.measure(a, b)[0] if isinstance(a, Mesh) or isinstance(b, Mesh) else Match.of(a.xyz, b.xyz)
    threshold = threshold or _default_threshold(cloud_in(a).xyz)
    chamfer = {"chamfer_l1": match.chamfer_l1(), "chamfer_l2": match.chamfer_l2()}
    return chamfer | {"f_score": match.f_score(threshold)[0], "threshold": threshold}


def check_distances(**options: float | None) -> None:
    """Raise unless each option that is given is a length."""
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"the {name.replace('_', ' ')} must be a positive distance, not {value}")


def _default_threshold(reference: np.ndarray) -> float:
    return float(np.linalg.norm(_sides(reference))) / 100


def _sides(points: np.ndarray) -> np.ndarray:
    sides = np.array([np.ptp(column) for column in points.T])
    return sides if sides.any() else np.ones(3)  # a single position has no size of its own


def _search_seconds(a: Geometry, b: Geometry) -> float:
    return (len(cloud_in(a)) + len(cloud_in(b))) * SEARCH_SECONDS / thread_count()

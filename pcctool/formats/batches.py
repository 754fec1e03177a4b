"""Telling an (H, W, 3) image of one scan from a (B, N, 3) array of several, which has the same shape."""

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError

_SAMPLE = 4096
_NEIGHBOUR_SHARE = 0.5  # of the distance between any two points of a row


def refuse_batch(cloud: PointCloud) -> None:
    """Raise if the cloud came from an array whose rows are separate scans: in an image, neighbours lie close."""
    height, width = cloud.meta.organised or (1, 1)
    if cloud.meta.format not in (None, "npy", "npz") or min(height, width) < 2:
        return
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(height - 1, size=_SAMPLE), rng.integers(width - 1, size=_SAMPLE)
    here = rows * width + columns
    beside, below = (_median_distance(cloud, here, here + step) for step in (1, width))
    anywhere = _median_distance(cloud, here, rows * width + rng.integers(width, size=_SAMPLE))
    if max(beside, below) > _NEIGHBOUR_SHARE * anywhere:
        raise PcctoolError(
            f"its array of shape ({height}, {width}, ...) looks like {height} separate scans, not one depth image; "
            "save each as (N, 3) or, if they are one scan, reshape it to (-1, 3)"
        )


def _median_distance(cloud: PointCloud, rows: np.ndarray, others: np.ndarray) -> float:
    """Points with no return, which are NaN or all zero, do not count."""
    first, second = cloud.take(rows).xyz, cloud.take(others).xyz
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(first - second, axis=1)[first.any(axis=1) & second.any(axis=1)]
    distances = distances[np.isfinite(distances)]
    return float(np.median(distances)) if len(distances) else 0.0

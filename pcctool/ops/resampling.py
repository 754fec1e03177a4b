"""Fitting a NumPy cloud, at any place and scale, to a count of points."""

import numpy as np

from pcctool.ops.device import current_device


def fit_count(xyz: np.ndarray, count: int) -> np.ndarray:
    """Return `count` rows of finite (N, 3) points: a farthest-point sample, or all with evenly spread repeats."""
    if count >= len(xyz):
        return np.concatenate([np.arange(len(xyz)), _spread(len(xyz), count - len(xyz))])
    import torch

    from pcctool.ops import farthest_points

    centred = xyz - xyz[0].astype(np.float64)
    unit = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    rows = farthest_points(torch.from_numpy(unit).to(current_device()), count).cpu().numpy()
    repeats = np.flatnonzero(rows[1:] == 0) + 1  # once only duplicates are left, the sampler has no more to say
    unused = np.delete(np.arange(len(xyz)), rows)
    rows[repeats] = unused[_spread(len(unused), len(repeats))]
    return rows


def _spread(rows: int, count: int) -> np.ndarray:
    return np.arange(count) * rows // max(count, 1)

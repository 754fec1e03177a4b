"""Rounding computed coordinates to what a cloud's types and LAS scale can hold."""

from __future__ import annotations

import numpy as np

from pcctool.cloud import LasHeader, Metadata


def as_stored(xyz: np.ndarray, dtypes: list[np.dtype], meta: Metadata) -> list[np.ndarray]:
    """Return the nearest coordinates that a cloud's types and LAS scale can hold."""
    columns = (snap(xyz, meta.las) if meta.las else xyz).T
    return [nearest_of_type(column, dtype) for column, dtype in zip(columns, dtypes, strict=True)]


def snap(xyz: np.ndarray, las: LasHeader) -> np.ndarray:
    """Return the nearest lattice positions to (N, 3) float64 coordinates, as a LAS reader computes them."""
    steps = xyz - las.offset  # changed in place, as a large cloud has no room for more copies
    steps /= las.scale
    np.rint(steps, out=steps)
    steps *= las.scale
    steps += las.offset
    return steps


def nearest_of_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert floats, rounding them and keeping them in range if the type is an integer."""
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":
            values = np.rint(values).clip(np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2.0**63 - 1024))
        return values.astype(dtype)

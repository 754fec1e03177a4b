"""A file's normals tell which side of the scan is solid, if they all face the same side. Many were never oriented."""

import numpy as np

_DIRECTIONS, _PROBES = 200, 20_000
_FACING_OUT, _FACING_IN = 0.7, 0.2  # shares of the outermost points whose normals face out
_ONE_VIEW = 0.9  # the share of oriented normals that face a true sensor


def outward(points: np.ndarray, normals: np.ndarray, sensor: np.ndarray | None) -> np.ndarray | None:
    """Return unit normals (N, 3) that face out, zero where the file has none; or None if their sides cannot be told."""
    normals = np.nan_to_num(normals, posinf=0, neginf=0)
    lengths = np.sqrt(np.einsum("nd,nd->n", normals, normals))
    if np.mean(lengths > 0) < 0.5:
        return None
    normals = normals / (lengths[:, None] + 1e-300)
    if sensor is not None:
        return normals * np.sign(np.einsum("nd,nd->n", normals, sensor - points))[:, None]
    side = orientation(points, normals)
    return normals * side if side else None


def orientation(points: np.ndarray, normals: np.ndarray) -> int:
    """Return 1 if unit normals face out, -1 if in, and 0 if neither, judging by those of the outermost points."""
    stride = len(points) // _PROBES + 1
    points, normals = points[::stride] - points[0], normals[::stride]
    directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    along = np.einsum("nd,nd->n", normals[(directions @ points.T).argmax(axis=1)], directions)
    share = np.sum(along.clip(min=0) ** 2) / (np.sum(along**2) + 1e-300)
    return 1 if share > _FACING_OUT else -1 if share < _FACING_IN else 0


def faces_sensor(points: np.ndarray, normals: np.ndarray, sensor: np.ndarray) -> bool:
    """Tell whether all points can have been seen from `sensor`. In merged views, it is only one of several."""
    oriented = outward(points, normals, None)
    if oriented is None:
        return True
    along = np.einsum("nd,nd->n", oriented, sensor - points)
    return bool(max(np.mean(along >= 0), np.mean(along <= 0)) > _ONE_VIEW)

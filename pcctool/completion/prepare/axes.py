"""Find an object's own axes from a scan in any pose.

Floors, walls and edges make points pile up when they are projected on the right axis, so the search is for three
perpendicular directions whose histograms have the least entropy.
"""

import numpy as np

from pcctool.runtime.jit import jit

_POINTS, _ROUGH_POINTS = 900, 256
_STARTS, _DIRECTIONS = 4, 500
_ROUGH_BINS, _FINE_BINS = 84, 300  # across the scan's diameter
_ROUGH_TURN, _FINE_TURN = 5.0, 1.0  # degrees between the headings that are tried
_SHARES = 4  # a point is split between two bins in quarters
_COUNTS = np.arange(4 * _SHARES * _POINTS + 1)
_N_LOG_N = _COUNTS * np.log(np.maximum(_COUNTS, 1))


def find_axes(points: np.ndarray, up: np.ndarray | None = None) -> np.ndarray:
    """Return three orthonormal rows for evenly spread points (N, 3) in random order; `up` is one of them if given."""
    points = points[:_POINTS] - points[:_POINTS].mean(axis=0)
    points /= np.linalg.norm(points, axis=1).max() * 1.001
    if up is not None:
        return _with_best_partners(points, up, _FINE_TURN)
    height, turn = (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS, np.arange(_DIRECTIONS) * np.pi * (3 - 5**0.5)
    across = np.sqrt(1 - height**2)
    directions = np.column_stack([across * np.cos(turn), across * np.sin(turn), height])
    order = _order(points[:_ROUGH_POINTS], directions, _ROUGH_BINS, _N_LOG_N)
    candidates = []
    for _ in range(_STARTS):
        first = directions[order.argmax()]
        order[np.abs(directions @ first) > 0.95] = -np.inf
        axes = _with_best_partners(points[: _POINTS // 2], first, _ROUGH_TURN)
        _climb(points[: _POINTS // 2], axes, np.radians([3.0, 1.5]), _ROUGH_BINS, _N_LOG_N)
        candidates.append((_climb(points, axes, np.radians([1.0]), _FINE_BINS, _N_LOG_N), axes))
    axes = max(candidates, key=lambda candidate: candidate[0])[1]
    _climb(points, axes, np.radians([0.5, 0.25]), _FINE_BINS, _N_LOG_N)
    return axes


def _with_best_partners(points: np.ndarray, first: np.ndarray, turn: float) -> np.ndarray:
    u, v = np.linalg.svd(first[None])[2][1:]
    angles = np.radians(np.arange(0, 180, turn))[:, None]
    ring = np.cos(angles) * u + np.sin(angles) * v
    best = _order(points, ring, _ROUGH_BINS, _N_LOG_N).reshape(2, -1).sum(axis=0).argmax()
    return np.stack([first, ring[best], ring[best + len(ring) // 2]])


@jit
def _order(points: np.ndarray, directions: np.ndarray, bins: int, n_log_n: np.ndarray) -> np.ndarray:
    """Return the negative entropy, up to constants, of the points' smoothed histogram along each direction."""
    order, counts = np.zeros(len(directions)), np.zeros(bins + 5, np.int64)
    scale = bins * _SHARES / 2
    for d in range(len(directions)):
        counts.fill(0)
        x, y, z = directions[d, 0] * scale, directions[d, 1] * scale, directions[d, 2] * scale
        for i in range(len(points)):
            place = np.uint32(points[i, 0] * x + points[i, 1] * y + points[i, 2] * z + scale)
            counts[place // _SHARES + 2] += _SHARES - place % _SHARES
            counts[place // _SHARES + 3] += place % _SHARES
        for b in range(1, bins + 4):
            order[d] += n_log_n[counts[b - 1] + 2 * counts[b] + counts[b + 1]]
    return order


@jit
def _climb(points: np.ndarray, axes: np.ndarray, steps: np.ndarray, bins: int, n_log_n: np.ndarray) -> float:
    """Turn `axes` in place about each of them for as long as that adds order, and return the order reached."""
    order, turned = _order(points, axes, bins, n_log_n), np.empty((2, 3))
    for step in steps:
        for about in range(3):
            a, b = (about + 1) % 3, (about + 2) % 3
            for angle in (step, -step):
                moves = 0
                while moves < 4:
                    for k in range(3):
                        turned[0, k] = np.cos(angle) * axes[a, k] + np.sin(angle) * axes[b, k]
                        turned[1, k] = np.cos(angle) * axes[b, k] - np.sin(angle) * axes[a, k]
                    trial = _order(points, turned, bins, n_log_n)
                    if trial[0] + trial[1] <= order[a] + order[b]:
                        break
                    order[a], order[b], moves = trial[0], trial[1], moves + 1
                    for k in range(3):
                        axes[a, k], axes[b, k] = turned[0, k], turned[1, k]
                if moves:
                    break
    return order[0] + order[1] + order[2]

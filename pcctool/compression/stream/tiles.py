"""Cutting a large cloud into tiles that are coded independently, on as many cores as there are."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from pcctool.runtime.threads import map_in_threads

MAX_THREADS = 8  # each holds a tile's working memory


def split(points: np.ndarray, limit: int) -> list[np.ndarray]:
    """Return the row indices, ascending, of compact tiles of at most `limit` of the (N, 3) points.

    Tiles are halved across their longest side. The result depends on the points alone, so a decoder can repeat it.
    """
    tiles, pending = [], [np.arange(len(points))] if len(points) else []
    while pending:
        rows = pending.pop()
        if len(rows) <= limit:
            tiles.append(rows)
            continue
        sample = points[rows[:: len(rows) // 4096 + 1]]
        values = points[rows, np.argmax(np.ptp(sample, axis=0))]
        half = len(rows) // 2
        median = np.partition(values, half)[half]
        lower = values < median
        lower[np.flatnonzero(values == median)[: half - np.count_nonzero(lower)]] = True
        pending += [rows[~lower], rows[lower]]
    return tiles


def for_cores(points: np.ndarray, limit: int, halve_above: int) -> list[np.ndarray]:
    """Split as `split` does, and also halve a smaller cloud that is worth it, so that two cores have work."""
    return split(points, min(limit, max(halve_above, (len(points) + 1) // 2)))


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function` of each item, in order, computed on threads."""
    return map_in_threads(function, list(items), MAX_THREADS)

"""Cutting a large cloud into tiles that are coded independently, on as many cores as there are."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from pcctool.runtime.threads import map_in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def sample_cubes(points: np.ndarray, side: float, count: int) -> np.ndarray:
    """Return the (N, 3) points that lie in randomly chosen cubes of this side, just over `count` of them."""
    hashes = np.zeros(len(points), np.int64)
    for column in points.T:
        hashes = (hashes ^ hashes >> 29) + np.floor(column / side).astype(np.int64)
        hashes *= 0x2545F4914F6CDD1D
    lots = hashes >> 48 & 0xFFFF
    return points[lots <= np.searchsorted(np.bincount(lots).cumsum(), count)]


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function` of each item, in order, computed on threads."""
    return map_in_threads(function, list(items), MAX_THREADS)


def keep_freed_memory() -> None:
    """Have glibc keep one tile's memory for the next, as it does once so large a block is freed; see mallopt(3)."""
    np.empty(30 << 20, np.uint8)


def group_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of (N, 3) non-negative int64 cells, sorted, and each row's index among them."""
    bits = [int(cells[:, axis].max(initial=0)).bit_length() for axis in range(3)]
    is_new = np.ones(len(cells), bool)
    if sum(bits) < 64:
        keys = (cells[:, 0] << bits[1] | cells[:, 1]) << bits[2] | cells[:, 2]
        order = np.argsort(keys)
        is_new[1:] = np.diff(keys[order]) != 0
        del keys
    else:
        order = np.lexsort(cells.T[::-1])
        is_new[1:] = np.any([np.diff(cells[order, axis]) != 0 for axis in range(3)], axis=0)
    inverse = np.empty(len(cells), np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    return cells.take(order[is_new], axis=0), inverse

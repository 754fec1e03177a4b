"""Which earlier rows predict a row: those along the scan and on its line before, or the nearest in space."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.columns.predictor import NEIGHBOURS, Neighbours
from pcctool.compression.stream.octree import levels
from pcctool.runtime.lanes import kernel, leading_zeros

# One predictor a row. Along a scan, the neighbours are the row before, the one above, the second before, the one after
# the one above, the one above the one before, and the second above.
_ALONG_SCAN = np.array(
    [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0],
        [2, 0, -1, 0, 0, 0],
        [1, 1, 0, 0, -1, 0],
        [0, 2, 0, 0, 0, -1],
        [0.5, 0, 0, 0.5, 0, 0],
        [0.375, 0.25, 0.25, 0.125, 0, 0],
    ],
    np.float32,
).T.copy()
_IN_SPACE = np.array(
    [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0],
        [0.5, 0.5, 0, 0, 0, 0],
        [0.5, 0, 0.25, 0.25, 0, 0],
        [0.375, 0.375, 0.25, 0, 0, 0],
        [0.25, 0.25, 0.125, 0.125, 0.125, 0.125],
        [0.75, 0.75, 0, -0.25, -0.125, -0.125],
    ],
    np.float32,
).T.copy()


def along_scan(above: np.ndarray) -> Neighbours:
    """Return the neighbours of rows, given as int32 the row on the line before each, or a negative number."""
    count = len(above)
    near = Neighbours(np.zeros((count, NEIGHBOURS), np.uint32), np.zeros(count, np.uint8), _ALONG_SCAN)
    _fill_along_scan(above, near.rows, near.classes)
    return near


def in_space(anchors: np.ndarray) -> tuple[Neighbours, np.ndarray]:
    """Return an order for (N, 3) int64 positions, and the nearest earlier rows of the rows so ordered."""
    cells = anchors - anchors.min(axis=0)
    leaf = np.zeros(len(cells), np.int32)
    for level, _ in levels.walk(cells, int(cells.max()).bit_length(), leaf, leaves=True):  # noqa: B007
        pass
    order, ends = np.argsort(leaf, kind="stable"), np.cumsum(np.bincount(leaf))
    near = Neighbours(np.zeros((len(cells), NEIGHBOURS), np.uint32), np.zeros(len(cells), np.uint8), _IN_SPACE)
    _fill_in_space(level.cells, level.near, ends, near.rows, near.classes)
    return near, order


@kernel
def _fill_along_scan(above: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> None:
    for i in range(1, len(rows)):
        up = above[i] if above[i] >= 0 else i - 1
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = i - 1, up, max(i - 2, 0), min(up + 1, i - 1)
        rows[i, 4], rows[i, 5] = rows[i - 1, 1], rows[up, 1]
        classes[i] = rows[i, 4] + 1 != up


@kernel
def _fill_in_space(
    cells: np.ndarray, near: np.ndarray, ends: np.ndarray, rows: np.ndarray, classes: np.ndarray
) -> None:
    for leaf in range(len(cells)):
        start = ends[leaf - 1] if leaf else 0
        for i in range(max(start, 1), ends[leaf]):
            found = twins = min(i - start, NEIGHBOURS)
            for k in range(twins):
                rows[i, k] = i - 1 - k
            first = second = fourth = 0
            for other in near[leaf]:
                if 0 <= other < leaf and found < NEIGHBOURS:
                    square = 0
                    for axis in range(3):
                        square += min(abs(cells[other, axis] - cells[leaf, axis]), 1 << 14) ** 2
                    first = square if found == 0 else first
                    second = square if found <= 1 else second
                    fourth = square if found <= 3 else fourth
                    rows[i, found] = ends[other] - 1
                    found += 1
            for k in range(found, NEIGHBOURS):
                rows[i, k] = rows[i, k - found] if found else i - 1
            gap = (2 * second > 3 * first) + (second > 3 * first)
            reach = (fourth > 2 * second) + (fourth > 4 * second)
            classes[i] = 54 + twins if twins else (64 - leading_zeros(first) >> 1) % 6 * 9 + 3 * gap + reach

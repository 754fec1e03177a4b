"""Grouping rows that share a cell or a position."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Groups:
    """N rows in G groups, which are in the lexicographic order of their cells."""

    order: np.ndarray  # (N,) the rows, group after group, ascending within each
    starts: np.ndarray  # (G + 1,) where each group begins in `order`, and then N

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def first(self) -> np.ndarray:
        """(G,): the lowest row of each group."""
        return self.order[self.starts[:-1]]

    @cached_property
    def counts(self) -> np.ndarray:
        """(G,): how many rows each group has."""
        return np.diff(self.starts)

    @cached_property
    def of_row(self) -> np.ndarray:
        """(N,): each row's group."""
        groups = np.empty(len(self.order), np.int64)
        groups[self.order] = np.arange(len(self)).repeat(self.counts)
        return groups

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return each group's float64 mean of values (N,) or (N, C)."""
        if values.ndim > 1:
            return np.column_stack([self.means(column) for column in values.T])
        return np.bincount(self.of_row, values, len(self)) / self.counts


def group_rows(cells: np.ndarray) -> Groups:
    """Group equal rows of integers (N,) or (N, D), of any sign and span."""
    if not len(cells):
        return Groups(np.zeros(0, np.int64), np.zeros(1, np.int64))
    columns = list(cells.reshape(len(cells), -1).T)
    lows = [column.min() for column in columns]
    widths = [(int(column.max()) - int(low)).bit_length() for column, low in zip(columns, lows, strict=True)]
    row_width = len(cells).bit_length()
    if sum(widths) + row_width <= 64:  # sorting keys that end in their row is several times quicker than an argsort
        keys = _packed(columns, lows, widths)
        keys <<= row_width
        keys |= np.arange(len(cells), dtype=np.uint64)
        keys.sort()
        order = (keys & (1 << row_width) - 1).view(np.int64)
        keys >>= row_width
        changes = keys[1:] != keys[:-1]
    else:
        columns = [_packed(columns, lows, widths)] if sum(widths) <= 64 else columns
        order = np.lexsort(columns[::-1])
        changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return Groups(order, np.flatnonzero(np.concatenate([[True], changes, [True]])))


def group_by_cell(points: np.ndarray, side: float) -> Groups:
    """Group finite points (N, D) by the cubic cell that holds them, counting cells from their lowest corner."""
    cells = np.empty(points.shape[::-1], np.int64)
    for axis, column in enumerate(points.T if len(points) else ()):
        cells[axis] = (column - column.min()) * (1 / side)
    return group_rows(cells.T)


def first_copies(points: np.ndarray) -> np.ndarray:
    """Return for each of the finite points (N, D) the lowest row that has the same position."""
    firsts = np.arange(len(points))
    hashed = group_rows(_hashes(points) >> len(points).bit_length())
    if len(hashed) < len(points):
        suspects = np.delete(np.arange(len(points)), hashed.starts[:-1])  # places in `order` that follow a like hash
        rows = hashed.order[suspects]
        firsts[rows] = hashed.order[hashed.starts[suspects - np.arange(1, len(suspects) + 1)]]
        unlike = rows[(points[rows] != points[firsts[rows]]).any(axis=1)]  # few, whose hashes merely collide
        exact = group_rows(_bits(points[unlike]))
        firsts[unlike] = unlike[exact.first[exact.of_row]]
    return firsts


def _packed(columns: list[np.ndarray], lows: list[np.integer], widths: list[int]) -> np.ndarray:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column, low, width in zip(columns, lows, widths, strict=True):
        keys <<= width
        keys += np.subtract(column, low, dtype=np.uint64, casting="unsafe")
    return keys


def _bits(values: np.ndarray) -> np.ndarray:
    return np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns -0 into 0


def _hashes(points: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes ^= _bits(column)
        hashes ^= hashes >> 32
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes

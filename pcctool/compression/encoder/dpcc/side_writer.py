"""Choosing a tile's latent features and density corrections."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pcctool.compression.encoder.dpcc.ans import push_symbols
from pcctool.compression.stream.dpcc.network import Network
from pcctool.compression.stream.dpcc.sides import (
    ANS_TABLES,
    FREQUENCIES,
    LARGEST_LATENT,
    SCALE_SHIFTS,
    scale_rows,
)
from pcctool.compression.stream.wire import Writer

_CORRECTION_PRICE = 40  # the Poisson deviance, in mean voxel loads, that is worth a correction's three bytes
_BITS = -np.log2(FREQUENCIES / 2**22)


class SideWriter:
    """Chooses what to say about a tile while the network runs over it.

    `counts` are the points in its voxels. `describe` computes their statistics and blocks, which are too large to keep.
    """

    def __init__(
        self, network: Network, describe: Callable[[], tuple[np.ndarray, np.ndarray]], counts: np.ndarray, load: float
    ) -> None:
        self.points = max(int(counts.sum()), len(counts))
        self._network, self._describe, self._counts, self._load = network, describe, counts, load
        self._shifts: list[int] = []
        self._tables: list[np.ndarray] = []
        self._symbols: list[np.ndarray] = []
        self._corrections = np.zeros((0, 2), np.int64)

    def latents(self, level: str, context: np.ndarray, log_scales: np.ndarray) -> np.ndarray:
        """Return the quantised latent features of a level."""
        values = self._network.analyse(level, context, *self._describe())
        values = np.rint(values).clip(-LARGEST_LATENT, LARGEST_LATENT).astype(np.int8)
        symbols = (2 * np.abs(values) - (values < 0)).ravel()
        shift = int(np.argmin([_BITS[scale_rows(log_scales, shift), symbols].sum() for shift in SCALE_SHIFTS]))
        tables = scale_rows(log_scales, SCALE_SHIFTS[shift])
        self._shifts.append(shift)
        order = np.argsort(tables, kind="stable")
        self._tables.append(tables[order])
        self._symbols.append(symbols[order])
        return values.astype(np.float32)

    def corrections(self, density: np.ndarray) -> np.ndarray:
        """Return (row, change of log density in quarters) for voxels that the network gets far wrong."""
        expected, counts = 1 + self._load * np.exp(density.clip(-20, 20)), self._counts + 1.0
        ratio = np.log(counts / expected)
        rows = np.flatnonzero(counts * (ratio - 1) + expected > _CORRECTION_PRICE * self._load)
        changes = np.rint(4 * (np.log(counts[rows] / self._load) - density[rows])).clip(-127, 127)
        self._corrections = np.column_stack([rows, changes.astype(np.int64)])
        return self._corrections

    def getvalue(self) -> bytes:
        """Return the tile's bytes."""
        writer = Writer().raw(bytes([16 * self._shifts[0] + self._shifts[1]])).uint(len(self._corrections))
        for gap, change in zip(np.diff(self._corrections[:, 0], prepend=0), self._corrections[:, 1], strict=True):
            writer.uint(gap).sint(change)
        features = push_symbols(ANS_TABLES, np.concatenate(self._tables), np.concatenate(self._symbols))
        return writer.raw(features).getvalue()

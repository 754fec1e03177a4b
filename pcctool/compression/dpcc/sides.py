"""What a stream says about one tile besides its voxels: point count, density corrections and latent features."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import constriction
import numpy as np

from pcctool.compression.dpcc.exact import exp
from pcctool.compression.dpcc.network import LATENTS, Network
from pcctool.compression.wire import Reader, Writer, damaged

_LARGEST = 31
_VALUES = np.array(sorted(range(-_LARGEST, _LARGEST + 1), key=abs))  # a symbol is a row of this: 0, -1, 1, -2, ...
_LOG_SCALES = np.arange(-24, 12) / 4
_SHIFTS = range(-10, 6)  # rows of _LOG_SCALES by which a tile can correct the entropy model
_CORRECTION_PRICE = 40  # the Poisson deviance, in mean voxel loads, that is worth a correction's three bytes


def _frequencies() -> np.ndarray:
    """Return integers in proportion to each symbol's probability, for a Laplacian of each scale."""
    half = exp(-0.5 / (exp(_LOG_SCALES) + 0.04))[:, None]
    tail = np.cumprod(np.hstack([half * (1 - half * half) / 2, np.tile(half * half, _LARGEST - 1)]), axis=1)
    return np.floor(np.hstack([1 - half, tail.repeat(2, axis=1)]) * 2**22) + 1


_FREQUENCIES = _frequencies()
_BITS = -np.log2(_FREQUENCIES / 2**22)
_MODELS = [constriction.stream.model.Categorical(row, perfect=False) for row in _FREQUENCIES]


def _tables(log_scales: np.ndarray, shift: int) -> np.ndarray:
    """Return the row of _LOG_SCALES that codes each value."""
    eighths = np.ceil(8 * np.fmax(np.fmin(log_scales.ravel(), 3), -6)).astype(np.int8)  # every step is exact
    return ((eighths >> 1) + (24 + shift)).clip(0, len(_LOG_SCALES) - 1)


def _runs(tables: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each table that is used and the rows that use it, in the order of coding."""
    ends, rows = np.bincount(tables).cumsum().tolist(), np.argsort(tables, kind="stable")
    return [(table, rows[start:end]) for table, (start, end) in enumerate(pairwise([0, *ends])) if end > start]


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
        self._runs: list[tuple[np.ndarray, int]] = []
        self._corrections = np.zeros((0, 2), np.int64)

    def latents(self, level: str, context: np.ndarray, log_scales: np.ndarray) -> np.ndarray:
        """Return the quantised latent features of a level."""
        values = self._network.analyse(level, context, *self._describe())
        values = np.rint(values).clip(-_LARGEST, _LARGEST).astype(np.int8)
        symbols = (2 * np.abs(values) - (values < 0)).ravel()
        shift = int(np.argmin([_BITS[_tables(log_scales, shift), symbols].sum() for shift in _SHIFTS]))
        tables = _tables(log_scales, _SHIFTS[shift])
        self._shifts.append(shift)
        self._runs += [(symbols[rows], table) for table, rows in _runs(tables)]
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
        coder = constriction.stream.stack.AnsCoder()
        for symbols, table in reversed(self._runs):
            coder.encode_reverse(symbols.astype(np.int32), _MODELS[table])
        return writer.raw(coder.get_compressed().astype("<u4").tobytes().rstrip(b"\0")).getvalue()


class SideReader:
    """Gives the network the answers that SideWriter gave."""

    def __init__(self, data: bytes, points: int, voxels: int) -> None:
        reader, self.points = Reader(data), points
        self._shifts = dict(zip(LATENTS, divmod(reader.raw(1)[0], 16), strict=True))
        pairs = [(reader.uint(voxels), reader.sint()) for _ in range(reader.uint(voxels))]
        self._corrections = np.array(pairs, np.int64).reshape(-1, 2)
        self._corrections[:, 0] = self._corrections[:, 0].cumsum()
        words = reader.rest()
        if points < voxels or (self._corrections[:, 0] >= voxels).any() or words.endswith(b"\0"):
            raise damaged("a tile's counts or latent features do not fit its voxels")
        words += bytes(-len(words) % 4)
        self._coder = constriction.stream.stack.AnsCoder(np.frombuffer(words, "<u4").astype(np.uint32))

    def latents(self, level: str, context: np.ndarray, log_scales: np.ndarray) -> np.ndarray:
        """Return the quantised latent features of a level."""
        tables = _tables(log_scales, _SHIFTS[self._shifts[level]])
        values = np.empty(len(tables), np.float32)
        for table, rows in _runs(tables):
            values[rows] = _VALUES[self._coder.decode(_MODELS[table], len(rows))]
        if level == "voxel" and not self._coder.is_empty():
            raise damaged("a tile has more latent features than voxels")
        return values.reshape(log_scales.shape)

    def corrections(self, density: np.ndarray) -> np.ndarray:
        """Return (row, change of log density in quarters) for voxels that the network gets far wrong."""
        return self._corrections

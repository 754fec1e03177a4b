"""What a stream says about one tile besides its voxels: point count, density corrections and latent features."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pcctool.compression.stream.dpcc.ans import AnsReader, cumulative_tables
from pcctool.compression.stream.dpcc.network import LATENTS
from pcctool.compression.stream.dpcc.portable import exp
from pcctool.compression.stream.wire import Reader, damaged

LARGEST_LATENT = 31
_VALUES = np.array(
    sorted(range(-LARGEST_LATENT, LARGEST_LATENT + 1), key=abs)
)  # a symbol is a row of this: 0, -1, 1, -2, ...
_LOG_SCALES = np.arange(-24, 12) / 4
SCALE_SHIFTS = range(-10, 6)  # rows of _LOG_SCALES by which a tile can correct the entropy model


def _frequencies() -> np.ndarray:
    """Return integers in proportion to each symbol's probability, for a Laplacian of each scale."""
    half = exp(-0.5 / (exp(_LOG_SCALES) + 0.04))[:, None]
    tail = np.cumprod(np.hstack([half * (1 - half * half) / 2, np.tile(half * half, LARGEST_LATENT - 1)]), axis=1)
    return np.floor(np.hstack([1 - half, tail.repeat(2, axis=1)]) * 2**22) + 1


FREQUENCIES = _frequencies()
ANS_TABLES = cumulative_tables(FREQUENCIES)


def scale_rows(log_scales: np.ndarray, shift: int) -> np.ndarray:
    """Return the row of _LOG_SCALES that codes each value."""
    eighths = np.ceil(8 * np.fmax(np.fmin(log_scales.ravel(), 3), -6)).astype(np.int8)  # every step is exact
    return ((eighths >> 1) + (24 + shift)).clip(0, len(_LOG_SCALES) - 1)


class Sides(Protocol):
    """What the network asks about a tile as it runs. The encoder works the answers out; the decoder reads them."""

    points: int

    def latents(self, level: str, context: np.ndarray, log_scales: np.ndarray) -> np.ndarray: ...

    def corrections(self, density: np.ndarray) -> np.ndarray: ...


class SideReader:
    """The side information of a stored tile."""

    def __init__(self, data: bytes, points: int, voxels: int) -> None:
        reader, self.points = Reader(data), points
        self._shifts = dict(zip(LATENTS, divmod(reader.raw(1)[0], 16), strict=True))
        pairs = [(reader.uint(voxels), reader.sint()) for _ in range(reader.uint(voxels))]
        self._corrections = np.array(pairs, np.int64).reshape(-1, 2)
        self._corrections[:, 0] = self._corrections[:, 0].cumsum()
        words = reader.rest()
        if points < voxels or (self._corrections[:, 0] >= voxels).any() or words.endswith(b"\0"):
            raise damaged("a tile's counts or latent features do not fit its voxels")
        self._coder = AnsReader(words)

    def latents(self, level: str, context: np.ndarray, log_scales: np.ndarray) -> np.ndarray:
        """Return the quantised latent features of a level."""
        tables = scale_rows(log_scales, SCALE_SHIFTS[self._shifts[level]])
        values = np.empty(len(tables), np.float32)
        order = np.argsort(tables, kind="stable")
        values[order] = _VALUES[self._coder.pop(ANS_TABLES, tables[order])]
        if level == "voxel" and not self._coder.is_empty:
            raise damaged("a tile has more latent features than voxels")
        return values.reshape(log_scales.shape)

    def corrections(self, density: np.ndarray) -> np.ndarray:
        """Return (row, change of log density in quarters) for voxels that the network gets far wrong."""
        return self._corrections

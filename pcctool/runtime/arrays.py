"""Allocating the arrays that kernels work on."""

from __future__ import annotations

import math

import numpy as np


def aligned_empty(*shape: int) -> np.ndarray:
    """Return a float32 array that starts on a cache line, as loads that straddle two are slow."""
    space = np.empty(math.prod(shape) + 16, np.float32)
    return space[-space.ctypes.data % 64 // 4 :][: len(space) - 16].reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """Return such a copy."""
    copy = aligned_empty(*values.shape)
    copy[:] = values
    return copy


def keep_freed_memory() -> None:
    """Have glibc keep one tile's memory for the next, as it does once so large a block is freed; see mallopt(3)."""
    np.empty(30 << 20, np.uint8)

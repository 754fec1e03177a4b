"""Fit coordinates to the 32-bit integers of LAS, on which a coordinate is integer * scale + offset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.errors import PcctoolError

_LIMIT = 2**31 - 1
_SAMPLE = 256
_FINEST_DECIMALS = 12


@dataclass(frozen=True)
class Lattice:
    """A lattice and a cloud's place on it."""

    scale: np.ndarray  # (3,)
    offset: np.ndarray  # (3,)
    steps: list[np.ndarray]  # three (N,) int32
    exact: bool = True
    decimals: int | None = None  # if set, a reader gets the very same doubles by rounding to this many decimals

    def position(self, axis: int) -> np.ndarray:
        """Return one coordinate as a LAS reader computes it."""
        return self.steps[axis] * self.scale[axis] + self.offset[axis]


def fit(cloud: PointCloud, step: float | None) -> Lattice:
    """Return the lattice of the given step; failing that the coarsest exact one; failing that the finest that fits."""
    columns = [cloud.fields[axis] for axis in AXES]
    low, high = np.array([(column.min(), column.max()) for column in columns], np.float64).T
    if step is not None:
        if (lattice := _place(columns, np.full(3, step), _offset(low, high, step), exact=False)) is None:
            raise PcctoolError(f"at a scale of {step:g} the cloud is too wide for LAS's integers; raise --las-scale")
        return lattice
    samples = [column[:: 1 + len(column) // _SAMPLE] for column in columns]
    for scale, offset in _candidates(cloud, low, high):
        if _holds(_place(samples, scale, offset), samples) and _holds(
            lattice := _place(columns, scale, offset), columns
        ):
            assert lattice
            return _with_decimals(lattice, columns)
    for decimals in range(_FINEST_DECIMALS, -300, -1):
        step = float(f"1e{-decimals}")
        if (high / 2 - low / 2).max() > _LIMIT * step:
            continue
        if lattice := _place(columns, np.full(3, step), _offset(low, high, step), exact=False):
            return lattice
    raise PcctoolError("its coordinates are too large for LAS; write PLY or PCD")


def in_type(position: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest values of another type."""
    with np.errstate(all="ignore"):
        return (position if dtype.kind == "f" else np.rint(position)).astype(dtype, copy=False)


def _candidates(cloud: PointCloud, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if cloud.meta.las:
        yield np.array(cloud.meta.las.scale), np.array(cloud.meta.las.offset)
    for decimals in range(2, 10):  # not coarser than usual, so that programs which edit the file have room
        scale = np.full(3, float(f"1e-{decimals}"))
        yield scale, _offset(low, high, scale[0])
    yield np.ones(3), _offset(low, high, 1.0)


def _offset(low: np.ndarray, high: np.ndarray, step: float) -> np.ndarray:
    """Return zero where the integers reach far enough, and otherwise a round number near the middle."""
    with np.errstate(all="ignore"):
        middle = np.rint((low / 2 + high / 2) / (step * 1e6)) * (step * 1e6)
        return np.where(np.maximum(-low, high) < _LIMIT * step, 0, middle)


def _place(columns: list[np.ndarray], scale: np.ndarray, offset: np.ndarray, exact: bool = True) -> Lattice | None:
    steps = []
    for axis, column in enumerate(columns):
        with np.errstate(all="ignore"):
            rounded = np.rint((column.astype(np.float64, copy=False) - offset[axis]) / scale[axis])
        if not -_LIMIT - 1 <= rounded.min() <= rounded.max() <= _LIMIT:
            return None
        steps.append(rounded.astype(np.int32))
    return Lattice(scale, offset, steps, exact)


def _holds(lattice: Lattice | None, columns: list[np.ndarray]) -> bool:
    """Tell whether the points lie on the lattice. Doubles may be off by the rounding of some other LAS reader."""
    if lattice is None:
        return False
    for axis, column in enumerate(columns):
        position = in_type(lattice.position(axis), column.dtype)
        if not np.array_equal(position, column):
            if column.dtype != np.float64:
                return False
            noise = min(4 * np.spacing(np.abs(column).max()), 1e-4 * lattice.scale[axis])
            if np.abs(position - column).max() > noise:
                return False
    return True


def _with_decimals(lattice: Lattice, columns: list[np.ndarray]) -> Lattice:
    """Note whether the doubles are decimals read from text, which integer * scale + offset can miss by a bit."""
    decimals = int(np.ceil(-np.log10(np.abs(lattice.scale).min()) - 1e-9))
    doubles = [(lattice.position(axis), column) for axis, column in enumerate(columns) if column.dtype == np.float64]
    if all(np.array_equal(position, column) for position, column in doubles):
        return lattice
    rounded = all(np.array_equal(np.round(position, decimals), column) for position, column in doubles)
    return replace(lattice, decimals=decimals) if rounded else lattice

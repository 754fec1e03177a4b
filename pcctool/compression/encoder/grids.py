"""Grids on which no point is farther than a given distance from its cell's centre."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.columns.scale_detection import detect_scale
from pcctool.compression.stream.columns.scales import BITS, DECIMAL, LINEAR, Scale
from pcctool.compression.stream.modes.bounded import cell_centres
from pcctool.compression.stream.tiles import in_parallel

_BODY_CENTRED_STEP = 2 / 5**0.5  # at which no place is farther than 1 from a centre
_CHUNK = 1 << 14


class Grid(NamedTuple):
    """A cell is an index on the scale of each axis.

    A body-centred grid uses only the cells whose indices are all even or all odd. For the same greatest error, each
    stands for 1.86 times the volume of a cube.
    """

    axes: tuple[Scale, ...]
    body_centred: bool = False

    def place(self, xyz: Sequence[np.ndarray], bound: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the points' (N, 3) int64 cells, which points would decode within the bound, and their greatest error.

        This test of the very values that a decoder computes is what keeps the promise, whatever the grid.
        """
        cells, fits = np.empty((len(xyz[0]), 3), np.int64), np.empty(len(xyz[0]), bool)

        def place_chunk(start: int) -> float:
            rows = slice(start, start + _CHUNK)
            given = [np.ascontiguousarray(column[rows]) for column in xyz]
            with np.errstate(all="ignore"):
                positions = np.stack([axis.positions(column) for axis, column in zip(self.axes, given, strict=True)])
                positions[~(np.abs(positions) < 2.0**52)] = 0
                cells[rows] = chosen = nearest_cells(positions.T, self.body_centred)
                errors = distances(given, self.centres(chosen, [column.dtype for column in xyz]), bound)
            fits[rows] = errors <= 1 - 1e-12
            return float(errors.max(initial=0, where=fits[rows]))

        return cells, fits, bound * max(in_parallel(place_chunk, range(0, len(cells), _CHUNK)), default=0)

    @property
    def cell_volume(self) -> float:
        """The space that each cell in use stands for."""
        return math.prod(axis.spacing for axis in self.axes) * (4 if self.body_centred else 1)

    def centres(self, cells: np.ndarray, dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
        """Return the x, y and z of (N, 3) cells."""
        return cell_centres(self.axes, cells, dtypes)


def distances(first: Sequence[np.ndarray], second: Sequence[np.ndarray], unit: float) -> np.ndarray:
    """Return the distance between each pair of points, given as three columns, in units of `unit`."""
    squares = np.zeros(len(first[0]))
    for a, b in zip(first, second, strict=True):
        if a.dtype.kind in "iu":  # float64 cannot hold every int64
            apart = np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)
        else:
            apart = a.astype(np.float64) - b
        squares += (apart / unit) ** 2
    return np.sqrt(squares)


def nearest_cells(positions: np.ndarray, body_centred: bool) -> np.ndarray:
    """Return the int64 cells nearest to (N, 3) positions, which are given in cells."""
    if not body_centred:
        return np.rint(positions).astype(np.int64)
    even = 2 * np.rint(positions / 2)
    offsets = positions - even
    size = np.abs(offsets)
    odd_is_nearer = size[:, 0] + size[:, 1] + size[:, 2] > 1.5
    return (even + np.copysign(odd_is_nearer[:, None], offsets)).astype(np.int64)


def candidate_grids(xyz: Sequence[np.ndarray], bound: float, required: Mapping[int, Scale]) -> list[Grid]:
    """Return grids worth trying, of which the first is not body-centred; none if the bound is below the resolution.

    Centres lie on the `required` scales, such as a LAS file's, and on whole numbers where the type holds no others.
    """
    forced = {axis: Scale(BITS) for axis in range(3) if xyz[axis].dtype.kind != "f"} | dict(required)
    room = bound * (1 - 1e-9) - float(np.hypot.reduce([_rounding(column) for column in xyz]))
    if not room > bound / 2:
        return []
    room = min(room, 1e30)
    found = {axis: detect_scale(xyz[axis]) for axis in range(3) if axis not in forced and xyz[axis].itemsize > 2}
    found = {axis: scale for axis, scale in found.items() if scale.kind in (LINEAR, DECIMAL)}
    step = 2 * room / 3**0.5
    coarse = {axis: scale for axis, scale in found.items() if _thinned(scale, step / 2).spacing > 0.999 * step}
    grids = [_cubic(forced | coarse, room)]
    if all(axis in forced | coarse and grids[0].axes[axis] == (forced | coarse)[axis] for axis in range(3)):
        return grids  # the source's own lattice
    if len(found) == 3 and max(scale.spacing for scale in found.values()) > step / 4:
        grids.append(_cubic(found, room))
    step = _BODY_CENTRED_STEP * room
    if all(scale.spacing <= step for scale in forced.values()):
        axes = [_times(forced[a], step // forced[a].spacing) if a in forced else _every(step) for a in range(3)]
        grids.append(Grid(tuple(axes), body_centred=True))
    return list(dict.fromkeys(grids))


def _rounding(column: np.ndarray) -> float:
    """Return the most that rounding to the column's type adds to an error, a few far points aside."""
    if column.dtype.kind != "f":
        return 0.0
    sizes = np.abs(column[:: len(column) // 4096 + 1])
    sizes = np.sort(sizes[np.isfinite(sizes)])
    usual = min(sizes[-1], 4 * sizes[(len(sizes) - 1) * 99 // 100]) if len(sizes) else 0
    return float(np.spacing(column.dtype.type(usual))) * (2 if column.itemsize == 8 else 0.5)


def _cubic(lattices: Mapping[int, Scale], room: float) -> Grid:
    """Share the error among the axes; one that keeps its whole lattice needs no share."""
    exact = {axis for axis, scale in lattices.items() if scale.spacing > room / 3**0.5}
    share = room / max(3 - len(exact), 1) ** 0.5
    axes = [lattices.get(axis, _every(2 * share)) for axis in range(3)]
    return Grid(tuple(_thinned(s, share) if a in lattices.keys() - exact else s for a, s in enumerate(axes)))


def _every(step: float) -> Scale:
    return Scale(LINEAR, step=float(step))


def _thinned(scale: Scale, share: float) -> Scale:
    """Return the sparsest part of a lattice that is within `share` of all of it."""
    return _times(scale, 2 * (share // scale.spacing) + 1)


def _times(scale: Scale, factor: float) -> Scale:
    return scale._replace(stride=scale.stride * int(min(factor, 2**30 + 1)))

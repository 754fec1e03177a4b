"""The full model's view of a node: its neighbours, their shape, and the patterns of its level so far.

Lengths are in cells of the node's level, from its centre. A vector of 8 lanes holds one value for each child, and one
of 16 one for each neighbour. A neighbour is coded if it comes before the node, and its children are then known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.octree.level_memory import (
    BEAM_VALUES,
    CHILD_CENTRES,
    NO_SENSOR,
    SIDES,
    SPINNING,
    Memory,
    centred,
    recall_beams,
    recall_lines,
    sensor_kind,
)
from pcctool.compression.stream.octree.levels import CHILD_BITS, MIRRORED, NEAR, Nodes
from pcctool.compression.stream.octree.mlp import Inputs
from pcctool.runtime.lanes import (
    Vector,
    exceeds,
    f32,
    fill,
    i64,
    inlined,
    least,
    load,
    positive_lanes,
    store,
    total,
    trailing_zeros,
    vabs,
    vmax,
    vmin,
    vsqrt,
)

# Rows of the first layer that take a measured value, in groups of 8.
_TIGHT_FIT, _BROAD_FIT, _FROM_CODED, _FROM_UNCODED, _REPEAT, _MEAN_BYTE, _IN_LINE, _SCALARS = range(0, 64, 8)
_DISTANCES, _LINES, _BEAMS, MEASURED = 64, 72, 96, 128
# Single values among those. Each of the two fits has one for how well the best child fits, and one for its thinness.
_FIT_SCALARS, _CODED_CLOSENESS, _UNCODED_CLOSENESS, _CROWDING = _SCALARS, _SCALARS + 4, _SCALARS + 5, _SCALARS + 6
_MEAN_CHILDREN, _CODED_SHARE = _IN_LINE + 6, _IN_LINE + 7
# Rows that are present or absent.
_PRESENT = MEASURED  # 5 x 5 x 5 cells around the node
_HALF_BYTES = _PRESENT + 125  # of the 13 coded nodes that can touch it
_FACE_BYTES = _HALF_BYTES + 13 * 32  # of the 3 that share a face
_PARENT = _FACE_BYTES + 3 * 256  # the parent's byte, mirrored so that the node is child 0
_OCTANT = _PARENT + 256
_STAGE = _OCTANT + 8
ROWS = _STAGE + 8
MAX_INPUTS = MEASURED + NEAR + 2 * 13 + 3 + 3

REACH = 40  # a node with no neighbour as near as this is coded without the network

_COUNT = CHILD_BITS.sum(axis=1)
_CENTROID = (CHILD_BITS[:, None] * CHILD_CENTRES).sum(axis=2) / np.maximum(_COUNT, 1)[:, None]
_SHARES = CHILD_BITS / np.maximum(_COUNT, 1)[:, None]
_HALVES = np.pad(SIDES.reshape(256, 6) - 0.5, ((0, 0), (0, 2)), constant_values=0.5).astype(f32)


# Rows of the table of a node's neighbours: each one's centroid, whether it is coded and whether it is there; the
# centroids of the coded ones alone; and each one's closeness.
_X, _Y, _Z, _IS_CODED, _IS_THERE, _CODED_X, _CODED_Y, _CODED_Z, _CLOSENESS = range(9)


class Scratch(NamedTuple):
    """Working space for describing a node."""

    around: np.ndarray  # (9, NEAR) its neighbours
    measured: np.ndarray  # (MEASURED,)

    @classmethod
    def empty(cls) -> Scratch:
        return cls(np.zeros((9, NEAR), f32), np.zeros(MEASURED, f32))


@inlined
def _squared_distance(x: float, y: float, z: float) -> Vector:
    dx, dy, dz = load(CHILD_CENTRES, 0, 8) - x, load(CHILD_CENTRES, 8, 8) - y, load(CHILD_CENTRES, 16, 8) - z
    return dx * dx + dy * dy + dz * dz


@inlined
def _coded_centroid(around: np.ndarray, k: int) -> tuple[float, float, float]:
    return around[_CODED_X, k], around[_CODED_Y, k], around[_CODED_Z, k]


@inlined
def _fit(around: np.ndarray, weight: Vector, measured: np.ndarray, row: int, scalar: int) -> None:
    """Rate each child under a Gaussian fitted to the neighbours, which finds planes and lines alike."""
    weight = weight / total(weight)
    x, y, z = load(around, _X * NEAR, NEAR), load(around, _Y * NEAR, NEAR), load(around, _Z * NEAR, NEAR)
    mx, my, mz = total(weight * x), total(weight * y), total(weight * z)
    x, y, z = x - mx, y - my, z - mz
    xx, yy, zz = total(weight * x * x) + 0.02, total(weight * y * y) + 0.02, total(weight * z * z) + 0.02  # as float64
    xy, xz, yz = total(weight * x * y) * 1.0, total(weight * x * z) * 1.0, total(weight * y * z) * 1.0
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    inverse = 1 / max(xx * a + xy * b + xz * c, 1e-6)
    x, y, z = load(CHILD_CENTRES, 0, 8) - mx, load(CHILD_CENTRES, 8, 8) - my, load(CHILD_CENTRES, 16, 8) - mz
    misfit = (x * (x * a + y * (2 * b) + z * (2 * c)) + y * (y * d + z * (2 * e)) + z * z * f) * inverse
    best = least(misfit)
    store(measured, row, centred(vsqrt(vmin(misfit - best, 400) + 1)))
    measured[scalar] = 2 / (2 + abs(best))
    measured[scalar + 1] = np.sqrt(min(abs(a + d + f) * inverse, 150.0)) * 0.25  # how thin the fit is


@inlined
def _spacing(around: np.ndarray, coded: int, measured: np.ndarray) -> None:
    """Measure each child's distance to the nearest points, and to where the steps between coded ones would lead."""
    nearest = fill(REACH * REACH, 8)
    for k in range(min(coded, 4)):
        nearest = vmin(nearest, _squared_distance(*_coded_centroid(around, k)))
    store(measured, _FROM_CODED, centred(vsqrt(nearest)) * 2)
    measured[_CODED_CLOSENESS] = 1 / np.sqrt(least(nearest))
    nearest = fill(REACH * REACH, 8)
    for k in range(6):
        if around[_IS_THERE, k] > around[_IS_CODED, k]:
            nearest = vmin(nearest, _squared_distance(around[_X, k], around[_Y, k], around[_Z, k]))
    store(measured, _FROM_UNCODED, centred(vsqrt(nearest)) * 2)
    measured[_UNCODED_CLOSENESS] = 1 / np.sqrt(least(nearest))
    if around[_X, 6] ** 2 + around[_Y, 6] ** 2 + around[_Z, 6] ** 2 < 2.5:
        return
    votes = fill(0, 8)
    xs, ys, zs = load(around, _CODED_X * NEAR, 8), load(around, _CODED_Y * NEAR, 8), load(around, _CODED_Z * NEAR, 8)
    for a in range(min(coded, 4)):
        for b in range(a, min(coded, 6)):
            (ax, ay, az), (bx, by, bz) = _coded_centroid(around, a), _coded_centroid(around, b)
            x, y, z = ax + bx, ay + by, az + bz
            inside = positive_lanes(0.9 - vmax(vmax(vabs(x - xs), vabs(y - ys)), vabs(z - zs))) & (1 << coded) - 1
            while inside:
                cx, cy, cz = _coded_centroid(around, trailing_zeros(inside))
                inside &= inside - 1
                closeness = 0.3 / (_squared_distance(x - cx, y - cy, z - cz) + 0.3)
                votes += closeness * closeness
    store(measured, _REPEAT, votes * (3 / (total(votes) + 2)))


@inlined
def gather(nodes: Nodes, node: int, memory: Memory, scratch: Scratch, inputs: Inputs) -> int:
    """List the network's inputs and return how many there are, or 0 if the node is isolated."""
    level, measured, (rows, values) = nodes.level, scratch.measured, inputs
    store(measured, 0, fill(0, MEASURED))
    count, coded = _survey_neighbours(nodes, node, scratch, rows)
    if scratch.around[_IS_THERE, 0] == 0:
        return 0
    x, y, z = level.cells[node, 0], level.cells[node, 1], level.cells[node, 2]
    octant = (x & 1) << 2 | (y & 1) << 1 | z & 1
    rows[count] = _PARENT + MIRRORED[level.parent_bytes[node], octant]
    rows[count + 1], rows[count + 2] = _OCTANT + octant, _STAGE + nodes.stage
    count += 3
    store(values, 0, fill(2.5, 48))  # above 1, since rows that are seldom present should learn faster

    _measure_shape(scratch.around, measured)
    _spacing(scratch.around, coded, measured)
    recall_lines(x, y, z, memory, measured, _LINES)
    if sensor_kind(nodes) != NO_SENSOR:
        recall_beams(nodes, node, memory, measured, _BEAMS + BEAM_VALUES * (sensor_kind(nodes) - SPINNING))
    for base in range(0, MEASURED, 64):
        present = positive_lanes(vabs(load(measured, base, 64)) - 0.03)
        while present:
            row = base + trailing_zeros(present)
            present &= present - 1
            rows[count], values[count] = row, measured[row]
            count += 1
    return count


@inlined
def _survey_neighbours(nodes: Nodes, node: int, scratch: Scratch, rows: np.ndarray) -> tuple[int, int]:
    """Fill in the table of neighbours, list the rows that they make present, and average the coded ones' bytes.

    Return the number of rows, and of coded neighbours.
    """
    cells, (around, measured) = nodes.level.cells, scratch
    x, y, z = cells[node, 0], cells[node, 1], cells[node, 2]
    store(around, _X * NEAR, fill(REACH, 48))
    store(around, _IS_CODED * NEAR, fill(0, 32))
    count = coded = i64(0)  # a bare 0 would have Numba compile `_spacing` for that constant too
    mean_byte, in_line, weights, children = fill(0, 8), fill(0, 8), f32(1e-4), f32(0)
    for k in range(NEAR):
        other = nodes.level.near[node, k]
        dx, dy, dz = cells[other, 0] - x, cells[other, 1] - y, cells[other, 2] - z
        apart = max(abs(dx), abs(dy), abs(dz))
        if other < 0 or apart > REACH:
            break
        byte = i64(nodes.occupancy[other]) if other < node else 0
        px, py, pz = f32(dx) + _CENTROID[byte, 0], f32(dy) + _CENTROID[byte, 1], f32(dz) + _CENTROID[byte, 2]
        around[_X, k], around[_Y, k], around[_Z, k] = px, py, pz
        around[_IS_CODED, k], around[_IS_THERE, k] = byte > 0, 1
        rows[count] = _PRESENT + 25 * dx + 5 * dy + dz + 62 if apart <= 2 else 0
        count += apart <= 2
        if byte:
            around[_CODED_X, coded], around[_CODED_Y, coded], around[_CODED_Z, coded] = px, py, pz
            coded += 1
            weight = f32(1) / f32(dx * dx + dy * dy + dz * dz)
            weights += weight
            children += weight * _COUNT[byte]
            mean_byte += load(_SHARES, 8 * byte, 8) * weight
            same = (dx == 0) * 3 + (dy == 0) * 12 + (dz == 0) * 48
            in_line += load(_HALVES, 8 * byte, 8) * load(CHILD_BITS, 8 * same, 8) * weight
            if apart == 1:
                touching = 9 * dx + 3 * dy + dz + 13
                rows[count] = _HALF_BYTES + 32 * touching + (byte & 15)
                rows[count + 1] = _HALF_BYTES + 32 * touching + 16 + (byte >> 4)
                rows[count + 2] = _FACE_BYTES + 256 * (dy * dy + 2 * dz * dz) + byte
                count += 2 + (weight == 1)
    store(measured, _MEAN_BYTE, mean_byte * (f32(2) / weights))
    store(measured, _IN_LINE, in_line * (f32(4) / weights))
    measured[_MEAN_CHILDREN], measured[_CODED_SHARE] = (children / weights - f32(1)) * f32(0.5), f32(coded) * f32(0.125)
    return count, coded


@inlined
def _measure_shape(around: np.ndarray, measured: np.ndarray) -> None:
    """Fit the neighbours tightly and broadly, and note how close they are."""
    xs, ys, zs = load(around, _X * NEAR, NEAR), load(around, _Y * NEAR, NEAR), load(around, _Z * NEAR, NEAR)
    closeness = load(around, _IS_THERE * NEAR, NEAR) / (xs * xs + ys * ys + zs * zs + 1)
    trust = load(around, _IS_CODED * NEAR, NEAR) * 2 + 1
    for scale in range(2):
        weight = closeness * closeness * trust if scale == 0 else vsqrt(closeness) * trust
        _fit(around, weight, measured, _TIGHT_FIT + 8 * scale, _FIT_SCALARS + 2 * scale)
    store(around, _CLOSENESS * NEAR, vsqrt(closeness) * 2)
    for k, rank in enumerate((0, 1, 2, 3, 5, 7, 11, 15)):
        measured[_DISTANCES + k] = around[_CLOSENESS, rank]
    measured[_CROWDING] = total(exceeds(closeness, 0.2)) * f32(0.125)

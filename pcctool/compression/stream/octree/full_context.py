"""What the octree's network is told about a node: its neighbours, local shape, and the patterns of its level so far.

Lengths are in cells of the node's level, from its centre. A vector of 8 lanes holds one value for each child, and one
of 16 one for each neighbour. A neighbour is coded if it comes before the node, and its children are then known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.octree.levels import CHILD_BITS, MIRRORED, NEAR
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
_DISTANCES, _LINES, BEAMS, MEASURED = 64, 72, 96, 128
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
NO_SENSOR, SPINNING, CAMERA = range(3)

_CHILD = ((np.arange(8) >> np.array([[2], [1], [0]]) & 1) / 2 - 0.25).astype(f32)  # (3, 8) centres
_COUNT = CHILD_BITS.sum(axis=1)
_CENTROID = (CHILD_BITS[:, None] * _CHILD).sum(axis=2) / np.maximum(_COUNT, 1)[:, None]
_SHARES = CHILD_BITS / np.maximum(_COUNT, 1)[:, None]
_CUBE = CHILD_BITS.reshape(256, 2, 2, 2)
_SIDES = np.stack([_CUBE.max(axis=others) for others in ((2, 3), (1, 3), (1, 2))], axis=1)  # (256, axis, low or high)
# What a byte shows in a plane of equal x, y or z (low only, high only, both, any), then along a line in x, y or z.
_SHADOWS = np.concatenate(
    [np.dstack([_SIDES[..., ::-1] < _SIDES, _SIDES.min(axis=2), _SIDES.max(axis=2)])]
    + [_CUBE.max(axis=axis).reshape(256, 1, 4) for axis in (1, 2, 3)],
    axis=1,
    dtype=f32,
)
_HALVES = np.pad(_SIDES.reshape(256, 6) - 0.5, ((0, 0), (0, 2)), constant_values=0.5).astype(f32)
_LINE_BITS, _BEAM_BITS = 14, 16


class Memory(NamedTuple):
    """What a level has shown so far, and working space."""

    lines: np.ndarray  # (6 << _LINE_BITS, 4) mean shadows of the nodes in each plane and on each line, hashed
    line_keys: np.ndarray  # whose each entry is
    beams: np.ndarray  # (2 << _BEAM_BITS,) children seen at each angle from the sensor, by distance, hashed
    places: np.ndarray  # the node's 6 entries in `lines` and its children's 16 in `beams`
    around: np.ndarray  # (9, NEAR) the neighbours' x, y, z, whether coded, whether present; coded x, y, z; closeness
    measured: np.ndarray


def new_memory() -> Memory:
    """Return the memory that each level starts with."""
    return Memory(
        np.zeros((6 << _LINE_BITS, 4), f32),
        np.zeros(6 << _LINE_BITS, np.int32),
        np.zeros(2 << _BEAM_BITS, f32),
        np.zeros(24, np.int64),
        np.zeros((9, NEAR), f32),
        np.zeros(MEASURED, f32),
    )


@inlined
def _squared_distance(x: float, y: float, z: float) -> Vector:
    dx, dy, dz = load(_CHILD, 0, 8) - x, load(_CHILD, 8, 8) - y, load(_CHILD, 16, 8) - z
    return dx * dx + dy * dy + dz * dz


@inlined
def _centred(values: Vector) -> Vector:
    return values - total(values) * f32(0.125)


@inlined
def _fit(around: np.ndarray, weight: Vector, measured: np.ndarray, row: int, scalar: int) -> None:
    """Rate each child under a Gaussian fitted to the neighbours, which finds planes and lines alike."""
    weight = weight / total(weight)
    x, y, z = load(around, 0, NEAR), load(around, NEAR, NEAR), load(around, 2 * NEAR, NEAR)
    mx, my, mz = total(weight * x), total(weight * y), total(weight * z)
    x, y, z = x - mx, y - my, z - mz
    xx, yy, zz = total(weight * x * x) + 0.02, total(weight * y * y) + 0.02, total(weight * z * z) + 0.02  # as float64
    xy, xz, yz = total(weight * x * y) * 1.0, total(weight * x * z) * 1.0, total(weight * y * z) * 1.0
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    inverse = 1 / max(xx * a + xy * b + xz * c, 1e-6)
    x, y, z = load(_CHILD, 0, 8) - mx, load(_CHILD, 8, 8) - my, load(_CHILD, 16, 8) - mz
    misfit = (x * (x * a + y * (2 * b) + z * (2 * c)) + y * (y * d + z * (2 * e)) + z * z * f) * inverse
    best = least(misfit)
    store(measured, row, _centred(vsqrt(vmin(misfit - best, 400) + 1)))
    measured[scalar] = 2 / (2 + abs(best))
    measured[scalar + 1] = np.sqrt(min(abs(a + d + f) * inverse, 150.0)) * 0.25  # how thin the fit is


@inlined
def _spacing(around: np.ndarray, coded: int, measured: np.ndarray) -> None:
    """Measure each child's distance to the nearest points, and to where the steps between coded ones would lead."""
    nearest = fill(REACH * REACH, 8)
    for k in range(min(coded, 4)):
        nearest = vmin(nearest, _squared_distance(around[5, k], around[6, k], around[7, k]))
    store(measured, _FROM_CODED, _centred(vsqrt(nearest)) * 2)
    measured[_SCALARS + 4] = 1 / np.sqrt(least(nearest))
    nearest = fill(REACH * REACH, 8)
    for k in range(6):
        if around[4, k] > around[3, k]:
            nearest = vmin(nearest, _squared_distance(around[0, k], around[1, k], around[2, k]))
    store(measured, _FROM_UNCODED, _centred(vsqrt(nearest)) * 2)
    measured[_SCALARS + 5] = 1 / np.sqrt(least(nearest))
    if around[0, 6] ** 2 + around[1, 6] ** 2 + around[2, 6] ** 2 < 2.5:
        return
    votes = fill(0, 8)
    xs, ys, zs = load(around, 5 * NEAR, 8), load(around, 6 * NEAR, 8), load(around, 7 * NEAR, 8)
    for a in range(min(coded, 4)):
        for b in range(a, min(coded, 6)):
            x, y, z = around[5, a] + around[5, b], around[6, a] + around[6, b], around[7, a] + around[7, b]
            inside = positive_lanes(0.9 - vmax(vmax(vabs(x - xs), vabs(y - ys)), vabs(z - zs))) & (1 << coded) - 1
            while inside:
                c = trailing_zeros(inside)
                inside &= inside - 1
                closeness = 0.3 / (_squared_distance(x - around[5, c], y - around[6, c], z - around[7, c]) + 0.3)
                votes += closeness * closeness
    store(measured, _REPEAT, votes * (3 / (total(votes) + 2)))


@inlined
def _recall_lines(x: int, y: int, z: int, memory: Memory) -> None:
    """Look up the nodes that share one or two coordinates, which reveals grids and quantised depth."""
    x, y, z = (x & 0xFFFFF) * 0x9E3779B1, (y & 0xFFFFF) * 0x85EBCA77, (z & 0xFFFFF) * 0xC2B2AE3D
    for table, key in enumerate((x, y, z, y + z, x + z, x + y)):
        place = memory.places[table] = table << _LINE_BITS | key >> 32 - _LINE_BITS & (1 << _LINE_BITS) - 1
        kept = load(memory.lines, 4 * place, 4) * f32(memory.line_keys[place] == key & 0x7FFFFFFF)
        memory.line_keys[place] = key & 0x7FFFFFFF
        store(memory.lines, 4 * place, kept)
        store(memory.measured, _LINES + 4 * table, kept)


@inlined
def recall_beams(x: float, y: float, z: float, sensor: int, memory: Memory) -> None:
    """Look up how many points lie in each child's direction from the sensor, which reveals laser rings and pixels."""
    scale, shell = 3.0, 0
    while scale * scale < 9 * (x * x + y * y + z * z):
        scale *= 1.5
        shell += 1
    xs, ys, zs = load(_CHILD, 0, 8) + x, load(_CHILD, 8, 8) + y, load(_CHILD, 16, 8) + z
    if sensor == SPINNING:
        first, second = zs / vsqrt(xs * xs + ys * ys + zs * zs + 1e-3), ys / (vabs(xs) + vabs(ys) + 1e-3)
    else:
        first, second = xs / (vabs(xs) + vabs(zs) + 1e-3), ys / (vabs(ys) + vabs(zs) + 1e-3)
    row = BEAMS + 16 * (sensor - SPINNING)
    store(memory.measured, row, (first + 2) * scale)
    store(memory.measured, row + 8, (second + (5 if sensor == SPINNING and x < 0 else 2)) * scale)
    for k in range(16):
        place = (k >> 3) << _BEAM_BITS | i64(memory.measured[row + k]) + shell * 25033 & (1 << _BEAM_BITS) - 1
        memory.places[8 + k] = place
        memory.measured[row + k] = memory.beams[place]
    for half in (row, row + 8):
        seen = load(memory.measured, half, 8)
        store(memory.measured, half, _centred(vsqrt(seen * (16 / (total(seen) + 4)))))


@inlined
def gather(
    cells: np.ndarray,
    near: np.ndarray,
    parent_byte: int,
    occupancy: np.ndarray,
    node: int,
    stage: int,
    sensor: np.ndarray,
    memory: Memory,
    rows: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the network's inputs and return how many there are, or 0 if the node is isolated.

    `sensor` holds its x, y and z in this level's cells, and its kind.
    """
    around, measured = memory.around, memory.measured
    x, y, z = cells[node, 0], cells[node, 1], cells[node, 2]
    store(around, 0, fill(REACH, 48))
    store(around, 3 * NEAR, fill(0, 32))
    count = coded = i64(0)  # a bare 0 would have Numba compile `_spacing` for that constant too
    mean_byte, in_line, weights, children = fill(0, 8), fill(0, 8), f32(1e-4), f32(0)
    for k in range(NEAR):
        other = near[node, k]
        dx, dy, dz = cells[other, 0] - x, cells[other, 1] - y, cells[other, 2] - z
        apart = max(abs(dx), abs(dy), abs(dz))
        if other < 0 or apart > REACH:
            break
        byte = i64(occupancy[other]) if other < node else 0
        px, py, pz = f32(dx) + _CENTROID[byte, 0], f32(dy) + _CENTROID[byte, 1], f32(dz) + _CENTROID[byte, 2]
        around[0, k], around[1, k], around[2, k], around[3, k], around[4, k] = px, py, pz, byte > 0, 1
        rows[count] = _PRESENT + 25 * dx + 5 * dy + dz + 62 if apart <= 2 else 0
        count += apart <= 2
        if byte:
            around[5, coded], around[6, coded], around[7, coded] = px, py, pz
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
    if around[4, 0] == 0:
        return 0
    octant = (x & 1) << 2 | (y & 1) << 1 | z & 1
    rows[count], rows[count + 1], rows[count + 2] = (
        _PARENT + MIRRORED[parent_byte, octant],
        _OCTANT + octant,
        _STAGE + stage,
    )
    count += 3
    store(values, 0, fill(2.5, 48))  # above 1, since rows that are seldom present should learn faster

    store(measured, 0, fill(0, MEASURED))
    store(measured, _MEAN_BYTE, mean_byte * (f32(2) / weights))
    store(measured, _IN_LINE, in_line * (f32(4) / weights))
    measured[_IN_LINE + 6], measured[_IN_LINE + 7] = (children / weights - f32(1)) * f32(0.5), f32(coded) * f32(0.125)
    xs, ys, zs = load(around, 0, NEAR), load(around, NEAR, NEAR), load(around, 2 * NEAR, NEAR)
    squares = xs * xs + ys * ys + zs * zs
    closeness = load(around, 4 * NEAR, NEAR) / (squares + 1)
    trust = load(around, 3 * NEAR, NEAR) * 2 + 1
    for scale in range(2):
        weight16 = closeness * closeness * trust if scale == 0 else vsqrt(closeness) * trust
        _fit(around, weight16, measured, _TIGHT_FIT + 8 * scale, _SCALARS + 2 * scale)
    store(around, 8 * NEAR, vsqrt(closeness) * 2)
    for k, rank in enumerate((0, 1, 2, 3, 5, 7, 11, 15)):
        measured[_DISTANCES + k] = around[8, rank]
    measured[_SCALARS + 6] = total(exceeds(closeness, 0.2)) * f32(0.125)
    _spacing(around, coded, measured)
    _recall_lines(x, y, z, memory)
    if sensor[3] != NO_SENSOR:
        recall_beams(x - sensor[0], y - sensor[1], z - sensor[2], i64(sensor[3]), memory)
    for base in range(0, MEASURED, 64):
        present = positive_lanes(vabs(load(measured, base, 64)) - 0.03)
        while present:
            row = base + trailing_zeros(present)
            present &= present - 1
            rows[count], values[count] = row, measured[row]
            count += 1
    return count


@inlined
def remember_lines(byte: int, memory: Memory) -> None:
    """Add the byte of the node last gathered to the memory of its level."""
    for table in range(6):
        place = 4 * memory.places[table]
        mean = load(memory.lines, place, 4)
        mean += (load(_SHADOWS, 24 * byte + 4 * table, 4) - mean) * (0.125 if table < 3 else 0.5)
        store(memory.lines, place, vmax(mean, 1e-3))  # the floor keeps clear of subnormal numbers


@inlined
def remember_beams(byte: int, sensor: np.ndarray, memory: Memory) -> None:
    """Do the same for its children's directions from the sensor."""
    while byte and sensor[3] != NO_SENSOR:
        child = trailing_zeros(byte)
        byte &= byte - 1
        memory.beams[memory.places[8 + child]] += 1
        memory.beams[memory.places[16 + child]] += 1

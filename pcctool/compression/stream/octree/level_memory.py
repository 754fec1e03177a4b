"""What a level has shown so far: the planes and lines that its nodes lie on, and the sensor's beams."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.octree.levels import CHILD_BITS, Nodes
from pcctool.runtime.lanes import Vector, f32, i64, inlined, load, store, total, trailing_zeros, vabs, vmax, vsqrt

NO_SENSOR, SPINNING, CAMERA = range(3)
CHILD_CENTRES = ((np.arange(8) >> np.array([[2], [1], [0]]) & 1) / 2 - 0.25).astype(f32)  # (3, 8) centres
_CUBE = CHILD_BITS.reshape(256, 2, 2, 2)
SIDES = np.stack([_CUBE.max(axis=others) for others in ((2, 3), (1, 3), (1, 2))], axis=1)  # (256, axis, low or high)
# What a byte shows in a plane of equal x, y or z (low only, high only, both, any), then along a line in x, y or z.
_SHADOWS = np.concatenate(
    [np.dstack([SIDES[..., ::-1] < SIDES, SIDES.min(axis=2), SIDES.max(axis=2)])]
    + [_CUBE.max(axis=axis).reshape(256, 1, 4) for axis in (1, 2, 3)],
    axis=1,
    dtype=f32,
)
_LINE_BITS, _BEAM_BITS = 14, 16
BEAM_VALUES = 16  # that recalling the beams gives


class Memory(NamedTuple):
    """Hash tables of the nodes coded so far."""

    lines: np.ndarray  # (6 << _LINE_BITS, 4) mean shadows of the nodes in each plane and on each line
    line_keys: np.ndarray  # whose each entry is
    beams: np.ndarray  # (2 << _BEAM_BITS,) children seen at each angle from the sensor, by distance
    line_places: np.ndarray  # (6,) the entries of the node last recalled
    beam_places: np.ndarray  # (16,) and two for each of its children

    @classmethod
    def empty(cls) -> Memory:
        lines, keys = np.zeros((6 << _LINE_BITS, 4), f32), np.zeros(6 << _LINE_BITS, np.int32)
        return cls(lines, keys, np.zeros(2 << _BEAM_BITS, f32), np.zeros(6, np.int64), np.zeros(BEAM_VALUES, np.int64))

    def forget(self) -> None:
        """Start a level. This is quicker than fresh tables, whose pages the system would have to supply."""
        for table in self:
            table.fill(0)


@inlined
def sensor_kind(nodes: Nodes) -> int:
    return i64(nodes.sensor[3])


@inlined
def recall_lines(x: int, y: int, z: int, memory: Memory, values: np.ndarray, row: int) -> None:
    """Look up the nodes that share one or two coordinates, which reveals grids and quantised depth.

    What is found goes into `values`, from `row` on.
    """
    x, y, z = (x & 0xFFFFF) * 0x9E3779B1, (y & 0xFFFFF) * 0x85EBCA77, (z & 0xFFFFF) * 0xC2B2AE3D
    for table, key in enumerate((x, y, z, y + z, x + z, x + y)):
        place = memory.line_places[table] = table << _LINE_BITS | key >> 32 - _LINE_BITS & (1 << _LINE_BITS) - 1
        kept = load(memory.lines, 4 * place, 4) * f32(memory.line_keys[place] == key & 0x7FFFFFFF)
        memory.line_keys[place] = key & 0x7FFFFFFF
        store(memory.lines, 4 * place, kept)
        store(values, row + 4 * table, kept)


@inlined
def recall_beams(nodes: Nodes, node: int, memory: Memory, values: np.ndarray, row: int) -> None:
    """Look up how many points lie in each child's direction from the sensor, which reveals laser rings and pixels."""
    cells, origin, sensor = nodes.level.cells, nodes.sensor, sensor_kind(nodes)
    x, y, z = cells[node, 0] - origin[0], cells[node, 1] - origin[1], cells[node, 2] - origin[2]
    scale, shell = 3.0, 0
    while scale * scale < 9 * (x * x + y * y + z * z):
        scale *= 1.5
        shell += 1
    xs, ys, zs = load(CHILD_CENTRES, 0, 8) + x, load(CHILD_CENTRES, 8, 8) + y, load(CHILD_CENTRES, 16, 8) + z
    if sensor == SPINNING:
        first, second = zs / vsqrt(xs * xs + ys * ys + zs * zs + 1e-3), ys / (vabs(xs) + vabs(ys) + 1e-3)
    else:
        first, second = xs / (vabs(xs) + vabs(zs) + 1e-3), ys / (vabs(ys) + vabs(zs) + 1e-3)
    store(values, row, (first + 2) * scale)
    store(values, row + 8, (second + (5 if sensor == SPINNING and x < 0 else 2)) * scale)
    for k in range(16):
        place = (k >> 3) << _BEAM_BITS | i64(values[row + k]) + shell * 25033 & (1 << _BEAM_BITS) - 1
        memory.beam_places[k] = place
        values[row + k] = memory.beams[place]
    for half in (row, row + 8):
        seen = load(values, half, 8)
        store(values, half, centred(vsqrt(seen * (16 / (total(seen) + 4)))))


@inlined
def remember_lines(byte: int, memory: Memory) -> None:
    """Add the byte of the node last recalled to the memory of its level."""
    for table in range(6):
        place = 4 * memory.line_places[table]
        mean = load(memory.lines, place, 4)
        mean += (load(_SHADOWS, 24 * byte + 4 * table, 4) - mean) * (0.125 if table < 3 else 0.5)
        store(memory.lines, place, vmax(mean, 1e-3))  # the floor keeps clear of subnormal numbers


@inlined
def remember_beams(byte: int, memory: Memory) -> None:
    """Do the same for its children's directions from the sensor."""
    while byte:
        child = trailing_zeros(byte)
        byte &= byte - 1
        memory.beams[memory.beam_places[child]] += 1
        memory.beams[memory.beam_places[8 + child]] += 1


@inlined
def centred(values: Vector) -> Vector:
    return values - total(values) * f32(0.125)

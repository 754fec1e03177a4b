"""The quick model's view of a node: the 5 x 5 x 5 cells around it, the children of those that touch it, and the beams.

Nothing is searched for: a node's surroundings follow from its parent's by table. In a level of this kind, `near` is
(N, 27), the nodes that touch each or -1, and `around_parent` is (N, 4) int64 holding the bytes of the parent's 27.
"""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.octree import levels
from pcctool.compression.stream.octree.level_memory import (
    BEAM_VALUES,
    NO_SENSOR,
    SPINNING,
    Memory,
    recall_beams,
    sensor_kind,
)
from pcctool.compression.stream.octree.levels import Level, Nodes
from pcctool.compression.stream.octree.mlp import Inputs
from pcctool.runtime.lanes import fill, i64, inlined, kernel, store, trailing_zeros

# Rows of the first layer, after those of the beams.
_PRESENT = 32
_HALF_BYTES = _PRESENT + 125  # of the 13 coded nodes that can touch it
_FACE_BYTES = _HALF_BYTES + 13 * 32  # of the 3 that share a face
_STAGE = _FACE_BYTES + 3 * 256  # and the node's octant
ROWS = _STAGE + 64
MAX_INPUTS = 124 + 2 * 13 + 3 + 1 + 16

_STEPS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
_OCTANTS = np.indices((2, 2, 2)).reshape(3, -1).T
# From a child in each octant, a step leads to a child of one of the parent's 27: 8 times that one, plus its octant.
_REACHED = _OCTANTS[:, None] + _STEPS
_COUSINS = (((_REACHED >> 1) + 1) @ (72, 24, 8) + (_REACHED & 1) @ (4, 2, 1)).astype(np.uint8)
# Where each of those 216 children lies from each octant, and as bits, which are in its window.
_OFFSETS = (2 * _STEPS[:, None] + _OCTANTS).reshape(216, 3) - _OCTANTS[:, None]
_ROW_OF = (_PRESENT + (_OFFSETS + 2) @ (25, 5, 1)).astype(np.int16)
_SEEN = np.isin(np.abs(_OFFSETS).max(axis=2), (1, 2))
_WINDOWS = (np.pad(_SEEN, ((0, 0), (0, 40))).reshape(8, 4, 64) << np.arange(64)).sum(axis=2)


def root() -> Level:
    """Return the level that holds one node."""
    near = np.full((1, 27), -1, np.int32)
    near[0, 13] = 0
    return Level(np.zeros((1, 3), np.int64), near, np.zeros(1, np.uint8), np.zeros((1, 4), np.int64))


def descend(level: Level, occupancy: np.ndarray, *, with_near: bool = True) -> tuple[Level, np.ndarray, np.ndarray]:
    """As `levels.descend`, for levels of this kind."""
    below, starts, children = levels.descend(level, occupancy, with_near=False)
    if not with_near:
        return below, starts, children
    by_octant = np.full((len(occupancy) + 1, 8), -1, np.int32)  # the last row answers for absent nodes
    near, above = np.empty((len(children), 27), np.int32), np.empty((len(children), 4), np.int64)
    _find_touching(
        level.near, np.append(occupancy, np.uint8(0)), children, by_octant, np.zeros(4, np.int64), near, above
    )
    return Level(below.cells, near, below.parent_bytes, above), starts, children


@kernel
def _find_touching(
    near: np.ndarray,
    occupancy: np.ndarray,
    children: np.ndarray,
    by_octant: np.ndarray,
    words: np.ndarray,
    near_below: np.ndarray,
    above: np.ndarray,
) -> None:
    place = 0
    for parent in range(len(near)):
        byte = i64(occupancy[parent])
        while byte:
            by_octant[parent, unsigned(trailing_zeros(byte))] = children[place]
            byte, place = byte & byte - 1, place + 1
    for parent in range(len(near)):
        for word in range(4):
            packed = 0
            for slot in range(8 * word, min(8 * word + 8, 27)):
                packed |= i64(occupancy[near[parent, slot]]) << 8 * (slot & 7)
            words[word] = packed
        byte = i64(occupancy[parent])
        while byte:
            octant = unsigned(trailing_zeros(byte))
            byte &= byte - 1
            child = unsigned(by_octant[parent, octant])
            for step in range(27):
                cousin = _COUSINS[octant, step]
                near_below[child, step] = by_octant[near[parent, unsigned(cousin >> 3)], unsigned(cousin & 7)]
            for word in range(4):
                above[child, word] = words[word]


@inlined
def gather(nodes: Nodes, node: int, memory: Memory, inputs: Inputs) -> int:
    """List the network's inputs and return how many there are, or 0 if the node is isolated."""
    (cells, near, _, above), occupancy, (rows, values) = nodes.level, nodes.occupancy, inputs
    x, y, z = cells[node, 0], cells[node, 1], cells[node, 2]
    octant, count = unsigned((x & 1) << 2 | (y & 1) << 1 | z & 1), i64(0)
    for word in range(4):
        present = above[node, word] & _WINDOWS[octant, word]
        while present:
            rows[unsigned(count)] = _ROW_OF[octant, unsigned(64 * word + trailing_zeros(present))]
            present, count = present & present - 1, count + 1
    if count == 0:
        return 0
    coded = 0
    for step in range(13):
        coded |= i64(near[node, step] >= 0) << step
    while coded:
        step = trailing_zeros(coded)
        byte = i64(occupancy[unsigned(near[node, unsigned(step)])])
        rows[count], rows[count + 1] = _HALF_BYTES + 32 * step + (byte & 15), _HALF_BYTES + 32 * step + 16 + (byte >> 4)
        rows[count + 2] = _FACE_BYTES + 256 * ((step > 4) + (step > 10)) + byte  # steps 4, 10 and 12 share a face
        coded, count = coded & coded - 1, count + 2 + ((step == 4) | (step == 10) | (step == 12))
    rows[count] = _STAGE + 8 * nodes.stage + i64(octant)
    count += 1
    for first in range(0, count, 32):
        store(values, first, fill(2.5, 32))
    if sensor_kind(nodes) != NO_SENSOR:
        recall_beams(nodes, node, memory, values, count)
        for k in range(BEAM_VALUES):
            rows[count + k] = BEAM_VALUES * (sensor_kind(nodes) - SPINNING) + k
        count += BEAM_VALUES
    return count

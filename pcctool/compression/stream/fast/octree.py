"""An octree whose bytes have a stored histogram for each height and each pattern of a node's siblings.

Cells are held as Morton keys, whose lowest three bits are the octant 4x + 2y + z, and decode in the keys' order. A
node's byte is mirrored as if the node were child 0 of its parent, so that all eight places share their histograms.
"""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.fast.rans import Source, has_ended, pop, start_decoding
from pcctool.compression.stream.octree.levels import MIRRORED
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Reader, damaged
from pcctool.runtime.arrays import keep_freed_memory
from pcctool.runtime.lanes import i64, inlined, kernel, set_bits

KEY_DEPTH = 21  # levels that a key holds; a tile lies within one cube of this depth
MAX_FAST_TILE = 1 << 18
TOP_STAGE = 3  # greater heights share the histograms of this one
CONTEXTS = 8 * (TOP_STAGE + 1)
# By a parent's byte and a child's octant, as three bits, which of the siblings that share a face with it are there.
SIBLINGS = (MIRRORED >> 1 & 3 | MIRRORED >> 2 & 4).astype(np.uint8)
# By a node's byte, its children's octants and then their SIBLINGS, in order and padded to eight.
_CHILDREN = np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 == 0, axis=1, kind="stable")
_CHILD_OCTANTS, _CHILD_SIBLINGS = _CHILDREN.astype(np.uint64), np.take_along_axis(SIBLINGS, _CHILDREN, axis=1)
# Shifts and masks that spread 21 bits over every third of 63.
SPREADING = np.array(
    [
        (32, 0x1F00000000FFFF),
        (16, 0x1F0000FF0000FF),
        (8, 0x100F00F00F00F00F),
        (4, 0x10C30C30C30C30C3),
        (2, 0x1249249249249249),
    ],
    np.uint64,
)


def decode_fast_cells(data: bytes, limit: int) -> np.ndarray:
    """Return the (N, 3) int64 cells. Data that claims more than `limit` of them is refused."""
    reader, parts, total = Reader(data), [], 0
    body_centred = bool(reader.uint(1))
    while reader.remaining:
        count = reader.uint(min(MAX_FAST_TILE, limit - total))
        parts.append((slice(total, total := total + count), Reader(reader.blob())))
    cells = np.empty((3, total), np.int64)
    keep_freed_memory()
    in_parallel(lambda part: _decode_tile(part[1], body_centred, cells, part[0]), parts)
    return cells.T


def _decode_tile(reader: Reader, body_centred: bool, cells: np.ndarray, rows: slice) -> None:
    corner, depth = [reader.uint(1 << 40) << KEY_DEPTH for _ in range(3)], reader.uint(KEY_DEPTH)
    source, count = Source.read(reader, CONTEXTS), rows.stop - rows.start
    reader.finish()
    keys, siblings = np.zeros((2, count + 8), np.uint64), np.zeros((2, count + 8), np.uint8)
    if not count or _grow(source, depth, body_centred, keys, siblings) != count:
        raise damaged("a tile does not hold the cells that it declares")
    for axis in range(3):
        _gather_bits(keys[depth & 1], 2 - axis, corner[axis], cells[axis, rows])


@inlined
def mirror_mask(height: int, body_centred: bool) -> unsigned:
    """Return the bits of a node's octant by which its byte is mirrored: none where only children 0 and 7 exist."""
    return unsigned(0 if body_centred and height == 0 else 7)


@kernel
def _grow(source: Source, depth: int, body_centred: bool, keys: np.ndarray, siblings: np.ndarray) -> int:
    """Decode level after level, into the two rows by turns. Return the number of cells, or -1 for damaged data."""
    state, position = start_decoding(source)
    nodes, room = unsigned(1), unsigned(keys.shape[1] - 8)
    for level in range(depth):
        here, below, height = unsigned(level & 1), unsigned(~level & 1), depth - 1 - level
        stage, mask, children = unsigned(8 * min(height, TOP_STAGE)), mirror_mask(height, body_centred), unsigned(0)
        for node in range(nodes):
            key = keys[here, node]
            symbol, state, position = pop(source, stage + siblings[here, node], state, position)
            byte = MIRRORED[symbol, key & mask]
            for child in range(unsigned(8)):  # all eight, since the number could not be predicted
                keys[below, children + child] = key << unsigned(3) | _CHILD_OCTANTS[byte, child]
            for child in range(unsigned(8)):
                siblings[below, children + child] = _CHILD_SIBLINGS[byte, child]
            children += unsigned(set_bits(i64(byte)))
            if children > room:
                return -1
        nodes = children
    return i64(nodes) if has_ended(source, state, position) else -1


@kernel
def _gather_bits(keys: np.ndarray, first_bit: int, corner: int, coordinates: np.ndarray) -> None:
    for i in range(len(coordinates)):
        bits = keys[i] >> unsigned(first_bit)
        for step in range(len(SPREADING) - 1, -1, -1):
            bits &= SPREADING[step, 1]
            bits |= bits >> SPREADING[step, 0]
        coordinates[i] = corner + i64(bits & unsigned((1 << KEY_DEPTH) - 1))

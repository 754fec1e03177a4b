"""Writing cells as an octree with stored histograms."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.encoder.fast.rans import write_symbols
from pcctool.compression.stream.fast.octree import (
    CONTEXTS,
    KEY_DEPTH,
    MAX_FAST_TILE,
    SIBLINGS,
    SPREADING,
    TOP_STAGE,
    mirror_mask,
)
from pcctool.compression.stream.octree.levels import MIRRORED
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer
from pcctool.ops.cells import Groups, group_rows
from pcctool.runtime.lanes import i64, kernel

_HALVE_ABOVE = 50_000  # cells that repay a second core, and a second set of histograms


def encode_fast_cells(cells: np.ndarray, body_centred: bool) -> tuple[bytes, Groups]:
    """Code (N, 3) int64 cells from 0 to 2^61. Also return the rows of each distinct cell, in the order of decoding."""
    keys = np.empty(len(cells), np.int64)
    _interleave(cells, keys.view(np.uint64))
    several_cubes = cells.max(initial=0) >> KEY_DEPTH > 0
    groups = group_rows(np.column_stack([cells >> KEY_DEPTH, keys]) if several_cubes else keys)
    starts = [0] if len(cells) else []
    if several_cubes:
        starts += (np.flatnonzero(np.diff(cells[groups.first] >> KEY_DEPTH, axis=0).any(axis=1)) + 1).tolist()

    def encode(tile: slice) -> bytes:
        writer, firsts = Writer(), groups.order.take(groups.starts[tile])
        for coordinate in cells[firsts[0]]:
            writer.uint(coordinate >> KEY_DEPTH)
        _write_tree(writer, keys.take(firsts).view(np.uint64), body_centred)
        return Writer().uint(tile.stop - tile.start).blob(writer.getvalue()).getvalue()

    tiles = [tile for start, stop in pairwise([*starts, len(groups)]) for tile in _tiles(start, stop)]
    return bytes([body_centred]) + b"".join(in_parallel(encode, tiles)), groups


def _tiles(start: int, stop: int) -> list[slice]:
    count = stop - start
    parts = 2 * -(-count // (2 * MAX_FAST_TILE)) if count > _HALVE_ABOVE else 1
    return [slice(*ends) for ends in pairwise(start + count * part // parts for part in range(parts + 1))]


def _write_tree(writer: Writer, keys: np.ndarray, body_centred: bool) -> None:
    """Append the tree of distinct sorted keys, which are overwritten."""
    depth = max(-(-int(keys[-1]).bit_length() // 3), 1)
    nodes = np.empty((2, depth * len(keys)), np.uint8)  # mostly never touched
    first = _describe_nodes(keys, depth, body_centred, nodes[0], nodes[1], np.empty(len(keys), np.uint8))
    write_symbols(writer.uint(depth), nodes[0, first:], nodes[1, first:], CONTEXTS)


@kernel
def _interleave(cells: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        key = unsigned(0)
        for axis in range(3):
            bits = unsigned(cells[i, axis] & (1 << KEY_DEPTH) - 1)
            for step in range(len(SPREADING)):
                bits = (bits | bits << SPREADING[step, 0]) & SPREADING[step, 1]
            key = key << unsigned(1) | bits
        keys[i] = key


@kernel
def _describe_nodes(
    keys: np.ndarray, depth: int, body_centred: bool, symbols: np.ndarray, contexts: np.ndarray, scratch: np.ndarray
) -> int:
    """Fill in the nodes' symbols and contexts from the end, leaves first, and return where the root's are."""
    nodes, first, one = unsigned(len(keys)), unsigned(len(symbols)), unsigned(1)
    for height in range(depth):
        parent, byte, last = unsigned(0), unsigned(0), keys[0] >> unsigned(3)
        for node in range(nodes):  # the keys become their parents', without a branch
            key = keys[node]
            is_new = unsigned(key >> unsigned(3) != last)
            parent, last = parent + is_new, key >> unsigned(3)
            byte = byte * (one - is_new) | one << (key & unsigned(7))
            keys[parent], scratch[parent] = last, byte
            if height:
                contexts[first + node] = key & unsigned(7) | is_new << unsigned(3)
        if height:  # now that their parents' bytes are whole, the nodes below get their contexts
            parent, stage = unsigned(0), 8 * min(height - 1, TOP_STAGE)
            for node in range(first, first + nodes):
                parent += unsigned(contexts[node] >> 3)
                contexts[node] = stage + SIBLINGS[scratch[parent], contexts[node] & 7]
        nodes, mask = parent + one, mirror_mask(height, body_centred)
        first -= nodes
        for node in range(nodes):
            symbols[first + node] = MIRRORED[scratch[node], keys[node] & mask]
    contexts[first] = 8 * min(depth - 1, TOP_STAGE)
    return i64(first)

"""Coding the bytes of one octree level: whether a node has one child, then which one, or else each of its 8 bits."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.octree import full_context, mlp, quick_context
from pcctool.compression.stream.octree.levels import Level
from pcctool.compression.stream.rangecoder import ONE, Coder, code_bit, code_bits
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import f32, i64, inlined, kernel, set_bits, trailing_zeros

# A stage tells the network the kind of lattice and the height above its points, up to 3.
CUBIC, BODY_CENTRED = 0, 4  # at height 0 of a body-centred lattice, only children 0 and 7 exist
# Outputs 1 to 255 decide a bit of a byte, given a leading 1 and the bits before it.
_SINGLE, _ONLY_CHILD, _SINGLE_OF_PAIR, _WHICH_OF_PAIR = 0, 256, 264, 265
_FIRST_RATE, _SECOND_RATE, _OUTPUT_RATE = f32(0.003), f32(0.0004), f32(0.0004)  # how fast each layer learns
MAX_INPUTS = max(full_context.MAX_INPUTS, quick_context.MAX_INPUTS)


@inlined
def gather(
    cells: np.ndarray,
    near: np.ndarray,
    parent_bytes: np.ndarray,
    occupancy: np.ndarray,
    node: int,
    stage: int,
    sensor: np.ndarray,
    memory: full_context.Memory,
    rows: np.ndarray,
    values: np.ndarray,
) -> int:
    """List a node's inputs. The shape of `parent_bytes` tells the model, and Numba compiles only that branch."""
    if parent_bytes.ndim == 1:
        return full_context.gather(
            cells, near, parent_bytes[node], occupancy, node, stage, sensor, memory, rows, values
        )
    return quick_context.gather(cells, near, parent_bytes, occupancy, node, stage, sensor, memory, rows, values)


@inlined
def remember(parent_bytes: np.ndarray, byte: int, sensor: np.ndarray, memory: full_context.Memory) -> None:
    """Add the byte of the node last gathered to the memory of its level."""
    if parent_bytes.ndim == 1:
        full_context.remember_lines(byte, memory)
    full_context.remember_beams(byte, sensor, memory)


@inlined
def decide(
    weights: np.ndarray,
    learned: np.ndarray,
    work: np.ndarray,
    rate: float,
    state: np.ndarray,
    words: np.ndarray,
    stage: int,
    byte: int,
) -> int:
    """Code a byte after `mlp.forward`, teach the output layer, and return the byte."""
    paired = stage == BODY_CENTRED
    output, bit = _SINGLE_OF_PAIR if paired else _SINGLE, i64(set_bits(byte) == 1)
    single, prefix, left, answer = 0, 0, 0, 0
    while True:
        chance = mlp.predict(weights, work, output)
        bit = code_bit(state, words, chance, bit)
        error = f32(bit * ONE - chance) * f32(1 / ONE)
        mlp.learn_output(weights, learned, work, output, error, rate)
        if prefix:
            prefix, left = 2 * prefix + bit, left - 1
        else:
            single, prefix = bit, 1
            left = bit if paired else 3 if single else 8
            answer = trailing_zeros(byte) if single else byte
        if left == 0:
            break
        output = _WHICH_OF_PAIR if paired else _ONLY_CHILD * single + prefix
        bit = answer >> left - 1 & 1
    if paired:
        return 1 << 7 * (prefix & 1) if single else 129
    return 1 << (prefix & 7) if single else max(prefix & 255, 1)


def code_level(
    coder: Coder, weights: np.ndarray, level: Level, occupancy: np.ndarray, stage: int, sensor: np.ndarray
) -> None:
    """Encode the level's `occupancy`, or decode into it. The weights learn as it goes."""
    coder.reserve(9 * len(occupancy))
    inputs = np.zeros(MAX_INPUTS, np.int32), np.zeros(MAX_INPUTS, np.float32)
    work = aligned(np.zeros(mlp.WORK))
    memory = full_context.new_memory()
    _code_level(coder.state, coder.words, weights, *level, occupancy, stage, sensor, memory, *inputs, work)


@kernel
def _code_level(
    state: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    near: np.ndarray,
    parent_bytes: np.ndarray,
    occupancy: np.ndarray,
    stage: int,
    sensor: np.ndarray,
    memory: full_context.Memory,
    rows: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
) -> None:
    alone = i64(ONE // 2)  # the chance that an isolated node has one child
    for node in range(len(cells)):
        byte = i64(occupancy[node])
        count = gather(cells, near, parent_bytes, occupancy, node, stage, sensor, memory, rows, values)
        if count:
            mlp.forward(weights, rows, values, count, work)
            byte = decide(weights, weights, work, _OUTPUT_RATE, state, words, stage, byte)
            remember(parent_bytes, byte, sensor, memory)
            haste = f32(1) + f32(4500) / f32(node + 3000)  # each level is new ground
            mlp.learn_hidden(weights, weights, rows, values, count, work, _FIRST_RATE * haste, _SECOND_RATE * haste)
        else:
            single = code_bit(state, words, alone, i64(set_bits(byte) == 1))
            alone += (ONE - 32 if single else 32) - alone >> 4
            paired = stage == BODY_CENTRED
            size = single if paired else 3 if single else 8
            answer = code_bits(state, words, size, trailing_zeros(byte) if single else byte)
            byte = 1 << answer * (7 if paired else 1) if single else 129 if paired else max(answer, 1)
        occupancy[node] = byte

"""Coding the bytes of one octree level: whether a node has one child, then which one, or else each of its 8 bits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.octree import full_context, mlp, quick_context
from pcctool.compression.stream.octree.level_memory import (
    NO_SENSOR,
    Memory,
    remember_beams,
    remember_lines,
    sensor_kind,
)
from pcctool.compression.stream.octree.levels import Nodes
from pcctool.compression.stream.octree.mlp import Inputs
from pcctool.compression.stream.rangecoder import ONE, Coder, code_bit, code_bits
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import f32, i64, inlined, kernel, set_bits, trailing_zeros

# A stage tells the network the kind of lattice and the height above its points, up to 3.
CUBIC, BODY_CENTRED = 0, 4  # at height 0 of a body-centred lattice, only children 0 and 7 exist
# Outputs 1 to 255 decide a bit of a byte, given a leading 1 and the bits before it.
_SINGLE, _ONLY_CHILD, _SINGLE_OF_PAIR, _WHICH_OF_PAIR = 0, 256, 264, 265
_FIRST_RATE, _SECOND_RATE, _OUTPUT_RATE = f32(0.003), f32(0.0004), f32(0.0004)  # how fast each layer learns
MAX_INPUTS = max(full_context.MAX_INPUTS, quick_context.MAX_INPUTS)


FULL_CONTEXT, QUICK_CONTEXT = 1, 2  # the numbers of the models that use each
_BOTH_OF_PAIR = 0b10000001


class Describer(NamedTuple):
    """What turns nodes into inputs of the network."""

    model: int
    memory: Memory
    scratch: full_context.Scratch

    @classmethod
    def of(cls, model: int) -> Describer:
        return cls(model, Memory.empty(), full_context.Scratch.empty())


class Learner(NamedTuple):
    """The network, and the range coder that its chances drive."""

    weights: np.ndarray
    learned: np.ndarray  # what learning adds to: `weights` itself while coding, a gradient in training
    work: np.ndarray
    state: np.ndarray
    words: np.ndarray


class TileCoder:
    """Encodes or decodes the levels of one tile, from the root. The weights learn as it goes."""

    def __init__(self, coder: Coder, model: int, weights: np.ndarray) -> None:
        self._coder, self._describer, self._weights = coder, Describer.of(model), aligned(weights)
        self._inputs = Inputs(np.zeros(MAX_INPUTS, np.int32), np.zeros(MAX_INPUTS, np.float32))
        self._work = aligned(np.zeros(mlp.WORK))

    def code_level(self, nodes: Nodes) -> None:
        """Encode the nodes' occupancy, or decode into it."""
        self._coder.reserve(9 * len(nodes.occupancy))
        self._describer.memory.forget()
        learner = Learner(self._weights, self._weights, self._work, self._coder.state, self._coder.words)
        _code_level(nodes, self._describer, learner, self._inputs)


@inlined
def gather(describer: Describer, nodes: Nodes, node: int, inputs: Inputs) -> int:
    """List a node's inputs and return how many there are, or 0 if it is isolated."""
    if describer.model == FULL_CONTEXT:
        return full_context.gather(nodes, node, describer.memory, describer.scratch, inputs)
    return quick_context.gather(nodes, node, describer.memory, inputs)


@inlined
def remember(describer: Describer, nodes: Nodes, byte: int) -> None:
    """Add the byte of the node last gathered to the memory of its level."""
    if describer.model == FULL_CONTEXT:
        remember_lines(byte, describer.memory)
    if sensor_kind(nodes) != NO_SENSOR:
        remember_beams(byte, describer.memory)


@inlined
def decide(learner: Learner, rate: float, stage: int, byte: int) -> int:
    """Code a byte after `mlp.forward`, teach the output layer, and return the byte."""
    (weights, learned, work, state, words), paired = learner, stage == BODY_CENTRED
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
        return 1 << 7 * (prefix & 1) if single else _BOTH_OF_PAIR
    return 1 << (prefix & 7) if single else max(prefix & 255, 1)


@inlined
def _code_isolated(learner: Learner, single_chance: int, stage: int, byte: int) -> tuple[int, int]:
    """Code a byte without the network. Return it, and the next chance that such a node has one child."""
    single, paired = (
        code_bit(learner.state, learner.words, single_chance, i64(set_bits(byte) == 1)),
        stage == BODY_CENTRED,
    )
    size = single if paired else 3 if single else 8
    answer = code_bits(learner.state, learner.words, size, trailing_zeros(byte) if single else byte)
    byte = 1 << answer * (7 if paired else 1) if single else _BOTH_OF_PAIR if paired else max(answer, 1)
    return byte, single_chance + ((ONE - 32 if single else 32) - single_chance >> 4)


@kernel
def _code_level(nodes: Nodes, describer: Describer, learner: Learner, inputs: Inputs) -> None:
    weights, work, single_chance = learner.weights, learner.work, i64(ONE // 2)
    for node in range(len(nodes.occupancy)):
        byte, count = i64(nodes.occupancy[node]), gather(describer, nodes, node, inputs)
        if count:
            mlp.forward(weights, inputs.rows, inputs.values, count, work)
            byte = decide(learner, _OUTPUT_RATE, nodes.stage, byte)
            remember(describer, nodes, byte)
            boost = f32(1) + f32(4500) / f32(node + 3000)  # of the learning rates, as each level is new ground
            mlp.learn_hidden(weights, weights, inputs, count, work, _FIRST_RATE * boost, _SECOND_RATE * boost)
        else:
            byte, single_chance = _code_isolated(learner, single_chance, nodes.stage, byte)
        nodes.occupancy[node] = byte

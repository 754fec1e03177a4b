"""The lossy coder of continuous fields: a Haar transform down the hierarchy, predicted by a small network.

A split has one coefficient for each channel: the difference between its children's means, scaled to be orthonormal, as
in RAHT. From the nodes around it, the network predicts the coefficient, and the chances of what remains after rounding.
Values are in units of the quantiser's step.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.attributes.hierarchy import COUNT, LANES, NEAR, Hierarchy
from pcctool.compression.stream.octree import mlp
from pcctool.compression.stream.rangecoder import ONE, Coder, code_bit, code_bits
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import (
    Vector,
    exceeds,
    f32,
    i64,
    inlined,
    kernel,
    leading_zeros,
    load,
    store,
    total,
    vabs,
    vmax,
    vmin,
    vsqrt,
)

CHANNELS = 3  # at most
ACTIVITY = 3  # the column of a node's values that tells how large the last levels above it were
LARGEST = 1 << 24  # no value goes beyond this, whatever a stream says

# The network's inputs: twelve of the split as a whole, and then seven for each neighbour.
_BIAS, _LENGTH, _BALANCE, _FEWNESS, _DEPTH, _UPRIGHT = range(6)
_OWN_ACTIVITY, _STEEPNESS, _MEAN_CONTRAST, _MEAN_CHROMA, _MEAN_ACTIVITY, _COLOURED = range(6, 12)
_ALONG, _ACROSS, _CLOSENESS, _SIZE, _CONTRAST, _CHROMA, _BUSY, INPUTS = (12 + NEAR * row for row in range(8))
# Its decisions about a level, in each context: is it zero, is it negative, and is it beyond each size class.
NONZERO, NEGATIVE, BEYOND, DECISIONS = 0, 1, 2, 12
CONTEXTS = 8
_SIZE_CLASSES = 36
# The rows of `Work.lanes`, each with a lane for every neighbour. DIFFERENCES has a row for every channel.
_X, _Y, _Z, _POINTS, DIFFERENCES = range(5)
_ACTIVITIES, GRADIENT, NEARNESS, _SHARES, _FACTORS = range(7, 12)
MIX_OUTPUTS = 2 * LANES  # the two rows of _FACTORS, by which the network multiplies GRADIENT and NEARNESS
# The rows of `Work.split`, each with a column for every channel.
PREDICTION, SLOPE, RESIDUAL, HINT = range(4)
SCALES = 12  # of nodes, by `scale_of`

_NEAREST = (np.arange(LANES) < 4).astype(np.float32)
_ROWS = np.arange(INPUTS)
_TINY = f32(1e-6)
_FARTHEST = 1e4  # squared distance, in squared distances of the nearest neighbours
_LEARNING_RATE = 0.003
_SETTLED = ONE >> 9  # a decision that was predicted this well teaches nothing


class Model(NamedTuple):
    """The network."""

    weights: np.ndarray  # laid out as `mlp` wants them; the output layer learns while coding
    mixer: np.ndarray  # (mlp.NARROW + 1, MIX_OUTPUTS), with the bias last

    @classmethod
    def of(cls, layers: Mapping[str, np.ndarray]) -> Model:
        """Arrange the layers of a weights file. Each is (inputs, outputs), and but for the first ends with its bias."""
        weights, decisions = np.zeros(mlp.FIRST + INPUTS * mlp.WIDE, np.float32), layers["decisions"]
        for start, values in (
            (mlp.FIRST, layers["first"]),
            (mlp.SECOND, layers["second"]),
            (mlp.OUTPUT, decisions[:-1].T),
            (mlp.OUTPUT_BIAS, decisions[-1]),
        ):
            weights[start : start + values.size] = values.ravel()
        return cls(weights, aligned(layers["mixer"]))


class Guide(NamedTuple):
    """For normals, what the decoded surface tells. Other fields have no rows in it."""

    normals: np.ndarray  # from `surface_normals`
    trust: np.ndarray  # (SCALES,) float32: how much of its hint is taken, at each scale


UNGUIDED = Guide(np.zeros((0, 4), np.float32), np.zeros(SCALES, np.float32))


class Work(NamedTuple):
    """The state of one pass down a hierarchy."""

    values: np.ndarray  # (nodes, 4) float32: the decoded mean of each channel, and ACTIVITY
    channels: int
    guide: Guide
    inputs: np.ndarray
    units: np.ndarray
    lanes: np.ndarray
    split: np.ndarray
    levels: np.ndarray  # (CHANNELS,) int64: the rounded residuals of the present split

    @classmethod
    def start(cls, tree: Hierarchy, root: np.ndarray, guide: Guide) -> Work:
        """Begin at the root, given its rounded coefficient in each channel."""
        values = np.zeros((len(tree.centres), 4), np.float32)
        values[0, : len(root)], values[0, ACTIVITY] = (root / root_gain(tree)).clip(-LARGEST, LARGEST), 1
        inputs, units, lanes, split = (
            aligned(np.zeros(shape, np.float32))
            for shape in (INPUTS + LANES, mlp.WORK, (_FACTORS + 2, LANES), (HINT + 1, 4))
        )
        return cls(values, len(root), guide, inputs, units, lanes, split, np.zeros(CHANNELS, np.int64))

    def of_points(self, tree: Hierarchy) -> np.ndarray:
        """Return the (N, channels) values at the end of a pass."""
        return self.values.take(tree.leaves, axis=0)[:, : self.channels]


def root_gain(tree: Hierarchy) -> float:
    """Return what makes the mean of all points an orthonormal coefficient."""
    return math.sqrt(len(tree.leaves))


def decode_values(data: bytes, tree: Hierarchy, model: Model, root: np.ndarray, guide: Guide) -> np.ndarray:
    """Return the (N, channels) float32 values of the points, given the root's coefficients."""
    coder, work = Coder(data), Work.start(tree, root, guide)
    _decode_splits(coder.state, coder.words, tree, model._replace(weights=aligned(model.weights)), work)
    coder.check()
    return work.of_points(tree)


@kernel
def _decode_splits(state: np.ndarray, words: np.ndarray, tree: Hierarchy, model: Model, work: Work) -> None:
    for split in range(len(tree.parents)):
        sign = predict(tree, model, work, split)
        for channel in range(work.channels):
            level = code_level(state, words, model, work, first_output(work, channel), 0)
            accept(work, channel, level, sign)
        divide(tree, work, split)


@inlined
def gain_of(tree: Hierarchy, split: int) -> float:
    """Return what makes the difference between the children's means an orthonormal coefficient."""
    first, second = tree.centres[unsigned(2 * split + 1), COUNT], tree.centres[unsigned(2 * split + 2), COUNT]
    return np.sqrt(first * second / (first + second))


@inlined
def predict(tree: Hierarchy, model: Model, work: Work, split: int) -> float:
    """Run the network on a split and fill in `work.split`. Return the sign, 1 or -1, that levels are relative to."""
    lanes, node, gain = work.lanes, unsigned(tree.parents[split]), gain_of(tree, split)
    for k in range(NEAR):
        other = unsigned(tree.near[split, k])
        for column in range(4):
            lanes[_X + column, k] = tree.centres[other, column]
        for channel in range(CHANNELS):
            lanes[DIFFERENCES + channel, k] = work.values[other, channel] - work.values[node, channel]
        lanes[_ACTIVITIES, k] = work.values[other, ACTIVITY]
        lanes[NEARNESS, k] = other != node
    _describe_geometry(tree, work, split)
    sign = _describe_values(work, node, gain)

    mlp.forward(model.weights, _ROWS, work.inputs, INPUTS, work.units)
    nearness, luma = _row(work, NEARNESS), _row(work, DIFFERENCES)
    factors = load(model.mixer, mlp.NARROW * MIX_OUTPUTS, MIX_OUTPUTS)
    for unit in range(mlp.NARROW):
        factors += load(model.mixer, unit * MIX_OUTPUTS, MIX_OUTPUTS) * work.units[mlp.WIDE + unit]
    store(lanes, _FACTORS * LANES, factors)
    shares = _row(work, _FACTORS) * _row(work, GRADIENT) + _row(work, _FACTORS + 1) * nearness
    for channel in range(work.channels):
        differences = _row(work, DIFFERENCES + channel)
        work.split[PREDICTION, channel] = total(shares * differences) * gain
        if channel:  # how this channel has been following the first
            spread = total(nearness * luma * luma) * f32(1.5) + _TINY
            work.split[SLOPE, channel] = min(max(total(nearness * luma * differences) / spread, f32(-1)), f32(1))
    if len(work.guide.normals):
        store(lanes, _SHARES * LANES, shares)
        _take_hint(tree, work, split, gain)
    return sign


@inlined
def scale_of(tree: Hierarchy, split: int) -> int:
    """Return 0 for a split of 2 points, 1 for up to 4, 2 for up to 8, and so on."""
    return min(size_class(i64(tree.centres[unsigned(tree.parents[split]), COUNT])), SCALES) - 1


@inlined
def _take_hint(tree: Hierarchy, work: Work, split: int, gain: float) -> None:
    """Predict the surface's own normals in the same way, and expect the true ones to surprise as they do."""
    normals, node = work.guide.normals, i64(tree.parents[split])
    own = _facing(normals, node, load(work.values, 4 * node, 4))
    hint = _facing(normals, 2 * split + 1, own) - _facing(normals, 2 * split + 2, own)
    for k in range(NEAR):
        other = i64(tree.near[split, k])
        hint -= (_facing(normals, other, load(work.values, 4 * other, 4)) - own) * work.lanes[_SHARES, k]
    hint *= gain
    store(work.split, 4 * HINT, hint)
    trust = work.guide.trust[scale_of(tree, split)]
    store(work.split, 4 * PREDICTION, load(work.split, 4 * PREDICTION, 4) + hint * trust)


@inlined
def _facing(normals: np.ndarray, node: int, side: Vector) -> Vector:
    normal = load(normals, 4 * node, 4)
    return normal * (f32(-1) if total(normal * side) < 0 else f32(1))


@inlined
def _row(work: Work, row: int) -> Vector:
    return load(work.lanes, row * LANES, LANES)


@inlined
def _describe_geometry(tree: Hierarchy, work: Work, split: int) -> None:
    """Set the inputs that tell where the neighbours lie, and the weights of a least-squares gradient."""
    centres, inputs = tree.centres, work.inputs
    node, first, second = unsigned(tree.parents[split]), unsigned(2 * split + 1), unsigned(2 * split + 2)
    dx, dy = centres[first, 0] - centres[second, 0], centres[first, 1] - centres[second, 1]
    dz, count = centres[first, 2] - centres[second, 2], centres[node, COUNT]
    length = np.sqrt(dx * dx + dy * dy + dz * dz + f32(1))
    present = _row(work, NEARNESS)
    x, y = (_row(work, _X) - centres[node, 0]) * present, (_row(work, _Y) - centres[node, 1]) * present
    z = (_row(work, _Z) - centres[node, 2]) * present
    squares = x * x + y * y + z * z + 1
    along = (x * dx + y * dy + z * dz) / length
    scale = total(squares * load(_NEAREST, 0, LANES)) * f32(0.25)
    closeness = present * 2 / (vmin(squares / scale, _FARTHEST) + 1)
    nearness = closeness * closeness
    inertia = total(nearness * (along * along + squares * 0.1)) + length * length * f32(0.25)
    store(work.lanes, GRADIENT * LANES, nearness * along * (length / inertia))
    store(work.lanes, NEARNESS * LANES, nearness / (total(nearness) + _TINY))

    # The second axis points to where most of the neighbours lie, at right angles to the split.
    inverse = f32(1) / vsqrt(squares)
    x, y, z = (
        (x - along * (dx / length)) * inverse,
        (y - along * (dy / length)) * inverse,
        (z - along * (dz / length)) * inverse,
    )
    ax, ay, az = total(x * nearness), total(y * nearness), total(z * nearness)
    store(inputs, _ALONG, along * inverse)
    store(inputs, _ACROSS, (x * ax + y * ay + z * az) / np.sqrt(ax * ax + ay * ay + az * az + _TINY))
    store(inputs, _CLOSENESS, closeness)
    store(inputs, _SIZE, present * (_row(work, _POINTS) - count) / (_row(work, _POINTS) + count))
    inputs[_BIAS] = 1
    inputs[_LENGTH] = (length / (length + np.sqrt(scale)) - f32(0.4)) * f32(4)
    inputs[_BALANCE] = (centres[first, COUNT] / count - f32(0.5)) * f32(4)
    inputs[_FEWNESS] = f32(2) / np.sqrt(count)
    inputs[_DEPTH] = f32(64 - leading_zeros(i64(count))) * f32(0.125)
    inputs[_UPRIGHT] = abs(dz) / length


@inlined
def _softened(values: Vector) -> Vector:
    """Return about the values themselves where they are small, and their square roots where they are large."""
    return vmin(vmax(values / vsqrt(vabs(values) + 1), -8), 8)


@inlined
def _describe_values(work: Work, node: int, gain: float) -> float:
    """Set the other inputs, turned so that the gradient of the first channel is positive, and return that sign."""
    inputs, nearness, gradient = work.inputs, _row(work, NEARNESS), _row(work, GRADIENT)
    luma, blue, red = (
        _row(work, DIFFERENCES) * gain,
        _row(work, DIFFERENCES + 1) * gain,
        _row(work, DIFFERENCES + 2) * gain,
    )
    slope = total(gradient * luma)
    sign = f32(-1) if slope < 0 else f32(1)
    contrast, chroma = _softened(luma * sign), _softened(vabs(blue) + vabs(red))
    store(inputs, _CONTRAST, contrast * 0.5)
    store(inputs, _CHROMA, chroma * 0.5)
    store(inputs, _BUSY, _row(work, _ACTIVITIES) * exceeds(nearness, 0))
    inputs[_OWN_ACTIVITY] = work.values[node, ACTIVITY]
    inputs[_STEEPNESS] = min(np.sqrt(abs(slope)), f32(8))
    inputs[_MEAN_CONTRAST] = np.sqrt(total(nearness * vabs(contrast)))
    inputs[_MEAN_CHROMA] = np.sqrt(total(nearness * chroma))
    inputs[_MEAN_ACTIVITY] = np.sqrt(total(nearness * _row(work, _ACTIVITIES)))
    inputs[_COLOURED] = work.channels > 1
    return sign


@inlined
def first_output(work: Work, channel: int) -> int:
    """Return the network's first output for the level of a channel, given the levels of those before it."""
    if channel == 0:
        return 0
    if channel == 1:
        return DECISIONS * (1 + min(abs(work.levels[0]), 2))
    return DECISIONS * (4 + (work.levels[0] != 0) + 2 * (work.levels[1] != 0))


@inlined
def expected(work: Work, channel: int) -> float:
    """Return the prediction of a channel's coefficient, given the residual of the first."""
    following = work.split[SLOPE, channel] * work.split[RESIDUAL, 0] if channel else f32(0)
    return work.split[PREDICTION, channel] + following


@inlined
def size_class(size: int) -> int:
    """Return 0 for a size of 1, then 1 for 2, 2 for 3 and 4, 3 for 5 to 8, and so on."""
    return 64 - leading_zeros(size - 1)


@inlined
def beyond_output(first: int, rank: int) -> int:
    """Return the output that tells whether a level is beyond a size class."""
    return first + min(BEYOND + rank, DECISIONS - 1)


@inlined
def _decide(state: np.ndarray, words: np.ndarray, model: Model, work: Work, output: int, bit: int) -> int:
    chance = mlp.predict(model.weights, work.units, output)
    bit = code_bit(state, words, chance, bit)
    error = bit * ONE - chance
    if abs(error) > _SETTLED:
        mlp.learn_output(model.weights, model.weights, work.units, output, f32(error / ONE), f32(_LEARNING_RATE))
    return bit


@inlined
def code_level(state: np.ndarray, words: np.ndarray, model: Model, work: Work, first: int, level: int) -> int:
    """Code a rounded residual with the decisions that start at output `first`."""
    if not _decide(state, words, model, work, first + NONZERO, i64(level != 0)):
        return 0
    negative = _decide(state, words, model, work, first + NEGATIVE, i64(level < 0))
    wanted, rank = size_class(abs(level)), 0
    while rank < _SIZE_CLASSES and _decide(state, words, model, work, beyond_output(first, rank), i64(wanted > rank)):
        rank += 1
    size = 1 + (1 << rank >> 1) + code_bits(state, words, rank - 1, abs(level) - 1)
    return -size if negative else size


@inlined
def accept(work: Work, channel: int, level: int, sign: float) -> None:
    """Note the level of a channel, and add it to the prediction."""
    work.levels[channel], work.split[RESIDUAL, channel] = level, f32(level) * sign
    work.split[PREDICTION, channel] = expected(work, channel) + work.split[RESIDUAL, channel]


@inlined
def divide(tree: Hierarchy, work: Work, split: int) -> None:
    """Give the children their values, once every channel is accepted."""
    node, first, second = unsigned(tree.parents[split]), unsigned(2 * split + 1), unsigned(2 * split + 2)
    gain, values = gain_of(tree, split), work.values
    mean, coefficients = load(values, 4 * node, 4), load(work.split, 4 * PREDICTION, 4)
    store(values, 4 * first, vmin(vmax(mean + coefficients * (gain / tree.centres[first, COUNT]), -LARGEST), LARGEST))
    store(values, 4 * second, vmin(vmax(mean - coefficients * (gain / tree.centres[second, COUNT]), -LARGEST), LARGEST))
    size = abs(work.levels[0]) + abs(work.levels[1]) + abs(work.levels[2])
    activity = values[node, ACTIVITY] * f32(0.4) + np.sqrt(f32(min(size, 16))) * f32(0.75)
    values[first, ACTIVITY] = values[second, ACTIVITY] = activity if activity > _TINY else f32(0)

"""One pass of the transform's encoder, which rounds each residual as rate and distortion together are least."""

from __future__ import annotations

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.attributes import transform
from pcctool.compression.stream.attributes.hierarchy import COUNT, Hierarchy
from pcctool.compression.stream.attributes.transform import HINT, NEGATIVE, NONZERO, Guide, Model, Work
from pcctool.compression.stream.octree import mlp
from pcctool.compression.stream.rangecoder import ONE, Coder
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import i64, inlined, kernel, load, store

PRICE = 0.18  # of a bit, in squared steps
_WORDS_PER_LEVEL = 48  # at most: a word for each decision, and the low bits
_SPLITS_AT_ONCE = 1 << 12
_BITS = -np.log2((np.arange(ONE >> 4) + 0.5) / (ONE >> 4))  # by a chance's top twelve bits


class Pass:
    """The encoding of (N, channels) values, in steps."""

    def __init__(self, tree: Hierarchy, model: Model, values: np.ndarray, guide: Guide = transform.UNGUIDED) -> None:
        self.tree, self.model, self.coder = tree, model._replace(weights=aligned(model.weights)), Coder()
        self.means = np.zeros((len(tree.centres), 4), np.float32)
        self.means[tree.leaves, : values.shape[1]] = values
        _average_upwards(tree, self.means)
        self.root = np.rint(self.means[0, : values.shape[1]] * transform.root_gain(tree)).astype(np.int64)
        self.work, self.done = Work.start(tree, self.root, guide), 0
        self.hints = np.zeros((transform.SCALES, 2))  # their products with the residuals, and with themselves

    def run_to(self, stop: int) -> None:
        """Code the splits before `stop`."""
        while self.done < stop:
            start, self.done = self.done, min(self.done + _SPLITS_AT_ONCE, stop)
            self.coder.reserve(_SPLITS_AT_ONCE * transform.CHANNELS * _WORDS_PER_LEVEL)
            state, words = self.coder.state, self.coder.words
            _encode_splits(state, words, self.tree, self.model, self.work, self.means, (start, self.done), self.hints)

    def finish(self) -> tuple[bytes, np.ndarray]:
        """Code the rest. Return the bytes, and the (N, channels) float32 values that they decode to."""
        self.run_to(len(self.tree.parents))
        return self.coder.finish(), self.work.of_points(self.tree)


@kernel
def _average_upwards(tree: Hierarchy, means: np.ndarray) -> None:
    for split in range(len(tree.parents) - 1, -1, -1):
        node, first, second = tree.parents[split], load(means, 8 * split + 4, 4), load(means, 8 * split + 8, 4)
        share = tree.centres[2 * split + 2, COUNT] / tree.centres[node, COUNT]
        store(means, 4 * node, first + (second - first) * share)


@kernel
def _encode_splits(
    state: np.ndarray,
    words: np.ndarray,
    tree: Hierarchy,
    model: Model,
    work: Work,
    means: np.ndarray,
    splits: tuple[int, int],
    hints: np.ndarray,
) -> None:
    for split in range(splits[0], splits[1]):
        sign, gain = transform.predict(tree, model, work, split), transform.gain_of(tree, split)
        for channel in range(work.channels):
            coefficient = (means[unsigned(2 * split + 1), channel] - means[unsigned(2 * split + 2), channel]) * gain
            first = transform.first_output(work, channel)
            residual = coefficient - transform.expected(work, channel)
            level = _best_level(model, work, first, residual * sign)
            if len(work.guide.normals):
                hint, weight = work.split[HINT, channel], 1 / (1 + residual * residual)  # large ones cost few bits more
                hints[transform.scale_of(tree, split), 0] += weight * hint * residual
                hints[transform.scale_of(tree, split), 1] += weight * hint * hint
            transform.code_level(state, words, model, work, first, level)
            transform.accept(work, channel, level, sign)
        transform.divide(tree, work, split)


@inlined
def _best_level(model: Model, work: Work, first: int, residual: float) -> int:
    """Choose among the nearest level, the next towards zero, and zero."""
    size = abs(residual)
    nearest, sign = i64(size + 0.5), -1 if residual < 0 else 1
    if nearest == 0:
        return 0
    best, least = 0, size * size + PRICE * _bits(model, work, first + NONZERO, False)
    opening = _bits(model, work, first + NONZERO, True) + _bits(model, work, first + NEGATIVE, residual < 0)
    for level in range(max(nearest - 1, 1), nearest + 1):
        rank = transform.size_class(level)
        bits = opening + max(rank - 1, 0)
        for smaller in range(rank + 1):
            bits += _bits(model, work, transform.beyond_output(first, smaller), smaller < rank)
        cost = (size - level) * (size - level) + PRICE * bits
        if cost < least:
            best, least = level, cost
    return best * sign


@inlined
def _bits(model: Model, work: Work, output: int, bit: bool) -> float:
    chance = mlp.predict(model.weights, work.units, output)
    return _BITS[(chance if bit else ONE - chance) >> 4]

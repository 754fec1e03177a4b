"""Our D-PCC network, written once over a few array operations that portable.py and the trainer each supply.

Lengths are in voxels. V counts voxels, B blocks, P parents and N points.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcctool.compression.stream.dpcc.directions import DIRECTIONS
from pcctool.compression.stream.dpcc.skeleton import LOCAL_CELLS

Array = Any  # float32 rows: a NumPy array in the codec, a tensor in training

LATENTS = {"block": 6, "voxel": 3}  # channels of the latent features at each level
FAN_OUT = 8
STAGES = 3
STYLE = 5
STATISTICS = 13
_GROUP = 16
_MOVE = len(DIRECTIONS) + 1
_SURROUNDINGS = 125 + 3 + STYLE
_FIRST_REACH, _SHRINK = 0.3, 0.4


class Widths(NamedTuple):
    """The sizes of a network. Weights have one of the two sets below."""

    context: int
    prior: int
    message: int
    trunk: int
    blocks: int  # residual ones in the trunk
    inner: int  # of each of those
    features: int
    parent: int  # in the first stage
    child: int

    def layer_shapes(self) -> dict[str, tuple[int, int]]:
        """Return the inputs and outputs of every dense layer."""
        context, prior, message, trunk, blocks, inner, features, parent, child = self
        shapes = {"context.0": (_SURROUNDINGS, context), "context.1": (context, context)}
        for level, channels in LATENTS.items():
            shapes[f"{level}.analyse.0"] = (context + STATISTICS, 48)
            shapes[f"{level}.analyse.1"] = (48, 32)
            shapes[f"{level}.latent"] = (32 + STATISTICS, channels)
            shapes[f"{level}.prior.0"] = (context, prior)
            shapes[f"{level}.prior.1"] = (prior, channels)
            shapes[f"{level}.absorb"] = (context + channels, context)
        shapes["message"] = (context + LATENTS["voxel"], message)
        shapes["trunk"] = (_SURROUNDINGS + 27 * message + sum(LATENTS.values()), trunk)
        for block in range(blocks):
            shapes |= {f"trunk.{block}.0": (trunk, inner), f"trunk.{block}.1": (inner, trunk)}
        shapes |= {"count": (trunk, 1), "features": (trunk, features)}
        for stage in range(STAGES):
            width = 32 if stage else parent
            shapes[f"{stage}.parent"] = (features + 3 + FAN_OUT + 2, width)
            shapes[f"{stage}.groups"] = (width, FAN_OUT * _GROUP)
            shapes[f"{stage}.share"] = (features, 1)
            for step, inputs in (("child", _GROUP), ("refine", features)):
                shapes[f"{stage}.{step}"] = (inputs, child)
                shapes[f"{stage}.{step}.move"] = (child, _MOVE)
                shapes[f"{stage}.{step}.features"] = (child, features)
        return shapes


WIDE = Widths(context=64, prior=32, message=8, trunk=96, blocks=2, inner=64, features=32, parent=64, child=32)
NARROW = Widths(context=32, prior=16, message=4, trunk=48, blocks=1, inner=32, features=16, parent=32, child=16)


class Generation(NamedTuple):
    """The children that one stage made."""

    parent: np.ndarray  # (N,), a row of the stage's input
    voxel: np.ndarray  # (N,)
    offsets: Array  # (N, 3), from the voxel's centre
    shares: Array  # (N, 1), the predicted part of the parent's points; 0 is an even part
    counts: np.ndarray  # (N,), the points that a child stands for; those above 1 are the next stage's parents


class Network(ABC):
    widths: Widths

    @abstractmethod
    def dense(self, name: str, *inputs: Array, relu: bool = False) -> Array:
        """Apply a layer to its inputs, side by side."""

    @abstractmethod
    def groups(self, name: str, hidden: Array, chosen: np.ndarray) -> Array:
        """Apply a layer whose outputs are FAN_OUT groups, and gather the chosen groups, counted over all rows."""

    @abstractmethod
    def array(self, values: np.ndarray) -> Array:
        """Convert to float32."""

    @abstractmethod
    def numpy(self, values: Array) -> np.ndarray:
        """Convert back, without a gradient."""

    @abstractmethod
    def take(self, values: Array, rows: np.ndarray) -> Array:
        """Gather rows."""

    @abstractmethod
    def total(self, values: Array, groups: np.ndarray) -> Array:
        """Sum rows by group; groups ascend from 0 and none is empty."""

    @abstractmethod
    def move(self, name: str, hidden: Array) -> Array:
        """Apply a layer of 43 logits and a scale; return scale * v / sqrt(|v|^2 + 1/16), v = softmax . DIRECTIONS."""

    def analyse(self, level: str, context: Array, statistics: Array, block: np.ndarray) -> Array:
        """The encoder: latent features before rounding, from what `statistics` says of each voxel's points."""
        hidden = self.dense(f"{level}.analyse.0", context, statistics, relu=True)
        hidden = self.dense(f"{level}.analyse.1", hidden, relu=True)
        return self.dense(f"{level}.latent", self._pool(level, hidden, block), self._pool(level, statistics, block))

    def absorb(
        self, surroundings: Sequence[Array], block: np.ndarray, latents: Callable[[str, Array, Array], Array]
    ) -> tuple[Array, ...]:
        """Return each voxel's message to its neighbours, its block's latent features and its own.

        `surroundings` are which of the 5 x 5 x 5 cells around each voxel are occupied, and its `setting`.
        `latents(level, context, log_scales)` supplies the integers of a level. The entropy model says that they are
        Laplacian with those scales.
        """
        context = self.dense("context.1", self.dense("context.0", *surroundings, relu=True), relu=True)
        known = []
        for level in LATENTS:
            prior = self._pool(level, self.dense(f"{level}.prior.0", context, relu=True), block)
            values = latents(level, context, self.dense(f"{level}.prior.1", prior)) * 0.5
            known.append(self.take(values, block) if level == "block" else values)
            context = context + self.dense(f"{level}.absorb", context, known[-1], relu=True)
        return self.dense("message", context, known[-1]), *known

    def synthesise(self, surroundings: Sequence[Array], messages: Array, *latents: Array) -> tuple[Array, Array]:
        """From the 27 messages around each voxel, return its features and the log of its density."""
        trunk = self.dense("trunk", *surroundings, messages, *latents, relu=True)
        for block in range(self.widths.blocks):
            trunk = trunk + self.dense(f"trunk.{block}.1", self.dense(f"trunk.{block}.0", trunk, relu=True))
        return self.dense("features", trunk), self.dense("count", trunk)[:, 0]

    def grow(self, features: Array, counts: np.ndarray) -> Iterator[Generation]:
        """Upsample each voxel, stage by stage, to `counts` points. Above 512 the last stage runs again."""
        voxel, offsets = np.arange(len(counts)), self.array(np.zeros((len(counts), 3)))
        stage, reach = 0, _FIRST_REACH
        while True:
            kept = np.minimum(counts, FAN_OUT)
            chosen = np.flatnonzero(np.arange(FAN_OUT) < kept[:, None])  # each parent's first children
            parent = chosen // FAN_OUT
            sizes = np.eye(FAN_OUT, FAN_OUT + 2, dtype=np.float32).take(kept - 1, axis=0)
            sizes[:, -2], sizes[:, -1] = 1 / np.sqrt(counts), kept / counts
            hidden = self.dense(f"{stage}.parent", features, offsets, self.array(sizes), relu=True)
            groups = self.groups(f"{stage}.groups", hidden, chosen)

            hidden = self.dense(f"{stage}.child", groups, relu=True)  # sub-point convolution: one MLP for all groups
            offsets = self.take(offsets, parent) + self.move(f"{stage}.child.move", hidden) * reach
            features = self.take(features, parent) + self.dense(f"{stage}.child.features", hidden)

            hidden = self.dense(f"{stage}.refine", features, relu=True)
            offsets = offsets + self.move(f"{stage}.refine.move", hidden) * (reach / 2)
            shares = self.dense(f"{stage}.share", self.array(self.numpy(features)))
            counts = _divide(counts, parent, self.numpy(shares)[:, 0])
            yield Generation(parent, voxel[parent], offsets, shares, counts)

            if not len(rows := np.flatnonzero(counts > 1)):
                return
            features = self.take(features, rows) + self.dense(f"{stage}.refine.features", self.take(hidden, rows))
            voxel, offsets, counts = voxel[parent[rows]], self.take(offsets, rows), counts[rows]
            stage, reach = min(stage + 1, STAGES - 1), reach * _SHRINK

    def _pool(self, level: str, values: Array, block: np.ndarray) -> Array:
        """Average over blocks, damping those of few voxels, whose averages say little."""
        if level == "voxel":
            return values
        return self.total(values, block) / self.array(np.bincount(block)[:, None] + 8)


def _divide(counts: np.ndarray, parent: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Give each child one point, and those that its parent has left over in proportion to 1 + share."""
    children = np.ones(len(parent), np.int64)
    if counts.max() <= FAN_OUT:
        return children
    rows, large = np.flatnonzero(counts[parent] > FAN_OUT), counts[counts > FAN_OUT, None]
    bounds = (64 * (1 + shares[rows].clip(-0.5, 0.5))).astype(np.int64).reshape(-1, FAN_OUT).cumsum(axis=1)
    bounds = ((large - FAN_OUT) * bounds + bounds[:, -1:] // 2) // bounds[:, -1:]
    children[rows] += np.diff(bounds, prepend=0).ravel()
    return children


def setting(places: np.ndarray, style: np.ndarray) -> np.ndarray:
    """Return each voxel's place in its block, from 64 x + 8 y + z, and the scan's style, as the network sees them."""
    table = np.empty((len(LOCAL_CELLS), 3 + STYLE), np.float32)
    table[:, :3], table[:, 3:] = (LOCAL_CELLS - 3.5) / 4, style / 32
    return table.take(places, axis=0)

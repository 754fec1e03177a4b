"""Training the octree coder's network, with the very code that it learns by while coding.

Streams name the model that they need, so new weights can only ship as a new model beside the old ones.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file
from scipy.ndimage import gaussian_filter

from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.encoder.grids import nearest_cells
from pcctool.compression.encoder.octree import plan, walk_levels
from pcctool.compression.stream import tiles
from pcctool.compression.stream.octree import full_context, mlp, occupancy
from pcctool.compression.stream.octree.levels import Nodes
from pcctool.compression.stream.octree.mlp import Inputs
from pcctool.compression.stream.octree.models import FULL, QUICK, Model
from pcctool.compression.stream.rangecoder import Coder
from pcctool.formats import read
from pcctool.ops.cells import group_rows
from pcctool.ops.neighbours import distinct_rows, median_spacing
from pcctool.runtime.arrays import aligned
from pcctool.runtime.lanes import kernel

SAMPLES, BATCH, PASSES, PEAK_RATE = 1_500_000, 1024, 3, 0.003


class Samples(NamedTuple):
    """Nodes as the network sees them."""

    rows: np.ndarray  # (SAMPLES, MAX_INPUTS)
    values: np.ndarray
    labels: np.ndarray  # (SAMPLES, 3) the number of inputs, the stage, the byte


def train(scans: list[Path], output: Path, seconds: float, seed: int = 0, model: Model = FULL) -> Iterator[float]:
    """Train for so many CPU seconds, yielding the bits per node of each fresh set of samples.

    Scans whose names agree up to the first underscore are of one kind, and every kind is drawn equally often.
    """
    random, started = np.random.default_rng(seed), time.process_time()
    kinds = [
        [_with_spacing(read(path).xyz) for path in paths]
        for _, paths in groupby(sorted(scans), lambda path: path.name.split("_")[0])
    ]
    kinds.append([_with_spacing(_fused_surface(random)) for _ in range(12)])
    weights = aligned(random.normal(0, 0.1, mlp.FIRST + model.rows * mlp.WIDE))
    weights[mlp.FIRST + (full_context.MEASURED if model is FULL else 0) * mlp.WIDE :] *= 0.04
    weights[mlp.OUTPUT : mlp.FIRST] = 0
    ascent, mean, square = (aligned(np.zeros_like(weights)) for _ in range(3))
    shape = SAMPLES, occupancy.MAX_INPUTS
    samples = Samples(np.zeros(shape, np.int16), np.zeros(shape, np.float32), np.zeros((SAMPLES, 3), np.int64))
    work, steps = aligned(np.zeros(mlp.WORK)), 0
    while (time.process_time() - started) < seconds:
        _draw(model, kinds, random, samples)
        for repeat in range(PASSES):
            coder = Coder()
            coder.reserve(9 * SAMPLES)
            for batch in np.array_split(random.permutation(SAMPLES), SAMPLES // BATCH):
                _ascend(occupancy.Learner(weights, ascent, work, coder.state, coder.words), samples, batch)
                steps += 1
                left = max(0.01, 1 - (time.process_time() - started) / seconds)
                _adam(weights, ascent, mean, square, PEAK_RATE * min(steps / 500, 1.5 * left, 1))
            if repeat == 0:
                yield 8 * len(coder.finish()) / SAMPLES
        save_file({"weights": weights.astype(np.float16)}, output)


def _with_spacing(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    xyz = xyz[np.isfinite(xyz).all(axis=1)]
    xyz = xyz[distinct_rows(xyz)]
    return xyz, median_spacing(xyz, 2000)


def _fused_surface(random: np.random.Generator) -> np.ndarray:
    """Return where a smooth random field crosses zero on the edges of a grid, as volumetric fusion gives."""
    noise = random.normal(size=(112, 112, 112))
    field = gaussian_filter(noise, random.uniform(7, 22, 3), mode="wrap")
    field += gaussian_filter(noise, random.uniform(2, 5), mode="wrap") * random.uniform(0, 0.03) - field.mean()
    crossings = []
    for axis in range(3):
        here, there = np.delete(field, -1, axis), np.delete(field, 0, axis)
        crossed = here * there < 0
        crossings.append(np.argwhere(crossed) + np.outer(here[crossed] / (here - there)[crossed], np.eye(3)[axis]))
    return np.concatenate(crossings) + random.choice([0, 5000])


def _draw(
    model: Model, kinds: list[list[tuple[np.ndarray, float]]], random: np.random.Generator, samples: Samples
) -> None:
    """Fill `samples` from tiles of scans, each mirrored, turned and put on a grid at random."""
    filled = 0
    while filled < SAMPLES:
        scans = kinds[random.integers(len(kinds))]
        xyz, spacing = scans[random.integers(len(scans))]
        skeleton = model is QUICK or random.random() < 0.4  # the quick model codes only fine skeletons
        coarseness = 2 ** random.uniform(*((0, 2) if model is QUICK else (0.5, 3.3) if skeleton else (-2.7, 2)))
        body_centred = not skeleton and random.random() < 0.5
        parts = tiles.split(xyz, int(14_000 * max(1, coarseness**1.5)))
        axes = random.permutation(3) if random.random() < 0.2 else [*random.permutation(2), 2]
        xyz = xyz[parts[random.integers(len(parts))]][:, axes] * random.choice([-1, 1], 3)
        xyz /= spacing * coarseness
        sensor = -2 * np.floor(xyz.min(axis=0) / 2) + 2
        cells = _skeleton(xyz + sensor) if skeleton else nearest_cells(xyz + sensor, body_centred)
        cells = cells[group_rows(cells).first]
        layout = plan(model, cells, sensor if random.random() < 0.8 else None, body_centred)
        for nodes in walk_levels(cells, layout, np.zeros(len(cells), np.int32)):
            filled = _record(nodes, occupancy.Describer.of(model.number), samples, filled)


def _skeleton(points: np.ndarray) -> np.ndarray:
    """Return the smoothed voxels that D-PCC would code for points given in voxels."""
    binned = analysis.Binned.of(points)
    skeleton = binned.simplified(0.7 * analysis.usual_price(len(points) / len(binned.skeleton))).skeleton
    return np.ascontiguousarray(skeleton.cells(skeleton.whole), np.int64).clip(0)


@kernel
def _record(nodes: Nodes, describer: occupancy.Describer, samples: Samples, filled: int) -> int:
    """Add a level's nodes to the `filled` samples, while there is room, and return how many there are then."""
    rows, values, labels = samples
    for node in range(len(nodes.occupancy)):
        if filled == len(labels):
            break
        count = occupancy.gather(describer, nodes, node, Inputs(rows[filled], values[filled]))
        if count:
            occupancy.remember(describer, nodes, np.int64(nodes.occupancy[node]))
            labels[filled, 0], labels[filled, 1], labels[filled, 2] = count, nodes.stage, nodes.occupancy[node]
            filled += 1
    return filled


@kernel
def _ascend(learner: occupancy.Learner, samples: Samples, batch: np.ndarray) -> None:
    """Add the gradient of the batch's log-likelihood to `learner.learned`."""
    (rows, values, labels), one = samples, np.float32(1)
    for i in batch:
        count, stage, byte = labels[i, 0], labels[i, 1], labels[i, 2]
        mlp.forward(learner.weights, rows[i], values[i], count, learner.work)
        occupancy.decide(learner, one, stage, byte)
        mlp.learn_hidden(learner.weights, learner.learned, Inputs(rows[i], values[i]), count, learner.work, one, one)


@kernel
def _adam(weights: np.ndarray, ascent: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: float) -> None:
    step, tiny = np.float32(rate), np.float32(1e-6)
    for i in range(len(weights)):
        mean[i] += (ascent[i] + tiny - mean[i]) * np.float32(0.1)
        square[i] += (ascent[i] * ascent[i] + tiny - square[i]) * np.float32(0.004)
        weights[i] += step * (mean[i] / (np.sqrt(square[i]) + np.float32(0.02)) - np.float32(0.01) * weights[i])
        ascent[i] = 0

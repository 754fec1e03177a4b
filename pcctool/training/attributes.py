"""Training the network of the lossy field coder, on splits drawn from the coder's own passes.

What the network sees depends on what it predicted before, so passes and training take turns. Streams name the model
that they need, so new weights can only ship as a new model beside the old ones.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation
from torch.nn.functional import binary_cross_entropy_with_logits

from pcctool.cloud import PointCloud
from pcctool.compression.encoder.attributes import quantiser
from pcctool.compression.encoder.attributes.fidelity import Pairs
from pcctool.compression.encoder.attributes.matching import match_tiles
from pcctool.compression.encoder.attributes.rate_control import FIRST_STEP
from pcctool.compression.encoder.attributes.roles import Roles
from pcctool.compression.encoder.dpcc.geometry import encode_geometry
from pcctool.compression.encoder.dpcc.rate_control import AIMS
from pcctool.compression.stream import tiles
from pcctool.compression.stream.attributes import parts, transform
from pcctool.compression.stream.attributes.hierarchy import COUNT, LANES, NEAR, Hierarchy
from pcctool.compression.stream.attributes.transform import BEYOND, CHANNELS, CONTEXTS, DECISIONS, INPUTS, Model
from pcctool.compression.stream.octree import mlp
from pcctool.errors import PcctoolError
from pcctool.formats import read

BATCH, EPOCHS, PEAK_RATE = 512, 3, 0.004
EXAMPLES_A_ROUND, SPLITS_AN_EXAMPLE, POINTS_AN_EXAMPLE = 100, 3000, 40_000
_SHARES = {parts.COLOUR: 0.5, parts.SCALAR: 0.42, parts.NORMALS: 0.08}  # of the examples
_LEAST_BITS = 500  # added to those of an example, by which its loss is divided so that all count alike
_KNEE = 0.6  # a residual costs its square below about this, and its logarithm above, as it is then coded


class Example(NamedTuple):
    """A field as the coder meets it."""

    method: int
    xyz: np.ndarray  # (N, 3) decoded points
    values: np.ndarray  # (N, channels) in steps


class Samples(NamedTuple):
    """S splits as the network saw them, and what it should have said."""

    inputs: np.ndarray  # (S, INPUTS)
    lanes: np.ndarray  # (S, 6, NEAR): the differences of three channels, activity, gradient and nearness
    coefficients: np.ndarray  # (S, CHANNELS), less what the first channel's residual told
    levels: np.ndarray  # (S, CHANNELS)
    facts: np.ndarray  # (S, 3): the gain, the channels, and how many splits this one stands for


def train(scans: list[Path], output: Path, seconds: float, seed: int = 0) -> Iterator[float]:
    """Encode the scans at every quality, then train for so many CPU seconds, yielding each round's loss."""
    examples = [example for path in scans for example in _examples(read(path))]
    if not examples:
        raise PcctoolError("no scan has colour, intensity or normals, so there is nothing to learn from")
    kinds = Counter(example.method for example in examples)
    shares = np.array([_SHARES[example.method] / kinds[example.method] for example in examples])
    random, started = np.random.default_rng(seed), time.process_time()
    layers = _first_layers(random)
    tensors = {name: torch.tensor(values, dtype=torch.float32, requires_grad=True) for name, values in layers.items()}
    optimiser = torch.optim.AdamW(tensors.values(), PEAK_RATE, betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    while time.process_time() - started < seconds:
        model = Model.of({name: tensor.detach().numpy() for name, tensor in tensors.items()})
        chosen = random.choice(len(examples), EXAMPLES_A_ROUND, p=shares / shares.sum())
        drawn = [_draw(examples[number], model, random) for number in chosen]
        samples, losses = [torch.from_numpy(np.concatenate(part)) for part in zip(*drawn, strict=True)], []
        for _ in range(EPOCHS):
            for batch in torch.from_numpy(random.permutation(len(samples[0]))).split(BATCH):
                left = max(0.02, 1 - (time.process_time() - started) / seconds)
                optimiser.param_groups[0]["lr"] = PEAK_RATE * left
                loss = _loss(tensors, *(part[batch] for part in samples))
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(tensors.values(), 1.0)
                optimiser.step()
                losses.append(loss.item())
        save_file({name: tensor.detach().numpy().astype(np.float16) for name, tensor in tensors.items()}, output)
        yield float(np.mean(losses))


def _examples(cloud: PointCloud) -> Iterator[Example]:
    cloud = cloud.take(np.flatnonzero(cloud.finite))
    fields = Roles.of(cloud).continuous
    for quality in AIMS if fields else ():
        xyz = encode_geometry(cloud.xyz, quality, None).xyz
        matching = match_tiles(cloud, xyz, [np.arange(len(xyz))])[0]
        for field in fields:
            pairs = Pairs(cloud, field, matching)
            if pairs.copying:
                step = FIRST_STEP * np.sqrt(pairs.copying / len(pairs.originals))
                yield Example(field.method, xyz[pairs.ordinary], pairs.targets()[pairs.ordinary] / step)


def _draw(example: Example, model: Model, random: np.random.Generator) -> Samples:
    """Code a part of an example, turned and scaled at random, and keep some splits, the large ones more often."""
    pieces = tiles.split(example.xyz, POINTS_AN_EXAMPLE)
    rows = pieces[random.integers(len(pieces))]
    turn = Rotation.from_euler("z", random.uniform(0, 7)) if random.random() < 0.7 else Rotation.random(rng=random)
    tree = Hierarchy.of(turn.apply(example.xyz[rows]))
    coding = quantiser.Pass(tree, model, example.values[rows] * 2 ** random.uniform(-0.6, 0.8))
    work, counts = coding.work, tree.centres[:, COUNT]
    chances = counts[tree.parents].astype(np.float64)
    for _ in range(8):
        chances = np.minimum(chances * SPLITS_AN_EXAMPLE / chances.sum(), 1)
    splits = np.flatnonzero(random.random(len(chances)) < chances)
    seen = []
    for split in splits.tolist():
        coding.run_to(split + 1)
        seen.append((work.inputs.copy(), work.lanes.copy(), work.split.copy(), work.levels.copy()))
    inputs, lanes, outcomes, levels = map(np.array, zip(*seen, strict=True))
    nodes, first, second = tree.parents[splits], 2 * splits + 1, 2 * splits + 2
    gains = np.sqrt(counts[first] * counts[second] / counts[nodes])
    coefficients = (coding.means[first] - coding.means[second]) * gains[:, None]
    coefficients -= outcomes[:, transform.SLOPE] * outcomes[:, transform.RESIDUAL, :1]
    weights = SPLITS_AN_EXAMPLE / chances[splits] / (8 * len(coding.finish()[0]) + _LEAST_BITS)
    return Samples(
        inputs[:, :INPUTS],
        lanes[:, transform.DIFFERENCES : transform.NEARNESS + 1, :NEAR],
        coefficients[:, :CHANNELS],
        levels,
        np.column_stack([gains, np.full(len(splits), work.channels), weights]).astype(np.float32),
    )


def _loss(layers: dict[str, torch.Tensor], *batch: torch.Tensor) -> torch.Tensor:
    """Return the squared error and the price of the bits, as `transform.predict` would bring them about."""
    inputs, lanes, coefficients, levels, facts = batch
    gains, channels, weights = facts.T
    units = _dense(layers["second"], (inputs @ layers["first"]).relu()).relu()
    factors = _dense(layers["mixer"], units).view(-1, 2, LANES)[..., :NEAR]
    shares = (factors * lanes[:, -2:]).sum(1, keepdim=True)
    prediction = (shares * lanes[:, :CHANNELS]).sum(2)
    missed = _KNEE * torch.log1p((coefficients - prediction * gains[:, None]).square() / _KNEE).sum(1)
    bits = _bits(_dense(layers["decisions"], units), levels, channels)
    return (weights * (missed + quantiser.PRICE * bits)).mean()


def _dense(layer: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    return torch.addmm(layer[-1], inputs, layer[:-1])


def _bits(logits: torch.Tensor, levels: torch.Tensor, channels: torch.Tensor) -> torch.Tensor:
    """Return the bits that `transform.code_level` spends on the decisions about (S, CHANNELS) levels."""
    sizes, coded = levels.abs(), levels != 0
    contexts = torch.stack([0 * sizes[:, 0], 1 + sizes[:, 0].clamp(max=2), 4 + coded[:, 0] + 2 * coded[:, 1]], 1)
    logits = logits.view(-1, CONTEXTS, DECISIONS).gather(1, contexts[..., None].expand(-1, -1, DECISIONS))
    beyond = sizes[..., None] > torch.tensor([0, *(1 << rank for rank in range(DECISIONS - BEYOND))])
    present = torch.arange(CHANNELS) < channels[:, None]
    answers = torch.cat([coded[..., None], levels[..., None] < 0, beyond[..., 1:]], 2)
    asked = torch.cat([present[..., None], coded[..., None], beyond[..., :-1]], 2)
    return (binary_cross_entropy_with_logits(logits, answers.float(), reduction="none") * asked).sum((1, 2)) / np.log(2)


def _first_layers(random: np.random.Generator) -> dict[str, np.ndarray]:
    """Return layers that predict by the least-squares gradient alone, and expect few levels."""
    decisions = np.zeros((mlp.NARROW + 1, CONTEXTS * DECISIONS))
    mixer = np.zeros((mlp.NARROW + 1, transform.MIX_OUTPUTS))
    decisions[-1, transform.NONZERO :: DECISIONS], mixer[-1, :LANES] = -2, 1
    first = random.normal(0, 0.12, (INPUTS, mlp.WIDE))
    second = random.normal(0, 0.12, (mlp.WIDE + 1, mlp.NARROW))
    return {"first": first, "second": second, "decisions": decisions, "mixer": mixer}

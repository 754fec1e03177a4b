"""Training of the D-PCC network: bits of latent features, plus Chamfer and density errors priced in bits."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.stream.dpcc import network
from pcctool.compression.stream.dpcc.directions import DIRECTIONS
from pcctool.compression.stream.dpcc.network import FAN_OUT, NARROW, WIDE, Generation, Widths
from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.training.dpcc_patches import Patch, patches, virtual_scan
from pcctool.training.loop import Progress, Run, fit
from pcctool.training.scanner import Mesh

Layers = dict[str, np.ndarray]

_SIZES = {WIDE: (0.9, 26.0), NARROW: (0.85, 2.6)}  # of the voxels that each network is for, in spacings
_BATCH = 6
_POOL = 1500
_CROP_EVERY = 10  # steps
_VIRTUAL = 0.25  # the share of crops that come from meshes, if there are any
_RATE_WARM_UP = 400  # steps; latent features that cost their full price from the start are never used
_DENSITY_BITS = 1.3  # what a Poisson deviance of one mean voxel load is worth
_PROBES = 10  # original points per voxel that look for their nearest decoded one
_HAZE_WEIGHT, _HAZE_PROBES, _HAZE_NEIGHBOURS = 2.5, 1200, 10
_GAP = 100  # voxels between the patches of a batch


class TrainableNetwork(network.Network, nn.Module):
    """The network in torch."""

    steps: Tensor
    directions: Tensor

    def __init__(self, widths: Widths, start: Layers | None = None) -> None:
        nn.Module.__init__(self)
        self.widths = widths
        self.register_buffer("steps", torch.tensor(_RATE_WARM_UP if start else 0))
        self.register_buffer("directions", torch.from_numpy(DIRECTIONS), persistent=False)
        self.named = {name: nn.Linear(*shape) for name, shape in widths.layer_shapes().items()}
        self.layers = nn.ModuleList(self.named.values())
        with torch.no_grad():
            for name, layer in self.named.items():
                if name.endswith(".move"):  # logits that point somewhere, and a scale that goes there
                    layer.weight[:-1] = self.directions @ torch.randn(3, layer.in_features) * 0.5
                    layer.bias[-1] = 1
                elif name.endswith(".groups"):
                    layer.bias.normal_(0, 0.7)
                elif name.endswith(".latent"):  # start from the count and the centroid
                    layer.weight[-3:, 36:39] += torch.eye(3) * (2 if name == "block.latent" else 0.7)
            self.named["block.latent"].weight[0, 32] += 1.5
            for name, values in (start or {}).items():
                self.named[name].weight[:], self.named[name].bias[:] = self.array(values[:-1].T), self.array(values[-1])

    def dense(self, name: str, *inputs: Tensor, relu: bool = False) -> Tensor:
        outputs = self.named[name](torch.cat(inputs, dim=1) if len(inputs) > 1 else inputs[0])
        return outputs.relu_() if relu else outputs

    def groups(self, name: str, hidden: Tensor, chosen: np.ndarray) -> Tensor:
        return self.take(self.dense(name, hidden).view(len(hidden) * FAN_OUT, -1), chosen)

    def array(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.steps.device)

    def numpy(self, values: Tensor) -> np.ndarray:
        return values.detach().cpu().numpy()

    def take(self, values: Tensor, rows: np.ndarray) -> Tensor:
        return values.index_select(0, torch.as_tensor(rows, device=values.device))

    def total(self, values: Tensor, groups: np.ndarray) -> Tensor:
        sums = values.new_zeros(groups[-1] + 1, values.shape[1])
        return sums.index_add(0, torch.as_tensor(groups, device=values.device), values)

    def move(self, name: str, hidden: Tensor) -> Tensor:
        logits, scale = self.dense(name, hidden).split([len(DIRECTIONS), 1], dim=1)
        vector = logits.softmax(dim=1) @ self.directions
        return vector * (scale * (vector.square().sum(dim=1, keepdim=True) + 1 / 16).rsqrt())

    def weights(self) -> Layers:
        """Return the layers as the codec stores them: float16 (inputs + 1, outputs), with the bias last."""
        stacked = {name: torch.cat([layer.weight.T, layer.bias[None]]) for name, layer in self.named.items()}
        return {name: np.ascontiguousarray(self.numpy(values), np.float16) for name, values in stacked.items()}


def train(
    scans: Sequence[np.ndarray],
    meshes: Sequence[Mesh],
    widths: Widths,
    start: Layers | None,
    run: Run,
    device: torch.device,
) -> tuple[Layers, Progress]:
    """Train on scans, measured in their spacings, and on virtual scans of `meshes`; return the weights."""
    torch.manual_seed(run.seed)
    model = TrainableNetwork(widths, start).to(device)
    pool: deque[Patch] = deque(maxlen=_POOL)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        for _ in range(min(40, 4 * len(scans)) if not pool else int(model.steps) % _CROP_EVERY == 0):
            virtual = meshes and rng.random() < _VIRTUAL
            scan = virtual_scan(meshes, rng) if virtual else scans[int(rng.integers(len(scans)))]
            pool.extend(patches(scan, _SIZES[widths], rng))
        model.steps += 1
        return batch_losses(model, [_retuned(pool[i], rng) for i in rng.integers(len(pool), size=_BATCH)], rng)

    progress = fit(model, losses, run, lr=1.5e-3 if start else 4e-3)
    return model.weights(), progress


def _retuned(patch: Patch, rng: np.random.Generator) -> Patch:
    tuning = patch.tuning._replace(latent_price=rng.uniform(-2, 2), balance=0.1 + 0.7 * rng.random() ** 1.3)
    return patch.mirrored(rng)._replace(tuning=tuning)


def batch_losses(model: TrainableNetwork, batch: list[Patch], rng: np.random.Generator) -> dict[str, Tensor]:
    """Return the terms of the loss, in bits per voxel."""
    sizes = np.array([len(patch.cells) for patch in batch])
    counts = np.concatenate([patch.counts for patch in batch])
    load = np.repeat([patch.load for patch in batch], sizes)
    fullness = np.array([patch.counts.mean() for patch in batch])
    weight = np.repeat(1 / sizes / len(batch), sizes) / np.sqrt(np.maximum(np.repeat(fullness, sizes) / load, 1))
    features, density, bits = _encode(model, batch, weight)

    expected = 1 + model.array(load) * density.clamp(max=8).exp()
    deviance = expected - model.array(counts) * (1 + (expected / model.array(counts.clip(1))).log())
    # Growing hundreds of points per voxel would take all the time, so most patches grow a fraction of theirs.
    limit = np.where(rng.random(len(batch)) < 0.12, 100, 7 * 3 ** rng.random(len(batch)))
    fraction = np.repeat(np.minimum(1, limit / fullness), sizes)
    wanted = np.minimum(model.numpy(expected), 4 * counts + 2 * load)
    grown = np.rint(wanted * fraction).clip(1, 600).astype(np.int64)
    generations = list(model.grow(features, grown))

    price = np.repeat(
        [analysis.usual_price(patch.load) * 2 ** (patch.tuning.latent_price + 0.5) for patch in batch], sizes
    )
    balance = np.repeat([patch.tuning.balance for patch in batch], sizes)
    onward = weight / price * balance * counts / np.clip(counts, 1, _PROBES)
    each = weight / price * wanted / grown
    return {
        "bits": bits * min(1, 0.1 + float(model.steps) / _RATE_WARM_UP),
        "density": deviance @ model.array(_DENSITY_BITS * weight / load),
        **_shape_losses(model, batch, generations, onward, each * (1 - balance), each, rng),
    }


def _encode(model: TrainableNetwork, batch: list[Patch], weight: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """Return the voxels' features and log densities, and the weighted bits of their latent features."""
    occupied, settings, around, blocks, voxels, first_block = [], [], [], [], 0, 0
    for patch in batch:
        occupied.append(patch.window.reshape(-1, 125) >= 0)
        style = analysis.style(patch.load, patch.size, patch.tuning)
        settings.append(network.setting((patch.cells & 7) @ (64, 8, 1), style))
        near = patch.window[:, 1:4, 1:4, 1:4].reshape(-1, 27).astype(np.int64)
        around.append(np.where((near < 0) | (near == len(near)), len(weight), near + voxels))
        blocks.append(patch.block + first_block)
        voxels, first_block = voxels + len(near), first_block + patch.block[-1] + 1
    surroundings, block = [model.array(np.concatenate(part)) for part in (occupied, settings)], np.concatenate(blocks)
    statistics = model.array(np.concatenate([analysis.statistics(p.offsets, p.voxel, p.counts, p.load) for p in batch]))
    bits = []

    def latents(level: str, context: Tensor, log_scales: Tensor) -> Tensor:
        values = model.analyse(level, context, statistics, block)
        weights = weight if level == "voxel" else weight[np.flatnonzero(np.diff(block, prepend=-1))]
        bits.append(_laplace_bits(values + torch.rand_like(values) - 0.5, log_scales).sum(dim=1) @ model.array(weights))
        return values + (values.round() - values).detach()

    messages, *known = model.absorb(surroundings, block, latents)
    messages = model.take(nn.functional.pad(messages, (0, 0, 0, 1)), np.concatenate(around).ravel())
    return *model.synthesise(surroundings, messages.reshape(voxels, -1), *known), bits[0] + bits[1]


def _laplace_bits(values: Tensor, log_scales: Tensor) -> Tensor:
    """Return the code length of the unit interval around each value."""
    rate, size = 1 / (log_scales.clamp(max=3).exp() + 0.04), values.abs()
    inner = size.clamp(max=0.5)
    mass = 1 - 0.5 * ((rate * (inner - 0.5)).exp() + (-rate * (inner + 0.5)).exp())
    return (rate * (size - inner) - mass.log()) / np.log(2)


def _shape_losses(
    model: TrainableNetwork,
    batch: list[Patch],
    generations: list[Generation],
    onward: np.ndarray,
    back: np.ndarray,
    each: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """Return the squared distances both ways, the haze and the error of the shares. The arrays are weights by voxel."""
    starts = np.cumsum([0, *(len(patch.cells) for patch in batch)])
    apart = [patch.cells.clip(-10 * _GAP, 10 * _GAP) + _GAP * i for i, patch in enumerate(batch)]
    centres = np.concatenate(apart).astype(np.float32)
    voxel = np.concatenate([patch.voxel + start for patch, start in zip(batch, starts, strict=False)])
    original = np.concatenate([patch.offsets for patch in batch]) + centres[voxel]
    rank = np.concatenate([patch.rank for patch in batch])
    probes = np.flatnonzero(rank < _PROBES)

    leaves = [np.flatnonzero(generation.counts == 1) for generation in generations]
    home = np.concatenate([generation.voxel[rows] for generation, rows in zip(generations, leaves, strict=True)])
    offsets = [model.take(generation.offsets, rows) for generation, rows in zip(generations, leaves, strict=True)]
    decoded = torch.cat(offsets) + model.array(centres[home])
    to_decoded = nearest(original[probes], model.numpy(decoded))[1][:, 0]
    to_original = nearest(model.numpy(decoded), original)[1][:, 0]
    onward_error = (model.take(decoded, to_decoded) - model.array(original[probes])).square().sum(dim=1)
    back_error = (decoded - model.array(original[to_original])).square().sum(dim=1)
    served = np.split(np.bincount(to_decoded, minlength=len(home)), np.cumsum([len(rows) for rows in leaves]))
    checked = rng.integers(len(home), size=_HAZE_PROBES)
    haze = _haze(model, decoded, checked, original[rank < np.bincount(home)[voxel]])
    return {
        "haze": haze @ model.array(each[home[checked]] * (_HAZE_WEIGHT * len(home) / _HAZE_PROBES)),
        "chamfer": onward_error @ model.array(onward[voxel[probes]]) + back_error @ model.array(back[home]),
        "shares": _share_loss(model, generations, served),
    }


def _haze(model: TrainableNetwork, decoded: Tensor, rows: np.ndarray, original: np.ndarray) -> Tensor:
    """Return how much thicker the decoded surface is around some points than an equally dense original, squared.

    Chamfer distance alone rewards a haze of points wherever the network is unsure of the surface.
    """
    centres, variances = model.numpy(decoded)[rows], []
    for cloud in (decoded, model.array(original)):
        near = nearest(centres, model.numpy(cloud), _HAZE_NEIGHBOURS)[1]
        groups = model.take(cloud, near.ravel()).reshape(*near.shape, 3)
        normals = model.array(plane_normals(model.numpy(groups).astype(np.float64)))
        heights = ((groups - groups.mean(dim=1, keepdim=True)) * normals[:, None]).sum(dim=2)
        variances.append(heights.square().mean(dim=1))
    return (variances[0] - 1.5 * variances[1]).relu()


def _share_loss(model: TrainableNetwork, generations: list[Generation], served: list[np.ndarray]) -> Tensor:
    """Teach each child its part of the original points that its parent's descendants are nearest to."""
    loss = model.array(np.zeros(()))
    below: np.ndarray = np.zeros(0)
    for generation, leaves in reversed(list(zip(generations, served, strict=False))):
        own = np.zeros(len(generation.counts))
        own[generation.counts == 1], own[generation.counts > 1] = leaves, below
        below = np.bincount(generation.parent, own)
        rows = np.flatnonzero(((np.bincount(generation.parent) == FAN_OUT) & (below > 0))[generation.parent])
        target = model.array(FAN_OUT * own[rows] / below[generation.parent[rows]] - 1)
        loss = loss + 0.01 * (model.take(generation.shares, rows)[:, 0] - target).square().sum() / max(len(rows), 1)
    return loss

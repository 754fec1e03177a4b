"""Training of the network that finds road users among the things in a sweep."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from pcctool.completion.scenes.road_users import CLASSES, FEATURES, POINTS, RoadUserNet, upright_view
from pcctool.errors import PcctoolError
from pcctool.training.clutter import random_clutter
from pcctool.training.lidar import cluster_scan, typical_length
from pcctool.training.loop import Progress, Run, fit
from pcctool.training.scanner import Mesh
from pcctool.training.shapes import Shape, unit_mesh

_BATCH, _FRESH, _POOL = 96, 16, 60_000  # a scan costs more than a step on it, so most of a batch is drawn from a pool
_SHARES = (0.22, 0.07, 0.07, 0.12, 0.52)  # of CLASSES
_LEAST_POINTS = 20


def train_road_users(model: RoadUserNet, shapes: Sequence[Shape], run: Run) -> Progress:
    """Train on LiDAR scans of the labelled `shapes` against those of generated clutter."""
    meshes = [[shape.mesh for shape in shapes if shape.label == label] for label in CLASSES[:-1]]
    if not all(meshes):
        raise PcctoolError(f"training needs meshes in folders named {', '.join(map(str, CLASSES[:-1]))}")
    pool, classes = torch.zeros(_POOL, POINTS, FEATURES), torch.zeros(_POOL, dtype=torch.long)
    made = 0

    def losses(rng: np.random.Generator) -> dict[str, torch.Tensor]:
        nonlocal made
        for kind in rng.choice(len(CLASSES), _FRESH, p=_SHARES):
            pool[made % _POOL], classes[made % _POOL] = torch.from_numpy(_example(meshes, kind, rng)), kind
            made += 1
        chosen = torch.from_numpy(rng.integers(min(made, _POOL), size=_BATCH))
        views = pool[chosen]
        views[::2, :, 0] *= -1
        return {"class": functional.cross_entropy(model(views), classes[chosen])}

    return fit(model, losses, run, lr=4e-3)


def _example(meshes: list[list[Mesh]], kind: int, rng: np.random.Generator) -> np.ndarray:
    label = CLASSES[kind]
    for _ in range(1000):
        if label:
            vertices, faces = meshes[kind][rng.integers(len(meshes[kind]))]
            vertices, length = vertices * np.exp(rng.normal(0, 0.06, 3)), typical_length(label, rng)
        else:
            vertices, faces = random_clutter(rng)
            vertices[:, 1] = vertices[:, 1].clip(min=0)
            length = np.ptp(vertices, axis=0).max()
        points, _, hints = cluster_scan(unit_mesh(vertices, faces), label, length, rng)
        if len(points) >= _LEAST_POINTS:
            assert hints.sensor is not None and hints.up is not None and hints.support is not None
            return upright_view(points, hints, hints.sensor @ hints.up - hints.support, rng)
    raise PcctoolError("the meshes are too thin to scan; training needs solid objects")

"""Training of the network that tells scenes from objects."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from pcctool.completion.prepare.frame import canonical_frame, evened
from pcctool.completion.prepare.outliers import Shapeless, trusted_rows
from pcctool.completion.scenes.recogniser import POINTS, SceneNet, glimpse
from pcctool.completion.surface.points import one_per_cell
from pcctool.errors import PcctoolError
from pcctool.training.loop import Progress, Run, fit
from pcctool.training.rooms import random_scene_scan
from pcctool.training.scanner import Mesh, joined, sample_surface
from pcctool.training.sensors import random_scan
from pcctool.training.shapes import unit_mesh

_BATCH, _FRESH, _POOL = 32, 10, 30_000  # a scan costs more than a step on it, so most of a batch is drawn from a pool
_SCENE_SHARE = 0.35


def train_recogniser(model: SceneNet, meshes: list[Mesh], scenes: list[np.ndarray], run: Run) -> Progress:
    """Train on scans of single meshes against virtual scenes and parts of the real `scenes`, each (N, 3)."""
    pool, counts, labels = torch.zeros(_POOL, POINTS, 3, dtype=torch.half), torch.zeros(_POOL, 1), torch.zeros(_POOL)
    made = 0

    def losses(rng: np.random.Generator) -> dict[str, torch.Tensor]:
        nonlocal made
        for _ in range(_FRESH):
            is_scene, slot = rng.random() < _SCENE_SHARE, made % _POOL
            points = _example(meshes, scenes, is_scene, rng)
            pool[slot, : len(points)], counts[slot], labels[slot] = torch.from_numpy(points), len(points), is_scene
            made += 1
        chosen = torch.from_numpy(rng.integers(min(made, _POOL), size=_BATCH))
        signs = torch.from_numpy(rng.choice([1, -1], (_BATCH, 1, 3), p=[0.6, 0.4]))
        logits = model(pool[chosen].float() * signs, torch.arange(POINTS) < counts[chosen])
        return {"scene": functional.binary_cross_entropy_with_logits(logits, labels[chosen])}

    return fit(model, losses, run, lr=1e-3)


def _example(meshes: list[Mesh], scenes: list[np.ndarray], is_scene: bool, rng: np.random.Generator) -> np.ndarray:
    for _ in range(1000):
        if not is_scene:
            points = _object_scan(meshes, rng)
        elif not scenes or rng.random() < 0.8:
            points = random_scene_scan(meshes, rng)
        else:
            scene = scenes[rng.integers(len(scenes))]
            points = scene[rng.integers(len(scene), size=8000)]
            distance = np.linalg.norm(points - points[0], axis=1)
            points = points[distance <= np.quantile(distance, min(1, rng.uniform(0.25, 1.2)))]
        if len(points) > 100 and rng.random() < 0.4:  # fused and thinned scans are evenly dense
            points = points[one_per_cell(points, rng.uniform(0.008, 0.02) * np.ptp(points, axis=0).max())]
        points = points[rng.permutation(len(points))[:POINTS]] @ Rotation.from_quat(rng.normal(size=4)).as_matrix()
        try:
            points = points[trusted_rows(points, rng)]
            return glimpse(points, canonical_frame(evened(points, rng), None), rng)
        except Shapeless:  # this view saw next to nothing
            continue
    raise PcctoolError("the meshes are too thin to scan; training needs solid objects")


def _object_scan(meshes: list[Mesh], rng: np.random.Generator) -> np.ndarray:
    """Real objects are often more intricate than one mesh, so some examples are several pushed into one another."""
    parts = [meshes[index] for index in rng.integers(len(meshes), size=rng.choice([1, 1, 1, 2, 4]))]
    parts = [Mesh(p.vertices * np.exp(rng.normal(0, 0.2, 3)) + rng.normal(0, 0.08, 3), p.faces) for p in parts]
    mesh = unit_mesh(*joined(parts))
    return sample_surface(mesh, POINTS, rng) if rng.random() < 0.06 else random_scan(mesh, rng).points

"""Training examples for GRNet: a virtual scan and the whole surface, both in the scan's canonical frame."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from pcctool.completion.prepare.frame import canonical
from pcctool.errors import PcctoolError
from pcctool.training.scanner import Mesh, outer_surface, random_scan_and_sensor

TRUTH_POINTS = 16_384
_LEAST_POINTS = 50
_FIXED_POINT = 60_000  # int16 steps across a mesh's diagonal


class Batch(NamedTuple):
    scan: Tensor  # (B, N, 3), padded
    mask: Tensor  # (B, N), false for padding
    sensor: Tensor  # (B, 3), zero if unknown
    truth: Tensor  # (B, TRUTH_POINTS, 3)
    diagonal: Tensor  # (B, 1) of the whole object


class Examples:
    """An endless supply of scans of stretched meshes."""

    def __init__(self, meshes: list[Mesh]) -> None:
        self.meshes = meshes
        # One block, filled on first use: thousands of small arrays would fragment the heap.
        self.surfaces = np.empty((len(meshes), 3, TRUTH_POINTS), np.int16)
        self.sampled = np.zeros(len(meshes), bool)

    def batch(self, size: int, rng: np.random.Generator, device: torch.device) -> Batch:
        scans, *rest = zip(*(self._example(rng) for _ in range(size)), strict=True)
        scan = nn.utils.rnn.pad_sequence([torch.from_numpy(scan).float() for scan in scans], batch_first=True)
        mask = torch.arange(scan.shape[1]) < torch.tensor([[len(scan)] for scan in scans])
        parts = scan, mask, *(torch.from_numpy(np.stack(arrays, dtype=np.float32)) for arrays in rest)
        return Batch(*(part.to(device) for part in parts))

    def _example(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        for _ in range(1000):
            index = rng.integers(len(self.meshes))
            vertices, faces = self.meshes[index]
            warp = np.diag(np.exp(rng.normal(0, 0.17, 3)))
            if rng.random() < 0.06:  # not everything stands the way it was modelled
                warp = np.roll(warp, rng.integers(1, 3), axis=1)
            warp /= np.linalg.norm(np.ptp(vertices @ warp, axis=0))
            truth = self._surface(index).T @ (warp / _FIXED_POINT)
            if rng.random() < 0.03:  # an object that is already whole
                scan, eye = truth[: rng.integers(3000, TRUTH_POINTS)], None
            else:
                scan, eye = random_scan_and_sensor(Mesh(vertices @ warp, faces), rng)
            if len(scan) >= _LEAST_POINTS:
                pose = Rotation.from_quat(rng.normal(size=4)).as_matrix()
                frame, scan = canonical(scan @ pose, None if eye is None else eye @ pose, rng)
                sensor = np.zeros(3) if eye is None else frame.to_model(eye @ pose)
                return scan, sensor, frame.to_model(truth @ pose), np.array([1 / frame.size])
        raise PcctoolError("the meshes are too thin to scan; training needs solid objects")

    def _surface(self, index: np.integer) -> np.ndarray:
        if not self.sampled[index]:
            surface = outer_surface(self.meshes[index], TRUTH_POINTS, np.random.default_rng(index))
            self.surfaces[index], self.sampled[index] = np.rint(surface.T * _FIXED_POINT), True
        return self.surfaces[index]

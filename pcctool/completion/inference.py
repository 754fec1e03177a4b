"""Completion with the compact GRNet."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcctool.completion.compact import CompactGRNet
from pcctool.completion.finishing import finished
from pcctool.completion.frame import Frame
from pcctool.completion.scan import Scan
from pcctool.completion.surface import Surface
from pcctool.formats.boxes import Box

_COARSE_POINTS = 10_000
_LEAST_OCCUPANCY = 0.02
_OVERRULES_SENSOR = 0.6
_CHUNK = 2000  # points whose features stay in the CPU's cache


@dataclass(frozen=True)
class CompactCompleter:
    model: CompactGRNet

    def __call__(self, scan: Scan) -> Surface:
        return finished(*self.propose(scan), scan).in_scan(scan.canonical[0])

    @torch.inference_mode()
    def propose(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """Return points (N, 3) in the canonical frame and in random order, and their chances as `refine` rates them."""
        model, (frame, seen) = self.model, scan.canonical
        points = torch.from_numpy(seen[None]).float().to(next(model.parameters()).device)
        mask = torch.ones_like(points[..., 0], dtype=torch.bool)
        sensor = points.new_tensor(np.zeros(3) if scan.sensor is None else frame.to_model(scan.sensor))[None]
        box = model.box(points, mask, sensor)
        volume = model(points, mask, sensor, _guided(box, scan.box, frame) if scan.box else box)

        occupancy = volume.logits.sigmoid()
        uniform = points.new_tensor(scan.rng.random((1, _COARSE_POINTS, 4), np.float32))
        coarse = model.sample(volume, occupancy * (occupancy > _LEAST_OCCUPANCY) * (1 - volume.scan), uniform)
        refined = [model.refine(volume, chunk) for chunk in coarse.split(_CHUNK, dim=1)]
        moved, logits = (torch.cat(parts, dim=1) for parts in zip(*refined, strict=True))
        chances = logits.sigmoid()
        # No return can also mean an occluder or dark paint, so sure points may stay where the sensor saw nothing.
        chances[(volume.image.shadow(moved) <= -1) & (chances[..., 0] < _OVERRULES_SENSOR)] = 0
        order = scan.rng.permutation(_COARSE_POINTS)
        return moved[0].double().cpu().numpy()[order], chances[0].cpu().numpy()[order]


def _guided(predicted: Tensor, box: Box, frame: Frame) -> Tensor:
    """Centre the predicted box on the user's. People draw boxes loosely, so theirs only limits its size."""
    centre = predicted.new_tensor(frame.to_model(box.centre))
    limit = predicted.new_tensor(np.abs(frame.axes @ box.axes.T) @ box.size / (2 * frame.size))
    half = (predicted - centre).abs().amax(1, keepdim=True).clamp(0.75 * limit, limit)
    return torch.cat([centre - half, centre + half], dim=1)

"""Completion with the compact GRNet: from its probabilities to one crisp surface."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcctool.completion.compact import CompactGRNet
from pcctool.completion.frame import Frame
from pcctool.completion.scan import Scan
from pcctool.completion.surface import Surface, one_per_cell
from pcctool.formats.boxes import Box
from pcctool.ops.neighbours import nearest


@dataclass(frozen=True)
class CompactCompleter:
    model: CompactGRNet

    @torch.inference_mode()
    def __call__(self, scan: Scan) -> Surface:
        frame, seen = scan.canonical
        model, device = self.model, next(self.model.parameters()).device
        points = torch.from_numpy(seen[None]).float().to(device)
        mask = torch.ones(points.shape[:2], dtype=torch.bool, device=device)
        sensor = points.new_tensor(np.zeros(3) if scan.sensor is None else frame.to_model(scan.sensor))[None]
        box = model.box(points, mask, sensor)
        volume = model(points, mask, sensor, _guided(box, scan.box, frame) if scan.box else box)
        weights = volume.logits.sigmoid()
        uniform = torch.from_numpy(scan.rng.random((1, 12000, 4), np.float32)).to(device)
        new = model.sample(volume, weights * (weights > 0.05) * (1 - volume.scan), uniform)
        new, logits = model.refine(volume, model.refine(volume, new)[0])
        surface = Surface(new[0].double().cpu().numpy(), logits[0, :, 1].sigmoid().cpu().numpy())
        surface = surface.take((surface.confidence > 0.3) & (nearest(surface.points, seen)[0][:, 0] > 0.008))
        return surface.take(one_per_cell(surface.points, 0.004)).in_scan(frame)


def _guided(predicted: Tensor, box: Box, frame: Frame) -> Tensor:
    """Centre the predicted box on the user's. People draw boxes loosely, so theirs only limits its size."""
    centre = predicted.new_tensor(frame.to_model(box.centre))
    limit = predicted.new_tensor(np.abs(frame.axes @ box.axes.T) @ box.size / (2 * frame.size))
    half = (predicted - centre).abs().amax(1, keepdim=True).clamp(0.75 * limit, limit)
    return torch.cat([centre - half, centre + half], dim=1)

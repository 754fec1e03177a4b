"""Completion with version 1 weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pcctool.completion.compact.version1.finishing import finished
from pcctool.completion.compact.version1.network import PointGRNet
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scan import Scan
from pcctool.completion.surface.points import NewPoints
from pcctool.formats.boxes import Box

_COARSE_POINTS = 10_000
_LEAST_OCCUPANCY = 0.02
_OVERRULES_SENSOR = 0.6
_CHUNK = 2000  # points whose features stay in the CPU's cache


@dataclass(frozen=True)
class PointCompleter:
    model: PointGRNet
    batch_size: int = 1

    def __call__(self, scans: Sequence[Scan]) -> Iterator[NewPoints]:
        for first in range(0, len(scans), self.batch_size):
            batch = scans[first : first + self.batch_size]
            for scan, proposal in zip(batch, self.propose(batch), strict=True):
                yield finished(*proposal, scan).in_scan(scan.canonical.frame)

    @torch.inference_mode()
    def propose(self, scans: Sequence[Scan]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each scan's new points (N, 3), canonical and in random order, and their chances from `refine`."""
        model, seen = self.model, [scan.canonical.points for scan in scans]
        points, mask = self._batch(seen), self._batch([np.ones(len(cloud)) for cloud in seen]) > 0
        sensor = self._batch([_sensor(scan) for scan in scans])
        box = model.box(points, mask, sensor)
        for item, scan in enumerate(scans):
            if scan.hints.box:
                box[item] = _guided(box[item], scan.hints.box, scan.canonical.frame)
        volume = model(points, mask, sensor, box)

        occupancy = volume.logits.sigmoid()
        uniform = self._batch([scan.rng.random((_COARSE_POINTS, 4), np.float32) for scan in scans])
        coarse = model.sample(volume, occupancy * (occupancy > _LEAST_OCCUPANCY) * (1 - volume.scan), uniform)
        chunks = coarse.split(_CHUNK if coarse.is_cpu else _COARSE_POINTS, dim=1)
        moved, logits = (torch.cat(parts, 1) for parts in zip(*(model.refine(volume, c) for c in chunks), strict=True))
        chances = logits.sigmoid()
        # No return can also mean an occluder or dark paint, so sure points may stay where the sensor saw nothing.
        chances[(volume.image.shadow(moved) <= -1) & (chances[..., 0] < _OVERRULES_SENSOR)] = 0
        orders = [scan.rng.permutation(_COARSE_POINTS) for scan in scans]
        results = zip(orders, moved.cpu().double().numpy(), chances.cpu().numpy(), strict=False)
        return [(points[order], chances[order]) for order, points, chances in results]

    def _batch(self, arrays: list[np.ndarray]) -> Tensor:
        """Stack arrays, padded with zeros. A short batch repeats its last, as rounding can depend on a batch's size."""
        items = [torch.from_numpy(array).float() for array in arrays + arrays[-1:] * (self.batch_size - len(arrays))]
        return nn.utils.rnn.pad_sequence(items, batch_first=True).to(next(self.model.parameters()).device)


def _sensor(scan: Scan) -> np.ndarray:
    return np.zeros(3) if scan.hints.sensor is None else scan.canonical.frame.to_model(scan.hints.sensor)


def _guided(predicted: Tensor, box: Box, frame: Frame) -> Tensor:
    """Centre a predicted box (2, 3) on the user's. People draw boxes loosely, so theirs only limits its size."""
    centre = predicted.new_tensor(frame.to_model(box.centre))
    limit = predicted.new_tensor(np.abs(frame.axes @ box.axes.T) @ box.size / (2 * frame.size))
    half = (predicted - centre).abs().amax(0).clamp(0.75 * limit, limit)
    return torch.stack([centre - half, centre + half])

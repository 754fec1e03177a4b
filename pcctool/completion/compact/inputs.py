"""Scans and their hints as the tensors that the compact GRNet takes, in each scan's canonical frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcctool.completion.compact.shadows import FINEST_PITCH
from pcctool.completion.labels import LABELS
from pcctool.completion.scan import Scan
from pcctool.completion.symmetry.mirrors import find_mirrors

CONTEXT = 16 + len(LABELS)
_RAY_GAP = 0.33  # N points of one view are about this far apart, times their diagonal over the root of N


class Inputs(NamedTuple):
    points: Tensor  # (B, N, 3), padded with repeats
    normals: Tensor  # (B, N, 3), zero where unknown
    mask: Tensor  # (B, N), false for padding
    sensor: Tensor  # (B, 3), zero if unknown
    pitch: Tensor  # (B, 1) of the sensor's depth image
    support: Tensor  # (B, 4): a plane's upward normal and offset, zero if unknown
    box: Tensor  # (B, 3): half the sides of the user's box, zero if there is none
    context: Tensor  # (B, CONTEXT), see `_context`
    planes: Tensor  # (B, K, 4) candidates for mirror planes, or zeros
    clues: Tensor  # (B, K, CLUES) about them

    @property
    def new_shares(self) -> Tensor:
        """The share (B, K) of each plane's images that lie off the scan."""
        return self.clues[..., 0] ** 2


class PackedInputs(NamedTuple):
    """`Inputs` without the padding, which would be most of what travels to a GPU."""

    rows: Tensor  # (M, 6) points and normals, scan after scan
    counts: Tensor  # (B, 1)
    longest: int
    hints: list[Tensor]  # the other fields of `Inputs`

    @classmethod
    def of(cls, scans: Sequence[Scan]) -> "PackedInputs":
        rows = [np.hstack(scan.canonical[1:], dtype=np.float32) for scan in scans]
        hints = [torch.from_numpy(np.array(column, np.float32)) for column in zip(*map(_hints, scans), strict=True)]
        counts = [len(part) for part in rows]
        return cls(torch.from_numpy(np.concatenate(rows)), torch.tensor(counts)[:, None], max(counts), hints)

    def to(self, device: torch.device) -> "PackedInputs":
        rows, counts, *hints = (part.to(device, non_blocking=True) for part in (self.rows, self.counts, *self.hints))
        return PackedInputs(rows, counts, self.longest, hints)

    def padded(self) -> Inputs:
        counts, places = self.counts, torch.arange(self.longest, device=self.rows.device)
        points, normals = self.rows[counts.cumsum(0) - counts + places % counts].chunk(2, dim=-1)
        return Inputs(points.contiguous(), normals.contiguous(), places < counts, *self.hints)


def _hints(scan: Scan) -> tuple[np.ndarray, ...]:
    (frame, points, normals), hints = scan.canonical, scan.hints
    sensor = np.zeros(3) if hints.sensor is None else frame.to_model(hints.sensor)
    pitch = max(FINEST_PITCH, _RAY_GAP * np.linalg.norm(np.ptp(points, axis=0)) / np.sqrt(len(scan.points)))
    support = np.zeros(4)
    if hints.up is not None and hints.support is not None:
        support = np.append(frame.axes @ hints.up, (frame.origin @ hints.up - hints.support) / frame.size)
    box = np.abs(frame.axes @ hints.box.axes.T) @ hints.box.size / (2 * frame.size) if hints.box else np.zeros(3)
    up = np.zeros(3) if hints.up is None else frame.axes @ hints.up
    sideways = frame.axes @ hints.box.axes[1] if hints.box else np.zeros(3)
    mirrors = find_mirrors(points, normals, sensor, up, sideways)
    return sensor, np.array([pitch]), support, box, _context(scan, sensor, up, support), *mirrors


def _context(scan: Scan, sensor: np.ndarray, up: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Return the hints as one vector, in which zeros mean "unknown"."""
    (frame, points, _), hints = scan.canonical, scan.hints
    distance = np.linalg.norm(sensor)
    towards_sensor, nearness = (sensor / distance, min(1 / distance, 2)) if distance else (sensor, 0)
    front = frame.axes @ hints.box.axes[0] if hints.box else np.zeros(3)
    # Scans carry no unit, but a sensor's height over the ground tells a car from a mug.
    sensor_height = np.arcsinh(sensor @ support[:3] + support[3]) if distance else 0
    flags = [scan.normals is not None, support.any(), hints.box is not None]
    numbers = [nearness, sensor_height, min(3 * support[3], 3), np.log(len(points) / 2000) / 2]
    return np.concatenate([towards_sensor, up, front, numbers, flags, [hints.label == label for label in LABELS]])

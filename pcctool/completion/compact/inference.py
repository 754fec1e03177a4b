"""Completion with the compact GRNet: from scans to fields of signed distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pcctool.completion.compact.inputs import PackedInputs
from pcctool.completion.compact.network import CompactGRNet, Volume
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scan import BOX_SLACK, Scan
from pcctool.completion.surface.field import DIAGONAL, Field
from pcctool.completion.surface.finish import FINE, lidar_finish

_BAND = 0.016  # of the object's diagonal: the MLP corrects the distances that are this small
_TRUSTED = 0.5  # a mirror plane that is rated above this shapes the surface directly
_TILTED = 0.1  # the sine from which a mirror plane would put images under the support
_CHUNK = 2000  # points whose features stay in the CPU's cache


@dataclass(frozen=True)
class CompactCompleter:
    model: CompactGRNet
    batch_size: int = 1

    def __call__(self, scans: Sequence[Scan]) -> Iterator[Field]:
        for first in range(0, len(scans), self.batch_size):
            yield from self.fields(scans[first : first + self.batch_size])

    @torch.inference_mode()
    def fields(self, scans: Sequence[Scan]) -> list[Field]:
        if self.model.architecture.boxed:
            scans = [replace(scan, normals=None, headed=True) for scan in scans]
        # A short batch repeats its last scan, as rounding can depend on a batch's size.
        padded = [*scans, *[scans[-1]] * (self.batch_size - len(scans))]
        inputs = PackedInputs.of(padded).to(next(self.model.parameters()).device).padded()
        outline = self.model.outline(inputs)
        volume = self.model(inputs, outline)
        diagonals = outline.box.diff(dim=1).norm(dim=-1).flatten().tolist()
        tilts = (outline.images.planes * inputs.support[:, None])[..., :3].sum(-1).abs()
        trusted = ((outline.images.trust > _TRUSTED) & (tilts < _TILTED)).cpu().numpy()
        planes = outline.images.planes.cpu().numpy()
        return [
            self._field(scan, volume.item(i), diagonals[i], inputs.support[i], inputs.box[i], planes[i, trusted[i]])
            for i, scan in enumerate(scans)
        ]

    def _field(
        self, scan: Scan, volume: Volume, diagonal: float, support: Tensor, box: Tensor, planes: np.ndarray
    ) -> Field:
        cell, centre, half = diagonal / DIAGONAL, volume.centre.flatten(), volume.half.flatten()
        counts = (half / cell).ceil().long().tolist()
        offsets = [cell * torch.arange(-count, count + 1, device=centre.device) for count in counts]
        lines = [offset + middle for offset, middle in zip(offsets, centre, strict=True)]
        distances = _resampled(volume.distances[0], [offset / side for offset, side in zip(offsets, half, strict=True)])

        # The MLP is asked about the lattice's vertices around the coarse points.
        near = self.model.coarse_points(volume, _BAND * diagonal)[1].view(volume.distances.shape[1:])
        x, y, z = (
            ((offset / side + 1) * (volume.size / 2) + 0.5).long().clamp(0, volume.size - 1)
            for offset, side in zip(offsets, half, strict=True)
        )
        rows = (near[x][:, y][:, :, z] & (distances.abs() < _BAND * diagonal)).nonzero(as_tuple=True)
        points = torch.stack([line[row] for line, row in zip(lines, rows, strict=True)], 1)
        confidence = torch.zeros_like(distances)
        if len(points):
            chunks = points[None].split(_CHUNK if points.is_cpu else len(points), dim=1)
            refined, logits = (
                torch.cat(parts, 1)[0] for parts in zip(*(self.model.refine(volume, c) for c in chunks), strict=True)
            )
            distances[rows], confidence[rows] = refined, logits.sigmoid()

        x, y, z = lines[0][:, None, None], lines[1][:, None], lines[2]
        if support.any():
            distances = distances.maximum(-(x * support[0] + y * support[1] + z * support[2] + support[3]))
        if box.any():
            for line, side in zip((x, y, z), box, strict=True):
                distances = distances.maximum(line.abs() - BOX_SLACK * side)
        frame, corner = scan.canonical.frame, np.array([line[0].item() for line in lines])
        lattice = Frame(frame.to_scan(corner), frame.axes, frame.size * cell)
        mirrors = np.column_stack([planes[:, :3], (planes[:, 3] - planes[:, :3] @ corner) / cell])
        finish = lidar_finish(scan.hints.label) if self.model.architecture.boxed else FINE
        return Field(lattice, (distances / cell).cpu().numpy(), confidence.cpu().numpy(), mirrors, finish)


def _resampled(grid: Tensor, lines: list[Tensor]) -> Tensor:
    """Interpolate a grid (S, S, S) at every combination of three lines of places, one axis at a time."""
    size = len(grid)
    for line in lines:
        index = ((line + 1) * (size / 2) - 0.5).clamp(0, size - 1)
        weights = (1 - (index[:, None] - torch.arange(size, device=line.device)).abs()).relu()
        grid = torch.tensordot(grid, weights, dims=([0], [1]))
    return grid

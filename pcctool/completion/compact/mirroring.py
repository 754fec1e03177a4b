"""Mirror images of a scan, as far as the network trusts their planes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pcctool.completion.compact.inputs import Inputs
from pcctool.completion.compact.layers import density
from pcctool.completion.symmetry.mirrors import CLUES

SUMMARY = 14  # numbers in `Images.summary`
_BREAK_EVEN = 0.35  # the share of right points from which an image helps
_SAME_COSINE = 0.9  # the second plane is less like the first than this


def mirrored(points: Tensor, planes: Tensor) -> Tensor:
    """Mirror points (..., N, 3) in planes (..., 4)."""
    normals, offsets = planes[..., None, :3], planes[..., None, 3:]
    return points - 2 * ((points * normals).sum(-1, keepdim=True) - offsets) * normals


class Images(NamedTuple):
    """A batch of scans, each mirrored in its two best planes."""

    planes: Tensor  # (B, 2, 4)
    points: Tensor  # (B, 2, N, 3)
    trust: Tensor  # (B, 2), zero where there is no plane

    def summary(self, inputs: Inputs) -> Tensor:
        """Return each image's trust, and how far it reaches beyond the scan on each side: (B, SUMMARY)."""
        half = inputs.points.abs().amax(1, keepdim=True)
        beyond = torch.cat([self.points.amax(2) - half, -self.points.amin(2) - half], -1).clamp(0, 1)
        return (self.trust[..., None] * nn.functional.pad(8 * beyond, (0, 1), value=1)).flatten(1)

    def gridded(self, mask: Tensor, centre: Tensor, half: Tensor, size: int) -> list[Tensor]:
        """Return a grid of the first image, and one of the second with its own image in the first plane."""
        images = (*self.points.unbind(1), mirrored(self.points[:, 1], self.planes[:, 0]))
        first, second, both = (density((points - centre) / half, size, mask).log1p() for points in images)
        trust, second_trust = self.trust[..., None, None, None].unbind(1)
        return [trust * first, second_trust * second.maximum(trust * both)]


class MirrorJudge(nn.Module):
    """Rates each candidate plane, beside its rivals, by the share of its new points that are on the true surface."""

    WIDTH = 64

    def __init__(self) -> None:
        super().__init__()
        width = self.WIDTH
        self.alone = nn.Sequential(nn.Linear(CLUES, width), nn.SiLU(), nn.Linear(width, width), nn.ReLU())
        self.compared = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, inputs: Inputs) -> Tensor:
        """Return logits (B, K)."""
        features = self.alone(4 * inputs.clues - 1) * inputs.planes.any(-1, keepdim=True)
        return self.compared(torch.cat([features, features.amax(1, keepdim=True).expand_as(features)], -1))[..., 0]


def best_images(inputs: Inputs, logits: Tensor) -> Images:
    """Choose the plane that is expected to add the most, and the best of those that differ from it."""
    planes = inputs.planes
    trust = logits.detach().sigmoid() * planes.any(-1)
    gain = (inputs.new_shares * (trust - _BREAK_EVEN)).where(planes.any(-1), -1)
    first = gain.argmax(1, keepdim=True)
    differs = (planes * planes.take_along_dim(first[..., None], 1))[..., :3].sum(-1).abs() < _SAME_COSINE
    second = gain.where(differs, -2).argmax(1, keepdim=True)
    chosen = planes.take_along_dim(torch.cat([first, second], 1)[..., None], 1)
    trust = torch.cat([trust.gather(1, first), (trust * differs).gather(1, second)], 1)
    return Images(chosen, mirrored(inputs.points[:, None], chosen), trust)

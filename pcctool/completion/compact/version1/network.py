"""The compact GRNet of version 1 weights files. It predicts points, in a scan's canonical frame.

Its stages are GRNet's: Gridding, a 3D U-Net, Gridding Reverse, coarse sampling, Cubic Feature Sampling and an offset
MLP. The grid is stretched over a box predicted for the whole object, so mirror images about its centre show the U-Net
what a symmetric object would look like from behind. The scan's shadow, mirrored too, shows where it cannot be.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcctool import ops
from pcctool.completion.compact.layers import (
    MIRRORS,
    Attention,
    Overview,
    Residual,
    activated,
    cell_centroids,
    density,
    interpolate,
    look_up,
    vertices,
    with_mirrors,
)
from pcctool.completion.compact.shadows import DepthImage

RADII = (0.01, 0.02, 0.04)  # of the object's diagonal: the MLP rates the chance of true surface within each


@dataclass(frozen=True)
class Architecture:
    """Sizes of the network. Each tuple runs over the U-Net's levels: 1/2, 1/4 and 1/8 of the grid."""

    grid: int = 40
    widths: tuple[int, int, int] = (16, 48, 128)
    blocks: tuple[int, int, int] = (1, 2, 3)  # convolutions, convolutions, attention layers
    hidden: int = 128


class Volume(NamedTuple):
    """What the U-Net makes of a batch of scans."""

    centre: Tensor  # (B, 1, 3) of the grid
    half: Tensor  # (B, 1, 3) half of its sides
    scan: Tensor  # (B, S, S, S) occupancy of the input
    logits: Tensor  # (B, S, S, S) occupancy of the whole surface
    centroids: Tensor  # (B, 4, S, S, S), see `cell_centroids`
    image: DepthImage
    maps: tuple[Tensor, ...]

    def to_grid(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.half


class BoxNet(Overview):
    """Predicts the whole object's bounding box from a scan."""

    def __init__(self) -> None:
        super().__init__()
        self.sensor = nn.Linear(3, self.WIDTH, bias=False)
        self.growth = nn.Sequential(nn.Linear(self.WIDTH, self.WIDTH), nn.ReLU(), nn.Linear(self.WIDTH, 6))

    def forward(self, points: Tensor, mask: Tensor, sensor: Tensor) -> Tensor:
        """Return the box's low and high corners, (B, 2, 3)."""
        features, half = self.describe(points, mask)
        growth = 0.03 * self.growth(features + self.sensor(functional.normalize(sensor))).view(-1, 2, 3)
        return (half + growth + 10 * growth.relu() ** 2) * half.new_tensor([[-1], [1]])


class PointGRNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        (fine, middle, coarse), blocks, hidden = architecture.widths, architecture.blocks, architecture.hidden
        self.box = BoxNet()
        self.down_fine = activated(nn.Conv3d(2 * len(MIRRORS), fine, 2, 2, bias=False))
        self.down_middle = nn.Sequential(activated(nn.Conv3d(fine, middle, 2, 2, bias=False)), Residual(middle))
        self.down_coarse = activated(nn.Conv3d(middle, coarse, 2, 2, bias=False))
        self.sensor = nn.Linear(3, coarse, bias=False)
        self.attention = Attention(coarse, architecture.grid // 8, blocks[2])
        self.up_middle = activated(nn.ConvTranspose3d(coarse, middle, 2, 2, bias=False))
        self.middle = nn.Sequential(*(Residual(middle) for _ in range(blocks[1])))
        self.up_fine = activated(nn.ConvTranspose3d(middle, fine, 2, 2, bias=False))
        self.fine = nn.Sequential(*(Residual(fine) for _ in range(blocks[0])))
        self.occupancy = nn.Linear(fine, 8)
        self.summary = nn.Conv3d(coarse, 16, 1)
        self.mlp = nn.Sequential(
            nn.Linear(fine + middle + 16 + 4 + 5 * len(MIRRORS) + 9, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden // 2),
            nn.SiLU(),
            nn.Linear(hidden // 2, 3 + len(MIRRORS) + 1 + len(RADII)),
        )
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, points: Tensor, mask: Tensor, sensor: Tensor, box: Tensor) -> Volume:
        """Gridding and the U-Net over `box` (B, 2, 3).

        Padding in `points` (B, N, 3) is false in `mask`, and `sensor` (B, 3) is zero where its place is not known.
        """
        size = self.architecture.grid
        centre, half = box.mean(1, keepdim=True), 0.53 * box.diff(dim=1).abs() + 0.035
        image = DepthImage.of(points, mask, sensor)
        points = (points - centre) / half
        scan = (density(points, size, mask) / 1.5).tanh()
        shadow = image.shadow(vertices(size, points.device) * half + centre).view_as(scan)
        fine = self.down_fine(with_mirrors(scan, 0.3 * shadow))
        middle = self.down_middle(fine)
        view = self.sensor(functional.normalize(sensor))
        coarse = self.attention(self.down_coarse(middle) + view[..., None, None, None], half[:, 0].log() + 1.5)
        middle = self.middle(middle + self.up_middle(coarse))
        fine = self.fine(fine + self.up_fine(middle))
        children = self.occupancy(fine.permute(0, 2, 3, 4, 1)).unflatten(-1, (2, 2, 2))
        logits = children.permute(0, 1, 4, 2, 5, 3, 6).reshape(scan.shape) + 3 * scan - 3
        return Volume(
            centre, half, scan, logits, cell_centroids(points, mask, size), image, (fine, middle, self.summary(coarse))
        )

    def sample(self, volume: Volume, weights: Tensor, uniform: Tensor) -> Tensor:
        """Gridding Reverse of `weights` (B, S, S, S), then coarse sampling: (B, N, 3) points.

        Cells are drawn in proportion to their weight, and their points jittered, by `uniform` (B, N, 4) from 0 to 1.
        """
        size, count = weights.shape[-1], uniform.shape[1]
        points, valid = ops.gridding_reverse(weights)
        for axis in (1, 2, 3):
            weights = weights + weights.roll(1, axis)
        total = (weights.flatten(1) * valid).double().cumsum(1)
        draws = (torch.arange(count, device=uniform.device) + uniform[..., 3].double()) / count * total[:, -1:]
        cells = torch.searchsorted(total, draws).clamp_(max=size**3 - 1)
        points = points.gather(1, cells[..., None].expand(-1, -1, 3)) + 2 * uniform[..., :3] / size
        return points * volume.half + volume.centre

    def refine(self, volume: Volume, points: Tensor) -> tuple[Tensor, Tensor]:
        """Move points (B, N, 3) to the nearest surface. Also return a logit (B, N, 3) for each of `RADII`."""
        size, place = self.architecture.grid, volume.to_grid(points)
        signs = place.new_tensor(MIRRORS)
        images = place[:, :, None] * signs
        moments = look_up(images.flatten(1, 2), volume.centroids).unflatten(1, images.shape[1:3])
        mass = moments[..., 3:]
        pulls = (moments[..., :3] - mass * images) * signs * (size / 2) / (mass + 0.01)  # to each image, in cells
        features = [interpolate(place, features) for features in volume.maps]
        features += [_value_and_slope(place, volume.logits.detach()), pulls.flatten(2), mass.flatten(2).sqrt()]
        features += [place, volume.half.log().expand_as(place) + 1.5]
        shadows = volume.image.shadow(images.flatten(1, 2) * volume.half + volume.centre).view(images.shape[:3])
        features += [shadows, functional.normalize(volume.image.sensor)[:, None].expand_as(place)]
        offset, trust, logits = self.mlp(torch.cat(features, -1)).split([3, len(MIRRORS) + 1, len(RADII)], -1)
        offset = offset + (trust.softmax(-1)[..., 1:, None] * pulls).sum(2)
        return points + offset * volume.half * (2 / size), logits


def _value_and_slope(place: Tensor, grid: Tensor) -> Tensor:
    """Return a grid's value at each place and its central differences along the three axes: (B, N, 4)."""
    steps = torch.eye(3, device=place.device) * (2 / grid.shape[-1])
    around = place[:, :, None] + torch.cat([steps, -steps])
    values = look_up(around.flatten(1, 2), grid[:, None] + 8).unflatten(1, around.shape[1:3]).squeeze(-1)
    return torch.cat([values.mean(-1, keepdim=True) - 6, values[..., :3] - values[..., 3:]], -1) / 2

"""The compact GRNet that ships with pcctool. It predicts a solid, as the signed distance to its surface.

Its stages are GRNet's. Gridding puts the scan on a grid that is stretched over the whole object's box, and a 3D U-Net
gives a distance at every vertex. Gridding Reverse turns those into coarse points on the surface. Around them, Cubic
Feature Sampling and an MLP correct the distance and rate it. Distances are in the canonical frame, negative inside.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pcctool import ops
from pcctool.completion.compact.inputs import CONTEXT, Inputs
from pcctool.completion.compact.layers import (
    MirrorMix,
    Overview,
    Residual,
    Transformer,
    activated,
    density,
    grid_line,
    interpolate,
    look_up,
)
from pcctool.completion.compact.mirroring import SUMMARY, Images, MirrorJudge, best_images
from pcctool.completion.compact.onednn import Conv3d, Linear
from pcctool.completion.compact.shadows import DepthImage, along

DISTANCE_UNIT = 0.02  # the distance that an output of 1 stands for
_SCAN_GRIDS = 3  # the scan's density, which side of it is solid, and its shadow
_INPUT_GRIDS = _SCAN_GRIDS + 2  # and its mirror images
_GRID_MARGIN, _GRID_SLACK = 0.035, 1.06  # the grid reaches this far beyond the box, enlarged so much


@dataclass(frozen=True)
class Architecture:
    """Sizes of the network. Each tuple runs over the U-Net's levels: 1/2, 1/4 and 1/8 of the grid."""

    grid: int = 48
    widths: tuple[int, int, int] = (32, 64, 192)
    blocks: tuple[int, int, int] = (1, 2, 6)  # convolutions going up, convolutions each way, attention layers
    hidden: int = 96
    boxed: bool = False  # whether it is for road users in labelled boxes alone

    @classmethod
    def scaled(cls, scale: int) -> "Architecture":
        """Return the shipped sizes for a scale of 1, and larger ones above that. Scale 2 takes 12 MB."""
        more = scale - 1
        widths = (32 + 16 * more, 64 + 16 * more, 192 + 64 * more)
        return cls(48 + 16 * more, widths, (1 + more, 2 + more // 2, 6 + more), 96 + 32 * more)


class Outline(NamedTuple):
    """What is made of a batch of scans before they are put on a grid."""

    plane_logits: Tensor  # (B, K), see `MirrorJudge`
    images: Images
    summary: Tensor  # (B, SUMMARY) of the images
    box: Tensor  # (B, 2, 3) low and high corners of the whole object


class Volume(NamedTuple):
    """What the U-Net makes of a batch of scans."""

    centre: Tensor  # (B, 1, 3) of the grid
    half: Tensor  # (B, 1, 3) half of its sides
    distances: Tensor  # (B, S, S, S)
    grids: Tensor  # (B, C, S, S, S) the U-Net's input
    features: Tensor  # (B, C, S/2, S/2, S/2)

    @property
    def size(self) -> int:
        return self.distances.shape[-1]

    def to_grid(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.half

    def from_grid(self, places: Tensor) -> Tensor:
        return places * self.half + self.centre

    def onto_surface(self, points: Tensor) -> Tensor:
        """Move points (B, N, 3) down the slope of the U-Net's distances, towards their zero."""
        steps = torch.eye(3, device=points.device) * (DISTANCE_UNIT / 4)
        around = self.to_grid((points[:, :, None] + torch.cat([steps, -steps])).flatten(1, 2))
        values = look_up(around, self.distances[:, None], "border").view(len(points), -1, 2, 3)
        slopes = (values[:, :, 0] - values[:, :, 1]) / (DISTANCE_UNIT / 2)
        return points - values.mean((2, 3))[..., None] * slopes / slopes.square().sum(-1, keepdim=True).clamp(min=0.5)

    def item(self, index: int) -> "Volume":
        return Volume(*(tensor[index : index + 1] for tensor in self))


class BoxNet(Overview):
    """Predicts the whole object's bounding box from a scan."""

    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Linear(CONTEXT + SUMMARY, 2 * self.WIDTH, bias=False)
        self.growth = nn.Sequential(nn.Linear(self.WIDTH, self.WIDTH), nn.ReLU(), nn.Linear(self.WIDTH, 6))

    def forward(self, inputs: Inputs, context: Tensor) -> Tensor:
        """Return the box's low and high corners, (B, 2, 3): the user's, where there is one."""
        before, after = self.context(context).chunk(2, dim=1)
        features, half = self.describe(inputs.points, inputs.mask, before)
        growth = 0.03 * self.growth(features + after).float().view(-1, 2, 3)
        given = inputs.box[:, None]
        below, above = given.where(given > 0, half + growth + 10 * growth.relu() ** 2).unbind(1)
        return torch.stack([-below, above], 1)


class CompactGRNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        (fine, middle, coarse), blocks, hidden = architecture.widths, architecture.blocks, architecture.hidden
        self.mirrors = MirrorJudge()
        self.box = None if architecture.boxed else BoxNet()
        self.context = nn.Sequential(Linear(CONTEXT + 3 + SUMMARY, coarse), nn.SiLU(), Linear(coarse, coarse + middle))
        self.down_fine = activated(Conv3d(_INPUT_GRIDS, fine, 2, 2, bias=False))
        self.down_middle = activated(Conv3d(fine, middle, 2, 2, bias=False))
        self.encoder = nn.Sequential(MirrorMix(middle), *(Residual(middle) for _ in range(blocks[1])))
        self.down_coarse = activated(Conv3d(middle, coarse, 2, 2, bias=False))
        self.bottleneck = Transformer(coarse, blocks[2])
        self.up_middle = Linear(coarse, 8 * middle)
        self.decoder = nn.Sequential(MirrorMix(middle), *(Residual(middle) for _ in range(blocks[1])))
        self.up_fine = Linear(middle, 8 * fine)
        self.fine = nn.Sequential(*(Residual(fine) for _ in range(blocks[0])))
        self.distance = Linear(fine, 8)
        self.mlp = nn.Sequential(
            Linear(fine + _INPUT_GRIDS + 4, hidden),
            nn.SiLU(),
            Linear(hidden, hidden),
            nn.SiLU(),
            Linear(hidden, 2),
        )
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def outline(self, inputs: Inputs) -> Outline:
        logits = self.mirrors(inputs)
        images = best_images(inputs, logits)
        summary = images.summary(inputs)
        given = torch.stack([-inputs.box, inputs.box], 1)
        box = self.box(inputs, torch.cat([inputs.context, summary], 1)) if self.box else given
        return Outline(logits, images, summary, box)

    def forward(self, inputs: Inputs, outline: Outline, size: int | None = None) -> Volume:
        """Gridding and the U-Net over the outline's box. The grid's side, a multiple of 8, may differ in training."""
        box, size = outline.box.detach(), size or self.architecture.grid
        centre, half = box.mean(1, keepdim=True), _GRID_SLACK / 2 * box.diff(dim=1).abs() + _GRID_MARGIN
        with torch.autocast(box.device.type, enabled=False):
            channels = _gridded(inputs, centre, half, size) + outline.images.gridded(inputs.mask, centre, half, size)
        grids = torch.stack(channels, -1).permute(0, 4, 1, 2, 3)
        distances, features = self.unet(grids, torch.cat([inputs.context, half[:, 0].log() + 1.5, outline.summary], 1))
        return Volume(centre, half, DISTANCE_UNIT * distances, grids, features)

    def unet(self, grids: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        context = self.context(context)[..., None, None, None]
        coarse_context, middle_context = context.split([*self.architecture.widths[:0:-1]], dim=1)
        fine = self.down_fine(grids)
        middle = self.encoder(self.down_middle(fine) + middle_context)
        coarse = self.bottleneck(self.down_coarse(middle) + coarse_context)
        middle = self.decoder(middle + _as_children(self.up_middle, coarse))
        fine = self.fine(fine + _as_children(self.up_fine, middle))
        return _as_children(self.distance, fine)[:, 0].float(), fine.float()

    def coarse_points(self, volume: Volume, reach: float) -> tuple[Tensor, Tensor]:
        """Gridding Reverse: a point (B, S^3, 3) for each cell, and whether it is within `reach` of the surface."""
        places, near = ops.gridding_reverse((reach - volume.distances.detach().abs()).relu())
        return volume.from_grid(places + 1 / volume.size), near

    def refine(self, volume: Volume, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance (B, N) at points (B, N, 3), and the logit that true surface is within 1% of each."""
        places = volume.to_grid(points)
        with torch.autocast(points.device.type, enabled=False):
            rough = look_up(places, volume.distances[:, None], "border")[..., 0]
            scan, images = look_up(places, volume.grids, "border").tensor_split([_SCAN_GRIDS], dim=-1)
            features = [interpolate(places, volume.features), scan, rough.detach()[..., None] / DISTANCE_UNIT]
        proportions = (volume.half.log() + 1.5).expand_as(places)
        correction, logit = self.mlp(torch.cat([*features, proportions, images], -1)).float().unbind(-1)
        return rough + DISTANCE_UNIT / 2 * correction, logit


def _gridded(inputs: Inputs, centre: Tensor, half: Tensor, size: int) -> list[Tensor]:
    points, step = (inputs.points - centre) / half, inputs.normals / size
    scan = density(points, size, inputs.mask)
    oriented = inputs.mask & inputs.normals.any(-1)
    inner, outer = (density(points + sign * step, size, oriented) for sign in (-1, 1))
    x, y, z = (grid_line(size, points.device)[:, None] * half + centre).unbind(-1)
    lines = x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]
    shadow = DepthImage.of(inputs.points, inputs.mask, inputs.sensor, inputs.pitch).shadow_at(lines)
    shadow = shadow.masked_fill_(along(inputs.support[:, :3], lines) < -inputs.support[:, 3:], -2).view_as(scan)
    return [scan.log1p(), (inner - outer) / (inner + outer + 0.3), 0.4 * shadow]


def _as_children(layer: Linear, features: Tensor) -> Tensor:
    """Double the side of a map: `layer` gives each vertex the channels of its eight children."""
    batch, side = len(features), features.shape[-1]
    children = layer(features.permute(0, 2, 3, 4, 1)).view(batch, side, side, side, 2, 2, 2, -1)
    return children.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(batch, *[2 * side] * 3, -1).permute(0, 4, 1, 2, 3)

"""The full-size GRNet of Xie et al. 2020 (arXiv:2006.03761), layer by layer and trainable.

Layers carry the names that the authors' checkpoint files use.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pcctool import ops

GRID = 64
COARSE_POINTS = 2048
CHILDREN = 8  # dense points for each coarse point
LEAK = 0.2


class Completion(NamedTuple):
    coarse: Tensor  # (B, M, 3)
    dense: Tensor  # (B, 8 M, 3); rows 8i to 8i + 7 are the children of coarse point i


class OriginalGRNet(nn.Module):
    """Expects y up, the front towards +x, and the complete object's box centred with a diagonal of about 1."""

    def __init__(self, width: int = 32) -> None:
        """`width` is the channels of the first layer; the others keep their proportions to it."""
        super().__init__()
        a, b, c, d = (width << level for level in range(4))
        self.conv1, self.conv2, self.conv3, self.conv4 = _down(1, a), _down(a, b), _down(b, c), _down(c, d)
        self.fc5, self.fc6 = _dense(d * 4**3, 8 * d), _dense(8 * d, d * 4**3)
        self.dconv7, self.dconv8, self.dconv9, self.dconv10 = _up(d, c), _up(c, b), _up(b, a), _up(a, 1)
        features = 8 * (a + b + c)
        self.fc11, self.fc12 = _dense(features, features), _dense(features, features // 4)
        self.fc13, self.fc14 = _dense(features // 4, features // 16), nn.Linear(features // 16, 3 * CHILDREN)
        if not self.fc14.weight.is_meta:
            self.apply(_initialise)

    def forward(
        self, points: Tensor, mask: Tensor, rng: np.random.Generator, coarse_points: int = COARSE_POINTS
    ) -> Completion:
        """Complete points (B, N, 3), of which `mask` (B, N) marks the real ones."""
        grid, maps = self.unet(ops.gridding(points, GRID, mask))
        coarse = sample_coarse(points, mask, grid, coarse_points, rng)
        return Completion(coarse, self.densify(coarse, maps))

    def unet(self, grid: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the completed grid (B, 64, 64, 64) and the decoder's feature maps of side 32, 16 and 8."""
        e32 = self.conv1(grid[:, None])
        e16 = self.conv2(e32)
        e8 = self.conv3(e16)
        d8 = self.dconv7(self.bottleneck(self.conv4(e8))) + e8
        d16 = self.dconv8(d8) + e16
        d32 = self.dconv9(d16) + e32
        return self.dconv10(d32)[:, 0] + grid, [d32, d16, d8]

    def bottleneck(self, e4: Tensor) -> Tensor:
        return self.fc6(self.fc5(e4.flatten(1))).view(e4.shape) + e4

    def densify(self, coarse: Tensor, maps: list[Tensor]) -> Tensor:
        features = torch.cat([ops.cubic_sampling(coarse, feature_map).flatten(2) for feature_map in maps], dim=2)
        return add_offsets(coarse, self.fc14(self.fc13(self.fc12(self.fc11(features)))))


def sample_coarse(points: Tensor, mask: Tensor, grid: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Draw (B, count, 3) from the real input points and the grid's occupied cells, repeating only if there are few."""
    cells, occupied = ops.gridding_reverse(grid)
    chosen = []
    for item in range(len(points)):
        candidates = torch.cat([points[item][mask[item]], cells[item][occupied[item]]])
        if not len(candidates):
            raise ValueError(f"cloud {item} of the batch has no point")
        rows = rng.choice(len(candidates), count, replace=len(candidates) < count)
        chosen.append(candidates[torch.from_numpy(rows).to(points.device)])
    return torch.stack(chosen)


def add_offsets(coarse: Tensor, offsets: Tensor) -> Tensor:
    """Turn points (..., M, 3) and offsets (..., M, 24) into (..., 8 M, 3)."""
    return (coarse[..., None, :] + offsets.unflatten(-1, (CHILDREN, 3))).flatten(-3, -2)


def _down(inputs: int, outputs: int) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel_size=4, padding=2)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.LeakyReLU(LEAK), nn.MaxPool3d(2))


def _up(inputs: int, outputs: int) -> nn.Sequential:
    convolution = nn.ConvTranspose3d(inputs, outputs, kernel_size=4, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU())


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def _initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear):
        nn.init.normal_(layer.weight, std=0.01)
    elif isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
        nn.init.kaiming_normal_(layer.weight)
    if isinstance(layer, nn.Linear | nn.Conv3d) and layer.bias is not None:
        nn.init.zeros_(layer.bias)

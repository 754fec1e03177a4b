"""The full-size GRNet for inference on one cloud: the same result, without the work that cannot change it.

The encoder computes only the box that the scan can reach and takes the rest from its response to an empty grid.
The offset MLP runs once for each occupied cell, since its input depends on nothing finer.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from pcctool import ops
from pcctool.completion.paper.network import GRID, LEAK, OriginalGRNet, add_offsets

CHANNELS_LAST = torch.channels_last_3d
Layer = tuple[Tensor, Tensor]  # a convolution's weight and bias, with its batch normalisation folded in
Box = list[tuple[int, int]]  # start and stop on each axis


class FastGRNet:
    """Offers `unet` and `densify` as OriginalGRNet does in eval mode, for a batch of one and without gradients."""

    @torch.no_grad()
    def __init__(self, network: OriginalGRNet) -> None:
        self.network = network
        self.downs = [_fold(block) for block in (network.conv1, network.conv2, network.conv3, network.conv4)]
        self.ups = [_fold(block) for block in (network.dconv7, network.dconv8, network.dconv9, network.dconv10)]
        mlp: list[Any] = [network.fc11[0], network.fc12[0], network.fc13[0], network.fc14]
        widths = [8 * len(bias) for _, bias in self.ups[2::-1]]  # what each feature map gives the first layer
        self.first, self.first_bias = [part.contiguous() for part in mlp[0].weight.split(widths, dim=1)], mlp[0].bias
        self.later = [(layer.weight, layer.bias) for layer in mlp[1:]]
        self.backgrounds = []
        empty = network.fc14.weight.new_zeros(1, 1, *[GRID // 2] * 3)  # half the size shows all that the edges do
        for layer in self.downs[:-1]:
            empty = _down(empty, layer, _whole(empty.shape[-1] // 2))
            self.backgrounds.append(_stretch(empty))

    @torch.no_grad()
    def unet(self, grid: Tensor) -> tuple[Tensor, list[Tensor]]:
        occupied = grid[0].nonzero()
        box = [(int(axis.min()), int(axis.max()) + 1) for axis in occupied.T] if len(occupied) else _whole(1)
        skips = [grid[:, None]]
        for layer, background in zip(self.downs, self.backgrounds, strict=False):
            box = [(max(0, (start - 1) // 2), min(background.shape[-1], (stop + 3) // 2)) for start, stop in box]
            encoded = background.clone()
            x, y, z = (slice(*span) for span in box)
            encoded[..., x, y, z] = _down(skips[-1], layer, box)
            skips.append(encoded)
        maps = [self.network.bottleneck(_down(skips[-1], self.downs[-1], _whole(4)))]
        for layer in self.ups:
            maps.append(_up(maps[-1], layer).relu_().add_(skips.pop()))
        return maps[4][:, 0], [maps[3], maps[2], maps[1]]

    @torch.no_grad()
    def densify(self, coarse: Tensor, maps: list[Tensor]) -> Tensor:
        hidden, cell_of = self.first_bias[None], coarse.new_zeros(coarse.shape[1], dtype=torch.int64)
        for feature_map, weight in zip(maps[::-1], self.first[::-1], strict=True):  # each cell lies in one coarser cell
            members, finer_cell_of = _group_by_cell(coarse[0], feature_map.shape[-1])
            features = ops.cubic_sampling(coarse[:, members], feature_map)[0].flatten(1)
            hidden, cell_of = _linear(features, weight).add_(hidden.index_select(0, cell_of[members])), finer_cell_of
        for layer in self.later:
            hidden = _linear(hidden.relu_(), *layer)
        return add_offsets(coarse, hidden[cell_of])


def _fold(block: Any) -> Layer:
    convolution, norm = block[:2]
    statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    weight, bias = fuse_conv_bn_weights(convolution.weight, convolution.bias, *statistics, convolution.transposed)
    return weight.detach().contiguous(memory_format=CHANNELS_LAST), bias.detach()


def _whole(side: int) -> Box:
    return [(0, side)] * 3


def _down(source: Tensor, layer: Layer, box: Box) -> Tensor:
    """Compute one box of an encoder block's output. Output i reads the inputs from 2i - 2 to 2i + 2."""
    margins = [margin for start, stop in box[::-1] for margin in (2 - 2 * start, 2 * stop + 1 - source.shape[-1])]
    window = functional.pad(source, margins).contiguous(memory_format=CHANNELS_LAST)  # negative margins crop
    return functional.leaky_relu_(functional.max_pool3d(functional.conv3d(window, *layer), 2), LEAK)


def _up(source: Tensor, layer: Layer) -> Tensor:
    source, (weight, bias) = source.contiguous(memory_format=CHANNELS_LAST), layer
    if len(bias) > 1:
        return functional.conv_transpose3d(source, weight, bias, stride=2, padding=1)
    # One channel would leave the vector lanes idle, so the eight vertices of each 2 x 2 x 2 block become channels.
    kernels = weight.reshape(-1, 2, 2, 2, 2, 2, 2).flip(1, 3, 5).permute(2, 4, 6, 0, 1, 3, 5).flatten(0, 2)
    blocks = functional.conv3d(source, kernels, bias.repeat(8), padding=1)[0].unflatten(0, (2, 2, 2))
    return blocks.permute(3, 0, 4, 1, 5, 2).reshape(1, 1, *[2 * blocks.shape[-1]] * 3)[..., 1:-1, 1:-1, 1:-1]


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply a linear layer as a 1 x 1 convolution: oneDNN uses AVX-512 on AMD processors too, and MKL does not."""
    return functional.conv2d(rows[None, :, None].permute(0, 3, 1, 2), weight[..., None, None], bias)[0, ..., 0].T


def _stretch(feature_map: Tensor) -> Tensor:
    """Double the side of a response to an empty grid by repeating its middle plane, which no edge has reached."""
    side = feature_map.shape[-1]
    planes = [*range(side // 2), *[side // 2] * side, *range(side // 2, side)]
    return feature_map[:, :, planes][:, :, :, planes][..., planes].contiguous(memory_format=CHANNELS_LAST)


def _group_by_cell(points: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Return one member of each occupied cell, and each point's cell, rounding as cubic sampling does."""
    x, y, z = (points * (side / 2) + side / 2).floor().clamp(-2 * side, 2 * side).long().T
    cells, cell_of = torch.unique((x * 8 * side + y) * 8 * side + z, return_inverse=True)
    rows = torch.arange(len(points), device=points.device)
    return torch.empty_like(cells).scatter_reduce_(0, cell_of, rows, "amin", include_self=False), cell_of

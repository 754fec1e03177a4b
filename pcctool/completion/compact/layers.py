"""Building blocks of the compact GRNet. Maps are (B, C, S, S, S), stored channels-last.

Here a grid's vertices sit at the centres of S cells that span -1 to 1, so that mirroring a grid mirrors its points.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcctool import ops
from pcctool.completion.compact.onednn import Conv3d, Linear

MIRRORS = tuple(itertools.product((1.0, -1.0), repeat=3))  # the identity first


def density(points: Tensor, size: int, mask: Tensor | None = None) -> Tensor:
    """Gridding of points (B, N, 3) on cell-centred vertices: (B, S, S, S)."""
    return ops.gridding(points - 1 / size, size, mask)


def grid_line(size: int, device: torch.device) -> Tensor:
    """Return the places of a grid's vertices along one axis, (S,)."""
    return (torch.arange(size, device=device) + 0.5) * (2 / size) - 1


def vertices(size: int, device: torch.device) -> Tensor:
    """Return the places of a grid's vertices, (S^3, 3)."""
    line = grid_line(size, device)
    return torch.cartesian_prod(line, line, line)


def with_mirrors(*grids: Tensor) -> Tensor:
    """Stack each grid (B, S, S, S) and its seven mirror images into a map of 8 channels a grid."""
    flips = [[axis + 1 for axis in range(3) if signs[axis] < 0] for signs in MIRRORS]
    images = torch.stack([grid.flip(axes) for grid in grids for axes in flips], dim=1)
    return images.contiguous(memory_format=torch.channels_last_3d)


def interpolate(points: Tensor, features: Tensor) -> Tensor:
    """Cubic Feature Sampling at points (B, N, 3), blended trilinearly so that it has no seams: (B, N, C)."""
    size = features.shape[-1]
    points = points - 1 / size
    place = points * (size / 2) + size / 2
    upper = (place - place.floor()).permute(2, 0, 1)
    x, y, z = torch.stack([1 - upper, upper], dim=1)
    weights = (x[:, None, None] * y[None, :, None] * z[None, None, :]).flatten(0, 2).permute(1, 2, 0)
    return ops.cubic_sampling(points, features, weights=weights)


def look_up(points: Tensor, table: Tensor, beyond: str = "zeros") -> Tensor:
    """What `interpolate` gives, several times faster on a map of a few channels. `beyond` may be "border"."""
    places = points.flip(-1)[:, None, None]
    return functional.grid_sample(table, places, padding_mode=beyond, align_corners=False).flatten(2).mT


def cell_centroids(points: Tensor, mask: Tensor, size: int) -> Tensor:
    """Return a map that holds (x, y, z, 1) of the points' mean in each occupied cell, and zeros elsewhere."""
    cell = ((points + 1) * (size / 2)).floor().long()
    item, row = torch.nonzero(mask & ((cell >= 0) & (cell < size)).all(-1), as_tuple=True)
    x, y, z = cell[item, row].unbind(-1)
    cells, cell_of = torch.unique(((item * size + x) * size + y) * size + z, return_inverse=True)
    # Integer sums do not depend on the order in which a GPU adds them.
    values = (functional.pad(points[item, row], (0, 1), value=1) * 2**20).long()
    sums = values.new_zeros(len(cells), 4).index_add_(0, cell_of, values)
    table = points.new_zeros(len(points) * size**3, 4)
    table[cells] = sums / sums[:, 3:]
    return table.view(-1, size, size, size, 4).permute(0, 4, 1, 2, 3)


def activated(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm3d(layer.out_channels), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """x + ReLU(BN(3x3x3 convolution of x))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = activated(Conv3d(width, width, 3, padding=1, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class MirrorMix(nn.Module):
    """Lets each vertex take features from its mirror images about the grid's centre, as far as it sees fit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.values = nn.ModuleList(Linear(width, width, bias=False) for _ in range(3))
        self.gates = Linear(width, 3)

    def forward(self, features: Tensor) -> Tensor:
        features = features.permute(0, 2, 3, 4, 1)
        gates = self.gates(features).sigmoid()
        for axis, value in enumerate(self.values):
            features = features + gates[..., axis, None] * value(features).flip(axis + 1)
        return features.permute(0, 4, 1, 2, 3)


class Transformer(nn.Module):
    """Attention between all vertices of a small map, in place of GRNet's two huge linear layers."""

    WAVES = (1.5, 3.0, 4.5)  # radians per unit of the grid; positions are functions of place, so any side will do

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.position = Linear(6 * len(self.WAVES), width)
        self.layers = nn.Sequential(*(_TransformerLayer(width) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, features: Tensor) -> Tensor:
        tokens, places = features.flatten(2).transpose(1, 2), vertices(features.shape[-1], features.device)
        phases = torch.cat([places * wave for wave in self.WAVES], 1)
        position = 2 * self.position(torch.cat([phases.sin(), phases.cos()], 1))
        return self.layers(tokens + position.to(tokens.dtype)).transpose(1, 2).unflatten(2, features.shape[2:])


class _TransformerLayer(nn.Module):
    HEAD = 48

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // self.HEAD
        self.norm = nn.LayerNorm(width)
        self.project = Linear(width, 3 * self.heads * self.HEAD)
        self.merge = Linear(self.heads * self.HEAD, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), Linear(width, 3 * width), nn.ReLU(inplace=True), Linear(3 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.project(self.norm(tokens)).unflatten(-1, (3, self.heads, self.HEAD))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        if self.training and tokens.is_cpu:  # where the fused form is three times slower in bfloat16
            attended = (queries * self.HEAD**-0.5 @ keys.mT).softmax(-1) @ values
        else:
            attended = functional.scaled_dot_product_attention(queries, keys, values)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class Attention(nn.Module):
    """Transformer layers for `Overview` and for version 1 weights."""

    def __init__(self, width: int, size: int, layers: int) -> None:
        super().__init__()
        self.position = nn.Parameter(0.3 * torch.randn(size**3 * width))
        self.shape = nn.Linear(3, width)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, width // 32, 3 * width, dropout=0, batch_first=True, norm_first=True)
                for _ in range(layers)
            ),
            nn.LayerNorm(width),
        )

    def forward(self, features: Tensor, shape: Tensor) -> Tensor:
        """`shape` (B, 3) tells the proportions of the box that the map covers."""
        tokens = features.flatten(2).transpose(1, 2)
        tokens = self.layers(tokens + self.position.view(tokens.shape[1:]) + self.shape(shape)[:, None])
        return tokens.transpose(1, 2).unflatten(2, features.shape[2:])


class Overview(nn.Module):
    """The trunk of the small networks that judge a scan as a whole."""

    WIDTH = 96

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Sequential(
            activated(Conv3d(1, 32, 4, 4, bias=False)), activated(Conv3d(32, self.WIDTH, 2, 2, bias=False))
        )
        self.attention = Attention(self.WIDTH, 4, 2)

    def describe(self, points: Tensor, mask: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return features (B, WIDTH) of centred points (B, N, 3), and half the sides of their box, (B, 1, 3)."""
        half = (points.abs() * mask[..., None]).amax(1, keepdim=True)
        grid = (density(points / (1.04 * half + 0.01), 32, mask) / 2).tanh()
        patches = self.patches(grid[:, None])
        if context is not None:
            patches = patches + context[..., None, None, None]
        return self.attention(patches, (half[:, 0] + 0.01).log() + 1.5).mean((2, 3, 4)), half

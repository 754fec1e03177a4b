"""Completion with checkpoints of the full-size GRNet, as its authors or the PoinTr code base save them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from pcctool import ops
from pcctool.checkpoints import read_checkpoint
from pcctool.completion.paper.fast import FastGRNet
from pcctool.completion.paper.network import COARSE_POINTS, GRID, OriginalGRNet, sample_coarse
from pcctool.errors import PcctoolError

INPUT_POINTS = 2048
INPUT_SCALES = {"grnet": 1.0, "base_model": 0.5, "model": 0.5}  # by the key holding the weights; PoinTr halves inputs
EXPECTED = "give a GRNet checkpoint saved by its authors' code or by PoinTr"


class OriginalModel:
    """A trained full-size GRNet, with the conventions of the code that trained it."""

    def __init__(self, network: OriginalGRNet, input_scale: float = 1.0) -> None:
        self.network, self.input_scale = network.eval(), input_scale
        self._fast = FastGRNet(network)

    def predict(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return 16,384 points (M, 3) for N >= 1 points (N, 3), both in the frame that the weights were trained in."""
        if len(points) > INPUT_POINTS:  # grid values are sums, so a denser cloud would be a different input
            points = points[rng.choice(len(points), INPUT_POINTS, replace=False)]
        device = self.network.fc14.weight.device
        scan = torch.from_numpy(np.ascontiguousarray(points * self.input_scale, np.float32)).to(device)[None]
        grid, maps = self._fast.unet(ops.gridding(scan, GRID))
        coarse = sample_coarse(scan, torch.ones_like(scan[..., 0], dtype=torch.bool), grid, COARSE_POINTS, rng)
        return self._fast.densify(coarse, maps)[0].cpu().numpy() / self.input_scale


def load_original(path: str | Path, device: torch.device | str = "cpu") -> OriginalModel:
    """Load a checkpoint as it is. Nothing in the file is executed."""
    checkpoint = read_checkpoint(Path(path), EXPECTED)
    key = next((key for key in INPUT_SCALES if isinstance(checkpoint.get(key), dict)), None)
    if key is None:
        raise PcctoolError(f"{path} has no 'grnet', 'base_model' or 'model' entry; {EXPECTED}")
    weights = {str(name).removeprefix("module."): tensor for name, tensor in checkpoint[key].items()}
    with torch.device("meta"):
        network = OriginalGRNet()
    wanted = network.state_dict()
    for name in (*wanted, *weights):
        found = weights.get(name)
        if name not in wanted or not isinstance(found, torch.Tensor) or found.shape != wanted[name].shape:
            raise PcctoolError(f"{path} holds another network (it differs at {name!r}); {EXPECTED}")
        if not found.sum().isfinite():
            raise PcctoolError(f"{path} has NaN or infinite weights in {name!r}; use an earlier checkpoint")
    network.load_state_dict({name: weights[name].to(device, wanted[name].dtype) for name in wanted}, assign=True)
    return OriginalModel(network, INPUT_SCALES[key])

"""Tell cars, lorries, cycles and people from the walls, posts and bushes that a LiDAR sweep is mostly made of."""

import functools

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pcctool.bundled import readable_weights
from pcctool.completion.labels import LABELS
from pcctool.completion.scan import Hints

POINTS, FEATURES = 128, 5
CLASSES = (*LABELS, None)


class RoadUserNet(nn.Module):
    """Two rounds of PointNet (Qi et al. 2017); the second sees each point beside the whole."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Linear(FEATURES, 32), nn.ReLU(), nn.Linear(32, 64))
        self.whole = nn.Linear(128, 64)
        self.second = nn.Sequential(nn.ReLU(), nn.Linear(64, 128))
        self.verdict = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, len(CLASSES)))

    def forward(self, points: Tensor) -> Tensor:
        """Return logits (B, CLASSES) for points (B, POINTS, FEATURES) from `upright_view`."""
        features = self.first(points)
        return self.verdict(_pooled(self.second(features + self.whole(_pooled(features))[:, None])))


def _pooled(features: Tensor) -> Tensor:
    return torch.cat([features.max(1).values, features.mean(1)], 1)


def upright_view(points: np.ndarray, hints: Hints, height: float, rng: np.random.Generator) -> np.ndarray:
    """Return (POINTS, FEATURES): places across, along the line of sight and up, in sensor `height`s; range; count."""
    sensor, up, ground = hints[:3]
    assert sensor is not None and up is not None and ground is not None
    middle = points.mean(axis=0)
    ahead = (middle - sensor) - (middle - sensor) @ up * up
    reach = np.linalg.norm(ahead) + 1e-9 * height
    foot = middle - (middle @ up - ground) * up
    chosen = points[np.resize(rng.permutation(len(points))[:POINTS], POINTS)]
    places = (chosen - foot) @ np.stack([np.cross(ahead, up) / reach, ahead / reach, up]).T / height
    extras = np.broadcast_to([np.log(reach / height) / 2 - 1, np.log(len(points)) / 3 - 2], (POINTS, 2))
    return np.hstack([2 * places - [0, 0, 1], extras], dtype=np.float32)


@torch.inference_mode()
def classify(points: np.ndarray, hints: Hints, sensor_height: float) -> dict[str | None, float]:
    """Return the chance of each of CLASSES for a thing (N, 3) whose sensor, up and support are known."""
    rng = np.random.default_rng(0)
    views = np.stack(
        [
            upright_view(points, hints, sensor_height, rng) * np.array([side, 1, 1, 1, 1], "f4")
            for side in (1, -1, 1, -1)
        ]
    )
    return dict(zip(CLASSES, _shipped()(torch.from_numpy(views)).mean(0).softmax(0).tolist(), strict=True))


@functools.cache
def _shipped() -> RoadUserNet:
    network = RoadUserNet()
    network.load_state_dict(safetensors.torch.load_file(readable_weights(None, "road-users.safetensors")))
    return network.eval()

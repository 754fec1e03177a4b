"""Tell a scene (a room, a sweep, things on a floor) from one object. Scans carry no unit, so size cannot tell."""

import functools

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pcctool.bundled import bundled_weights
from pcctool.completion.compact.layers import MIRRORS, Overview
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scan import Scan
from pcctool.completion.scenes.foliage import is_rough
from pcctool.completion.scenes.planes import extents
from pcctool.completion.scenes.rays import Rays

POINTS = 3072
_UNLIKELY, _EVEN, _LIKELY, _SURE = 0.06, 0.5, 0.8, 0.9  # taking an object for a scene costs more than the reverse
_MANY = 30_000
_ROAD = 40  # times as long as wide


class SceneNet(Overview):
    def __init__(self) -> None:
        super().__init__()
        self.verdict = nn.Linear(self.WIDTH, 1)

    def forward(self, points: Tensor, mask: Tensor) -> Tensor:
        """Return the logits (B,) that points (B, N, 3) from `glimpse` are of a scene."""
        return self.verdict(self.describe(points, mask)[0])[:, 0]


def recognise(scan: Scan) -> bool | None:
    """Return True for a scene, False for an object, and None if only the scan's layout can tell."""
    length, width, _ = extents(scan.canonical.points)
    if length > _ROAD * width and len(scan.points) > _MANY:
        return True
    probability = scene_probability(scan)
    if probability > _SURE or _fills_a_camera(scan.points) or _is_a_sweep(scan.points):
        return True
    if scan.hints.sensor is None and (probability > _LIKELY or (probability > _EVEN and is_rough(scan.points))):
        return True
    # A large fused scan of an object lacks little, so less is lost by taking it for a scene.
    return None if scan.hints.sensor is None and len(scan.points) >= _MANY and probability >= _UNLIKELY else False


@torch.inference_mode()
def scene_probability(scan: Scan) -> float:
    rng = np.random.default_rng(0)
    glimpses = [glimpse(scan.points, scan.canonical.frame, rng) * signs for signs in MIRRORS[::2]]
    points = torch.from_numpy(np.stack(glimpses)).float()
    logit = _shipped()(points, torch.ones(points.shape[:2], dtype=torch.bool)).mean()
    # The network sees the same number of points of every scan, but few scenes come as a few thousand.
    return (logit + np.clip(1.2 * np.log(len(scan.points) / 20_000), -2.5, 0.5)).sigmoid().item()


def glimpse(points: np.ndarray, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    """Return up to POINTS points in the canonical frame, not evened out: how density varies is telling."""
    return frame.to_model(points[rng.choice(len(points), min(POINTS, len(points)), replace=False)])


def _is_a_sweep(points: np.ndarray) -> bool:
    """Tell whether the points lie all round the origin, near and far, in the one layer that a sensor sees."""
    points = points[:: len(points) // _MANY + 1]
    near, far = np.quantile(np.linalg.norm(points, axis=1), [0.1, 0.98])
    sectors = np.histogram(np.arctan2(points[:, 1], points[:, 0]), 12, (-np.pi, np.pi))[0]
    return bool(len(points) > _MANY / 6 and far > 4 * near and sectors.all() and Rays(points, np.zeros(3)).one_layer)


def _fills_a_camera(points: np.ndarray) -> bool:
    """Tell whether these are a whole depth image: seen from the origin along an axis, they fill a wide rectangle."""
    points = points[:: len(points) // 20_000 + 1]
    axis = np.abs(points.mean(axis=0)).argmax()
    depth = points[:, axis] * np.sign(points[0, axis])
    if depth.min() <= 0:
        return False
    image = np.delete(points, axis, axis=1) / depth[:, None]
    low, high = image.min(axis=0), image.max(axis=0)
    if min(*high, *-low) < 0.3 or np.abs(high + low).max() > 0.15 * (high - low).max():
        return False
    # The flat front of an object can fill a view too, but at one depth.
    near, far = np.quantile(depth, [0.02, 0.98])
    return bool(far > 1.5 * near and np.mean(np.histogramdd(image, bins=16)[0] > 0) > 0.9)


def shipped_network() -> SceneNet:
    network = SceneNet()
    network.load_state_dict(safetensors.torch.load_file(bundled_weights("scenes.safetensors")))
    return network.eval()


_shipped = functools.cache(shipped_network)

"""What the sensor's position adds to a scan: the rest of the object can only lie in the scan's shadow."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_PIXELS, _PITCH = 160, 0.008  # the pitch is in scan diagonals, at the distance of the scan's centre
_EMPTY = 1e6


class DepthImage(NamedTuple):
    """A batch of scans as their sensors saw them."""

    sensor: Tensor  # (B, 3); zero where it is not known
    ranges: Tensor  # (B, pixels^2)

    @classmethod
    def of(cls, points: Tensor, mask: Tensor, sensor: Tensor) -> "DepthImage":
        pixel, ranges = _project(points, sensor)
        image = points.new_full((len(points), _PIXELS**2), _EMPTY)
        image.scatter_reduce_(1, pixel, ranges.where(mask, _EMPTY), "amin")
        around = -functional.max_pool2d(-image.view(-1, _PIXELS, _PIXELS), 3, 1, 1).flatten(1)
        return cls(sensor, image.where(image < _EMPTY, around))  # closes the gaps between rays

    def shadow(self, points: Tensor) -> Tensor:
        """Rate points (B, N, 3): -1 in free space, 1 just behind the scan, less further on; 0 with no sensor."""
        pixel, ranges = _project(points, self.sensor)
        behind = (ranges - self.ranges.gather(1, pixel)).clamp(-1, 1)
        return (behind / 0.015).clamp(-1, 1) / (1 + 3 * behind.relu()) * self.sensor.any(1, keepdim=True)


def _project(points: Tensor, sensor: Tensor) -> tuple[Tensor, Tensor]:
    """Return each point's pixel, and its range less that of the scan's centre."""
    distance = sensor.norm(dim=1, keepdim=True)
    right = functional.normalize(torch.linalg.cross(sensor, functional.one_hot(sensor.abs().argmin(1), 3).float()))
    back = functional.normalize(sensor)
    axes, (a, b, c) = (
        torch.stack([right, torch.linalg.cross(back, right), back], 1),
        points.mT.contiguous().split(1, dim=1),
    )
    # Not a matrix product, whose rounding on a GPU could depend on how far the batch is padded.
    x, y, z = (axes[..., :1] * a + axes[..., 1:2] * b + axes[..., 2:] * c).unbind(1)
    ranges = (x * x + y * y + (distance - z) ** 2).sqrt() + 1e-6
    column, row = (
        (across * (distance / _PITCH) / ranges + _PIXELS / 2).clamp(0, _PIXELS - 1).long() for across in (x, y)
    )
    return row * _PIXELS + column, ranges - distance

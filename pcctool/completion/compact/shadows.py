"""What the sensor's position adds to a scan: the rest of the object can only lie in the scan's shadow."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FINEST_PITCH = 0.008  # between pixels, in scan diagonals at the distance of the scan's centre
_PIXELS = 160
_EMPTY = 1e6


class DepthImage(NamedTuple):
    """A batch of scans as their sensors saw them."""

    sensor: Tensor  # (B, 3); zero where it is not known
    ranges: Tensor  # (B, pixels^2)
    pitch: Tensor | float  # (B, 1)

    @classmethod
    def of(cls, points: Tensor, mask: Tensor, sensor: Tensor, pitch: Tensor | float = FINEST_PITCH) -> "DepthImage":
        pixel, ranges = _project(points.unbind(-1), sensor, pitch)
        image = points.new_full((len(points), _PIXELS**2), _EMPTY)
        image.scatter_reduce_(1, pixel, ranges.where(mask, _EMPTY), "amin")
        around = -functional.max_pool2d(-image.view(-1, _PIXELS, _PIXELS), 3, 1, 1).flatten(1)
        return cls(sensor, image.where(image < _EMPTY, around), pitch)  # closes the gaps between rays

    def shadow(self, points: Tensor) -> Tensor:
        """Rate points (B, N, 3): -1 in free space, 1 just behind the scan, less further on; 0 with no sensor."""
        return self.shadow_at(points.unbind(-1))

    def shadow_at(self, coordinates: Sequence[Tensor]) -> Tensor:
        """`shadow` for x, y and z apart, which need only broadcast to (B, ...), as the lines of a grid do."""
        pixel, ranges = _project(coordinates, self.sensor, self.pitch)
        behind = (ranges - self.ranges.gather(1, pixel)).clamp(-1, 1)
        return (behind / 0.015).clamp(-1, 1) / (1 + 3 * behind.relu()) * self.sensor.any(1, keepdim=True)


def along(direction: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Return the components (B, N) along `direction` (B, 3) of points whose x, y and z broadcast to (B, ...)."""
    # Not a matrix product, whose rounding on a GPU could depend on how far the batch is padded.
    x, y, z = (part * direction[:, axis].view(-1, *[1] * (part.ndim - 1)) for axis, part in enumerate(coordinates))
    return (x + y + z).flatten(1)


def _project(coordinates: Sequence[Tensor], sensor: Tensor, pitch: Tensor | float) -> tuple[Tensor, Tensor]:
    """Return each point's pixel, and its range less that of the scan's centre."""
    distance = sensor.norm(dim=1, keepdim=True)
    right = functional.normalize(torch.linalg.cross(sensor, functional.one_hot(sensor.abs().argmin(1), 3).float()))
    back = functional.normalize(sensor)
    x, y, z = (along(axis, coordinates) for axis in (right, torch.linalg.cross(back, right), back))
    ranges = (x * x + y * y + (distance - z) ** 2).sqrt() + 1e-6
    column, row = (
        (across * (distance / pitch) / ranges + _PIXELS / 2).clamp(0, _PIXELS - 1).int() for across in (x, y)
    )
    return (row * _PIXELS + column).long(), ranges - distance

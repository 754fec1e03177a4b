"""How an object stands in its scan. The authors' and PoinTr's weights must be told; the shipped ones take `up`."""

from dataclasses import dataclass

import numpy as np

from pcctool.cloud import axis_direction
from pcctool.errors import UsageError

FRAMES = ("pcn", "unit-sphere", "as-is")


@dataclass(frozen=True)
class Pose:
    """`up` and `front` name axes, such as "z" or "-y". `frame` is the one that the weights were trained in."""

    up: str | None = None  # +Z by default
    front: str | None = None  # along the object's length by default
    frame: str = "pcn"

    def __post_init__(self) -> None:
        if self.frame not in FRAMES:
            raise UsageError(f"there is no frame {self.frame!r}; choose from {', '.join(FRAMES)}")
        if self.frame == "as-is" and (self.up or self.front):
            raise UsageError("--frame as-is leaves the scan unturned, so --up and --front do not apply; omit them")
        up, front = self.up_vector, self.front_vector
        if front is not None and front @ up:
            raise UsageError(f"--front {self.front} lies along --up {self.up or 'z'}; give two different axes")

    @property
    def up_vector(self) -> np.ndarray:
        return axis_direction(self.up or "z")

    @property
    def front_vector(self) -> np.ndarray | None:
        return axis_direction(self.front) if self.front else None

"""One object's scan, and what a model must offer to complete it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from pcctool.completion.frame import Frame, canonical
from pcctool.completion.sensor import find_sensor
from pcctool.completion.surface import Surface
from pcctool.formats.boxes import Box


@dataclass(frozen=True, eq=False)
class Scan:
    points: np.ndarray  # (N, 3) trusted points, in the file's coordinates
    rng: np.random.Generator
    box: Box | None = None  # around the whole object, if the user gave one

    @cached_property
    def sensor(self) -> np.ndarray | None:
        return find_sensor(self.points, self.rng)

    @cached_property
    def canonical(self) -> tuple[Frame, np.ndarray]:
        return canonical(self.points, self.sensor, self.rng, self.box.axes if self.box else None)


class Completer(Protocol):
    def __call__(self, scan: Scan) -> Surface:
        """Return the surface that the scan lacks, in the file's coordinates."""

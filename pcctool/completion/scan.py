"""One object's scan, and what a model must offer to complete it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from pcctool.completion.prepare.frame import Frame, canonical
from pcctool.completion.prepare.sensor import find_sensor
from pcctool.completion.surface.points import Surface
from pcctool.formats.boxes import Box


@dataclass(frozen=True, eq=False)
class Scan:
    points: np.ndarray  # (N, 3) trusted points, in the file's coordinates
    rng: np.random.Generator  # its own, so that its result does not depend on the scans that share its batch
    box: Box | None = None  # around the whole object, if the user gave one

    @cached_property
    def sensor(self) -> np.ndarray | None:
        return find_sensor(self.points, self.rng)

    @cached_property
    def canonical(self) -> tuple[Frame, np.ndarray]:
        return canonical(self.points, self.sensor, self.rng, self.box.axes if self.box else None)


class Completer(Protocol):
    def __call__(self, scans: Sequence[Scan]) -> Iterator[Surface]:
        """Yield the surface that each scan lacks, in its file's coordinates."""

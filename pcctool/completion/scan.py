"""One object's scan, and all that is known about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.frame import Frame, box_frame, canonical_frame, evened
from pcctool.formats.boxes import Box

BOX_SLACK = 1.05  # boxes often cut a little off their object


class Hints(NamedTuple):
    """What the user, the file or the scene tells about an object, in the file's coordinates."""

    sensor: np.ndarray | None = None  # (3,) where it stood, if the scan is one view
    up: np.ndarray | None = None  # (3,) of unit length
    support: float | None = None  # the height along `up` of the ground or table that the object stands on
    box: Box | None = None  # around the whole object
    label: str | None = None  # one of `labels.LABELS`


class Canonical(NamedTuple):
    """A scan in the compact network's frame, evenly dense and in random order."""

    frame: Frame
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3) facing out; zero where unknown, or where both sides of a sheet were seen


@dataclass(frozen=True, eq=False)
class Scan:
    points: np.ndarray  # (N, 3) trusted points, in the file's coordinates
    rng: np.random.Generator  # its own, so that its result does not depend on the scans that share its batch
    hints: Hints = Hints()  # noqa: RUF009
    normals: np.ndarray | None = None  # (N, 3) facing out
    headed: bool = False  # whether its frame keeps its box's front and up, as the network for labelled boxes expects

    @cached_property
    def canonical(self) -> Canonical:
        rows = evened(self.points if self.normals is None else np.hstack([self.points, self.normals]), self.rng)
        points, (sensor, up, _, box, _) = rows[:, :3], self.hints
        frame = box_frame(box, points, sensor, headed=self.headed) if box else canonical_frame(points, sensor, up)
        normals = np.zeros_like(points) if self.normals is None else rows[:, 3:] @ frame.axes.T
        return Canonical(frame, frame.to_model(points), normals)

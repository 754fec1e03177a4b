"""Completion with the authors' or PoinTr's weights, which need the object in the pose they were trained in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pcctool.completion.paper.pose import Pose
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scan import Scan
from pcctool.completion.surface.points import NewPoints
from pcctool.errors import PcctoolError
from pcctool.ops.neighbours import nearest


@dataclass(frozen=True)
class PosedCompleter:
    predict: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    pose: Pose

    def __call__(self, scans: Sequence[Scan]) -> Iterator[NewPoints]:
        return map(self.complete, scans)

    def complete(self, scan: Scan) -> NewPoints:
        frame = training_frame(scan, self.pose)
        points = frame.to_model(scan.points)
        if np.abs(points).max() > 1.05:
            reach = np.abs(points).max()
            raise PcctoolError(f"coordinates reach {reach:.3g}, so the scan is not in the weights' frame; omit --frame")
        new = self.predict(points, scan.rng).astype(np.float64)
        # These networks rate nothing, so distance from what was measured has to stand in.
        return NewPoints(new, np.exp(-10 * nearest(new, points)[0][:, 0])).in_scan(frame)


def training_frame(scan: Scan, pose: Pose) -> Frame:
    """Return the frame with the object's front along +X and its top along +Y, at the scale of the training set."""
    if scan.hints.box:  # the release's KITTI frame
        return Frame(scan.hints.box.centre, scan.hints.box.axes[[0, 2, 1]], scan.hints.box.size[0])
    if pose.frame == "as-is":
        return Frame(np.zeros(3), np.eye(3), 1.0)
    up = pose.up_vector
    front = _long_side(scan.points, up) if pose.front_vector is None else pose.front_vector
    frame = Frame.around(scan.points, np.stack([front, up, np.cross(front, up)]))
    if pose.frame == "unit-sphere":
        return Frame(frame.origin, frame.axes, np.linalg.norm(scan.points - frame.origin, axis=1).max())
    return frame


def _long_side(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return the direction of the longer side of the smallest rectangle around the points, seen from above."""
    u, v = np.linalg.svd(up[None])[2][1:]
    angles = np.radians(np.arange(180))[:, None]
    directions = np.cos(angles) * u + np.sin(angles) * v
    spans = np.ptp(directions @ points[:: len(points) // 5000 + 1].T, axis=1).reshape(2, 90)
    best = spans.prod(axis=0).argmin()
    return directions[best + 90 * spans[:, best].argmax()]

"""Find what to complete in a scan: the one object, the contents of boxes, or the things in a scene."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from pcctool.completion.prepare.outliers import Shapeless, trusted_rows
from pcctool.completion.scan import Scan
from pcctool.completion.scenes.recogniser import recognise
from pcctool.completion.surface.points import Surface, one_per_cell
from pcctool.errors import PcctoolError
from pcctool.formats.boxes import Box
from pcctool.ops.neighbours import median_spacing

if TYPE_CHECKING:
    from pcctool.completion.scenes.layout import Layout

Kind = Literal["object", "scene", "boxes"]

_LEGIBLE = 100  # points that a cluster needs
_COARSEST = 0.04  # spacing of new points in a scene, in diagonals of their object
_SLACK = 1.05  # boxes often cut a little off their object
_FLOOR = -0.9  # and catch the ground below this height


class Target(NamedTuple):
    number: int  # its `object_id`, from 1
    rows: np.ndarray  # all of its measured points
    trusted: np.ndarray  # the rows that the network sees
    scan: Scan
    allows: Callable[[np.ndarray], np.ndarray]  # which of some new points are where the object can be
    spacing: float = 0.0  # the least between new points

    def admitted(self, surface: Surface, min_confidence: float) -> Surface:
        surface = surface.take(self.allows(surface.points) & (surface.confidence >= min_confidence))
        return surface.take(one_per_cell(surface.points, self.spacing)) if self.spacing else surface


def find_targets(
    xyz: np.ndarray, boxes: Sequence[Box] | None, scene: bool | None, rng: np.random.Generator
) -> tuple[Kind, list[Target]]:
    """With neither `boxes` nor a verdict in `scene`, the recogniser decides."""
    if boxes is not None:
        return "boxes", _in_boxes(xyz, boxes, rng)
    trusted = trusted_rows(xyz, rng)
    scan = Scan(xyz[trusted], rng)
    verdict = recognise(scan) if scene is None else scene
    if verdict is not False:
        from pcctool.completion.scenes.layout import find_objects  # SciPy takes a while to import

        layout = find_objects(xyz, trusted, rng)
        if verdict or layout.is_furnished_room(len(xyz)):
            return "scene", _in_scene(xyz, layout, rng)
    return "object", [Target(1, np.arange(len(xyz)), trusted, scan, lambda new: np.ones(len(new), bool))]


def _in_boxes(xyz: np.ndarray, boxes: Sequence[Box], rng: np.random.Generator) -> list[Target]:
    order = np.argsort(xyz[:, 0])
    sorted_x = xyz[order, 0]
    targets: list[Target] = []
    for number, box in enumerate(boxes, 1):
        start, stop = np.searchsorted(sorted_x, box.centre[0] + np.linalg.norm(box.size) * np.array([-0.6, 0.6]))
        rows = np.sort(order[start:stop])
        rows = rows[box.contains(xyz[rows], _SLACK)]
        above = rows[box.relative(xyz[rows])[:, 2] > _FLOOR]
        try:
            trusted = above[trusted_rows(xyz[above], rng)]
        except Shapeless:
            continue
        scan = Scan(xyz[trusted], rng.spawn(1)[0], box)
        targets.append(Target(number, rows, trusted, scan, partial(box.contains, scale=_SLACK)))
    if boxes and not targets:
        finite = xyz[np.isfinite(xyz).all(axis=1)]
        middle, reach = finite.mean(axis=0), np.linalg.norm(np.ptp(finite, axis=0))
        if not any(np.linalg.norm(box.centre - middle) < reach and box.size.min() > 1e-4 * reach for box in boxes):
            raise PcctoolError("no box lies near the scan; check that they are this scan's, in its frame and unit")
    return targets


def _in_scene(xyz: np.ndarray, layout: "Layout", rng: np.random.Generator) -> list[Target]:
    targets: list[Target] = []
    for rows in layout.objects:
        try:
            trusted = rows[trusted_rows(xyz[rows], rng)]
        except Shapeless:
            continue
        scan = Scan(xyz[trusted], rng.spawn(1)[0])
        if len(trusted) >= _LEGIBLE and not recognise(scan):  # scraps and tangled clutter are left alone
            # New points should not outnumber the scene's own, so they are about as dense as those.
            spacing = min(1.5 * median_spacing(scan.points, 2000), _COARSEST * scan.canonical[0].size)
            targets.append(Target(len(targets) + 1, rows, trusted, scan, layout.encloses, spacing))
    return targets

"""Find what to complete in a scan: the one object, the contents of boxes, or the things in a scene."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from pcctool.completion.outliers import Shapeless, trusted_rows
from pcctool.completion.recogniser import is_scene
from pcctool.completion.scan import Scan
from pcctool.errors import PcctoolError
from pcctool.formats.boxes import Box

Kind = Literal["object", "scene", "boxes"]

_SLACK = 1.05  # boxes often cut a little off their object
_FLOOR = -0.9  # and catch the ground below this height


class Target(NamedTuple):
    number: int  # its `object_id`, from 1
    rows: np.ndarray  # all of its measured points
    trusted: np.ndarray  # the rows that the network sees
    scan: Scan
    allows: Callable[[np.ndarray], np.ndarray]  # which of some new points are where the object can be


def find_targets(
    xyz: np.ndarray, boxes: Sequence[Box] | None, scene: bool | None, rng: np.random.Generator
) -> tuple[Kind, list[Target]]:
    """With neither `boxes` nor a verdict in `scene`, the recogniser decides."""
    if boxes is not None:
        return "boxes", _in_boxes(xyz, boxes, rng)
    trusted = trusted_rows(xyz, rng)
    scan = Scan(xyz[trusted], rng)
    if scene or (scene is None and is_scene(scan)):
        return "scene", _in_scene(xyz, trusted, rng)
    return "object", [Target(1, np.arange(len(xyz)), trusted, scan, lambda new: np.ones(len(new), bool))]


def _in_boxes(xyz: np.ndarray, boxes: Sequence[Box], rng: np.random.Generator) -> list[Target]:
    order = np.argsort(xyz[:, 0])
    sorted_x = xyz[order, 0]
    targets, found = [], 0
    for number, box in enumerate(boxes, 1):
        start, stop = np.searchsorted(sorted_x, box.centre[0] + np.linalg.norm(box.size) * np.array([-0.6, 0.6]))
        rows = np.sort(order[start:stop])
        rows = rows[box.contains(xyz[rows], _SLACK)]
        found += len(rows)
        above = rows[box.relative(xyz[rows])[:, 2] > _FLOOR]
        try:
            trusted = above[trusted_rows(xyz[above], rng)]
        except Shapeless:
            continue
        scan = Scan(xyz[trusted], rng, box)
        targets.append(Target(number, rows, trusted, scan, partial(box.contains, scale=_SLACK)))
    if boxes and not found:
        raise PcctoolError("no point lies in any of the boxes; check that they are this scan's, in its frame and unit")
    return targets


def _in_scene(xyz: np.ndarray, trusted: np.ndarray, rng: np.random.Generator) -> list[Target]:
    from pcctool.completion.scenes import find_objects  # SciPy takes a while to import

    layout = find_objects(xyz, trusted, rng)
    targets: list[Target] = []
    for rows in layout.objects:
        try:
            trusted = rows[trusted_rows(xyz[rows], rng)]
        except Shapeless:
            continue
        scan = Scan(xyz[trusted], rng)
        if not is_scene(scan):  # clutter that could not be told apart is left alone
            targets.append(Target(len(targets) + 1, rows, trusted, scan, layout.encloses))
    return targets

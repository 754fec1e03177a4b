"""The objects in the user's boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pcctool.completion.labels import known_label, same_label
from pcctool.completion.prepare.outliers import LEAST_POINTS, Shapeless, trusted_rows, usable_rows
from pcctool.completion.prepare.sensor import find_sensor
from pcctool.completion.scan import BOX_SLACK, Hints
from pcctool.completion.scenes.rays import scene_rays
from pcctool.completion.scenes.target import LeftAlone, Source, Target
from pcctool.errors import PcctoolError
from pcctool.formats.boxes import Box
from pcctool.ops.cells import group_by_cell

LEAST_LABELLED = 5  # points, if the label says what they are of
_FLOOR = -0.9  # boxes catch the ground below this height
_REPEAT = 0.6  # the intersection over union at which two boxes are of one object
_UNITS = (1000, 100, 39.37, 10, 3.281)  # millimetres, centimetres, inches, decimetres and feet to the metre
_FILLED = 0.6  # of a box's height of 2
_TRIED = 8  # boxes, in each of those units
_FAR_TOO_LARGE = 30  # times the many points that it holds
_LATTICE = np.stack(np.meshgrid(*[np.linspace(-0.9, 0.9, 6)] * 3), -1).reshape(-1, 3)


class BoxSearch:
    """Finds the points in a box without looking at all the others."""

    def __init__(self, xyz: np.ndarray, side: float) -> None:
        self.xyz = xyz
        self.rows = np.flatnonzero((np.abs(xyz) < 1e15 * side).all(axis=1))
        self.side, self.cells = side, group_by_cell(xyz[self.rows], side)
        self.members = xyz[self.rows[self.cells.first]]

    def within(self, box: Box) -> np.ndarray:
        reach = BOX_SLACK / 2 * box.size @ np.abs(box.axes) + self.side
        near = np.flatnonzero((np.abs(self.members - box.centre) <= reach).all(axis=1))
        runs = [self.cells.order[self.cells.starts[cell] : self.cells.starts[cell + 1]] for cell in near]
        rows = np.sort(self.rows[np.concatenate([np.arange(0), *runs])])
        return rows[box.contains(self.xyz[rows], BOX_SLACK)]


def in_boxes(source: Source, boxes: Sequence[Box], only: Sequence[str]) -> list[Target | LeftAlone]:
    if not boxes:
        return []
    search = BoxSearch(source.xyz, float(np.median([np.linalg.norm(box.size) for box in boxes])))
    contents = [search.within(box) for box in boxes]
    _check_unit(search, boxes, contents)
    sensor = _sensor(source, boxes)
    centres = np.array([box.centre for box in boxes])
    found: list[Target | LeftAlone] = []
    for number, (box, rows) in enumerate(zip(boxes, contents, strict=True), 1):
        left_alone, label = partial(LeftAlone, number, box.label, box, len(rows)), known_label(box.label)
        shown, least = _shown(source, box, rows), LEAST_LABELLED if label else LEAST_POINTS
        nearby = np.flatnonzero(box.contains(centres[: number - 1])).tolist()
        repeated = [other + 1 for other in nearby if isinstance(found[other], Target) and _repeats(box, boxes[other])]
        if only and not any(same_label(box.label, wanted) for wanted in only):
            found.append(left_alone("not chosen by --only"))
        elif repeated:
            found.append(left_alone(f"repeats box {repeated[0]}"))
        elif len(shown) < least:
            found.append(left_alone(f"too few points: {len(shown)} above the ground, and it needs {least}"))
        else:
            scan = source.scan(shown, Hints(sensor, box.axes[2], None, box, label))
            found.append(Target(number, box.label, rows, shown, scan, partial(box.contains, scale=BOX_SLACK)))
    return found


def _shown(source: Source, box: Box, rows: np.ndarray) -> np.ndarray:
    """A box already says where the object is, so none of its points above the ground is a stray."""
    above = rows[box.relative(source.xyz[rows])[:, 2] > _FLOOR]
    return above[usable_rows(source.xyz[above], source.rng)]


def _sensor(source: Source, boxes: Sequence[Box]) -> np.ndarray | None:
    """Return where the sensor stood, if that is plausible: over the boxes' floor, and in none of them."""
    try:
        points = source.xyz[trusted_rows(source.xyz, source.rng)]
    except Shapeless:
        return None
    rays = scene_rays(points, find_sensor(points, source.rng))
    if rays is None:
        return None
    places = np.concatenate([box.relative(rays.sensor[None]) for box in boxes])
    return rays.sensor if np.median(places[:, 2]) > -0.5 and (np.abs(places) > 1).any(axis=1).all() else None


def _repeats(box: Box, other: Box) -> bool:
    shared = np.mean(other.contains(box.centre + _LATTICE * box.size / 2 @ box.axes)) * box.size.prod()
    return bool(shared > _REPEAT * (box.size.prod() + other.size.prod() - shared))


def _check_unit(search: BoxSearch, boxes: Sequence[Box], contents: list[np.ndarray]) -> None:
    advice = "check that they are this scan's, in its frame and unit"
    for number, (box, rows) in enumerate(zip(boxes, contents, strict=True), 1):
        if len(rows) > 1000 and box.size.min() > _FAR_TOO_LARGE * np.ptp(search.xyz[rows], axis=0).max() > 0:
            raise PcctoolError(f"box {number} is many times as large as all that it holds; {advice}")
    filled = np.mean([_is_filled(box, search.xyz[rows]) for box, rows in zip(boxes, contents, strict=True)])
    if filled > 0.5 or not len(search.rows):
        return
    for factor in (unit**power for unit in _UNITS for power in (1, -1) if unit >= 100 or len(boxes) >= 3):
        scaled = [replace(box, centre=box.centre * factor, size=box.size * factor) for box in boxes]
        some = scaled[:: len(boxes) // _TRIED + 1]
        if np.mean([_is_filled(box, search.xyz[box.contains(search.xyz)]) for box in some]) >= max(0.8, 2 * filled):
            raise PcctoolError(
                f"the boxes fit the scan only if multiplied by {factor:.4g}; give them in the scan's unit"
            )
    middle, reach = search.members.mean(axis=0), np.linalg.norm(np.ptp(search.members, axis=0)) + search.side
    if not any(map(len, contents)) and not any(
        np.linalg.norm(box.centre - middle) < reach and box.size.min() > 1e-4 * reach for box in boxes
    ):
        raise PcctoolError(f"no box lies near the scan; {advice}")


def _is_filled(box: Box, points: np.ndarray) -> bool:
    """Tell whether a box's points (N, 3) span much of its height, as an object's do."""
    return len(points) >= LEAST_LABELLED and bool(np.ptp(box.relative(points)[:, 2]) > _FILLED)

"""Split a scene into things: remove ground and walls, then cluster the rest.

Scans carry no unit, so lengths here are in scene radii: about the median distance of the points from their median.
"""

from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scenes.clusters import components, members
from pcctool.completion.scenes.planes import LONGEST_VEHICLE, Plane, Structure, extents, find_structure, level_ground
from pcctool.completion.scenes.rays import Rays
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import NeighbourIndex, median_spacing

_CELL = 1 / 60
_REACH = 200  # points farther out than this belong to no object
_CORRIDOR = 1.5  # a scene's radius is at most so many widths, so a long road is seen as finely as a short one
_NOISE = 0.012  # of the distance from the middle of a scene, which is usually near its sensor
_STREET_NOISE = (0.06, 0.002)  # in a sweep: of the sensor's height, and of the range
_LINK, _BEAM_LINK = 2.5, 2.5  # slacks, and gaps between beams, over which points are of one thing
_LEAST_CELLS = 15
_RISES = 3  # slacks that a fifth of a thing must stand out from ground and walls
_FIRST_PLANE = 1.5  # is level or the largest, so it counts this much more as the floor
_OVERHEAD = 0.03  # the share of cells high above the sensor that tells of a ceiling
_Z = np.array([0.0, 0.0, 1.0])


class Thing(NamedTuple):
    rows: np.ndarray
    ground: float | None  # the height along `up` of the ground around it


class Layout(NamedTuple):
    """Lengths are in the scan's unit."""

    things: list[Thing]  # largest first
    bounds: list[Plane]  # floor, ceiling and outer walls: nothing lies behind them
    up: np.ndarray | None
    longest: float  # that an object can be here
    sensor_height: float | None  # over the ground, in a sweep of the outdoors

    def is_furnished_room(self, points: int) -> bool:
        """Tell whether the scan's points are mostly of walls and floor, with several things before them."""
        return (
            len(self.bounds) >= 2 and len(self.things) >= 2 and sum(len(rows) for rows, _ in self.things) < 0.3 * points
        )


def lay_out(
    xyz: np.ndarray, trusted: np.ndarray, rays: Rays | None, up: np.ndarray | None, rng: np.random.Generator
) -> Layout:
    """Lay out a scene (N, 3), whose scale is judged from its `trusted` rows."""
    centre = np.median(xyz[trusted], axis=0)
    offsets = xyz[trusted] - centre
    frame = Frame(centre, np.eye(3), min(np.median(np.linalg.norm(offsets, axis=1)), _CORRIDOR * extents(offsets)[1]))
    with np.errstate(invalid="ignore", over="ignore"):
        points = frame.to_model(xyz)
    rows = np.flatnonzero((np.abs(points) < _REACH).all(axis=1))
    side = max(_CELL, median_spacing(points[trusted], 5000))
    grouped = group_by_cell(points[rows], side)
    cells = points[rows[grouped.first]]
    sensor = None if rays is None else frame.to_model(rays.sensor)
    slack = np.maximum(side, _NOISE * np.linalg.norm(cells, axis=1).clip(max=np.inf if rays else 3))
    link = _LINK * slack

    ground = level_ground(cells, slack, _Z if up is None else up, rng)
    if ground and sensor is not None and ground.height(sensor) < 0:
        ground = None
    sensor_height = _outdoor_height(cells, ground, sensor)
    if rays and sensor is not None:
        ranges = np.linalg.norm(cells - sensor, axis=1)
        link = np.maximum(link, _BEAM_LINK * rays.gap * ranges)
        if sensor_height:
            slack = _STREET_NOISE[0] * sensor_height + _STREET_NOISE[1] * ranges
            link = np.maximum(_LINK * slack, _BEAM_LINK * rays.gap * ranges)
    structure = find_structure(cells, slack, ground, LONGEST_VEHICLE * (sensor_height or 0), rng)

    clear = structure.clearance > 1
    labels = np.full(len(cells), -1)
    if clear.any():
        labels[clear] = components(cells[clear], link[clear])
    found = [
        (own_rows, own_cells)
        for own_rows, own_cells in zip(members(labels[grouped.of_row]), members(labels), strict=True)
        if len(own_cells) >= _LEAST_CELLS and np.quantile(structure.clearance[own_cells], 0.8) > _RISES
    ]
    found.sort(key=lambda thing: -len(thing[0]))
    floor = (
        ground
        if ground and (up is not None or sensor_height)
        else _floor(structure, cells, slack, [own for _, own in found], level=ground is not None)
    )
    heights = _ground_heights(cells, slack, structure, floor, [own for _, own in found])
    offset = 0 if floor is None else centre @ floor.normal
    things = [
        Thing(rows[own], None if height is None else height * frame.size + offset)
        for (own, _), height in zip(found, heights, strict=True)
    ]
    bounds = [Plane(frame.to_scan(plane.point), plane.normal) for plane in structure.bounds]
    longest = LONGEST_VEHICLE * sensor_height if sensor_height else _longest(cells, structure)
    return Layout(
        things,
        bounds,
        floor.normal if floor else up,
        longest * frame.size,
        sensor_height and sensor_height * frame.size,
    )


def _outdoor_height(cells: np.ndarray, ground: Plane | None, sensor: np.ndarray | None) -> float | None:
    """Return the sensor's height if it looked far over open ground, as one on a vehicle does."""
    if ground is None or sensor is None:
        return None
    height, rays = float(ground.height(sensor)), cells - sensor
    ranges = np.linalg.norm(rays, axis=1)
    indoors = np.mean(rays @ ground.normal > 0.7 * ranges) > _OVERHEAD
    return (
        height if not indoors and 3.5 * height < np.quantile(ranges, 0.98) and np.median(ranges) < 60 * height else None
    )


def _floor(
    structure: Structure, cells: np.ndarray, slack: np.ndarray, things: list[np.ndarray], *, level: bool
) -> Plane | None:
    """Return the plane that most things rest on, by their size: the ground, or a table before a distant wall."""
    sides = [Plane(plane.point, sign * plane.normal) for plane in structure.planes for sign in (1, -1)]
    loads = np.zeros(len(sides))
    for own in things:
        lowest = np.array([(side.height(cells[own]) / slack[own]).min() for side in sides])
        loads += ((lowest > 0) & (lowest < _RISES)) * np.sqrt(len(own))
    loads[:1] *= _FIRST_PLANE
    loads[1:2] *= not level  # nothing hangs under the ground
    return sides[loads.argmax()] if loads.any() else None


def _ground_heights(
    cells: np.ndarray, slack: np.ndarray, structure: Structure, floor: Plane | None, things: list[np.ndarray]
) -> list[float | None]:
    """Return the height of the ground beside each thing, which on terrain is not that of the plane."""
    if floor is None:
        return [None] * len(things)
    ground = cells[(structure.clearance == 0) | (np.abs(floor.height(cells)) < slack)]
    index, heights = NeighbourIndex(ground, 40), ground @ floor.normal
    feet = [cells[own].mean(axis=0) - np.ptp(cells[own] @ floor.normal) / 2 * floor.normal for own in things]
    return [float(np.quantile(heights[index.query(foot[None])[1]], 0.25)) for foot in feet]


def _longest(cells: np.ndarray, structure: Structure) -> float:
    sprawling = np.quantile(np.linalg.norm(cells, axis=1), 0.98) > 4
    return min(1 if sprawling else 4, 0.75 * structure.widest or np.inf)

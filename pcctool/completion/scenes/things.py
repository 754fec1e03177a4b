"""Which of a scene's things are recognisably objects. Vegetation, terrain and scraps are left alone."""

from functools import partial

import numpy as np

from pcctool.completion.prepare.outliers import Shapeless, trusted_rows
from pcctool.completion.scan import Hints
from pcctool.completion.scenes.layout import Layout, Thing
from pcctool.completion.scenes.planes import Plane, extents
from pcctool.completion.scenes.rays import Rays
from pcctool.completion.scenes.target import LeftAlone, Source, Target, box_around
from pcctool.formats.boxes import Box
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import nearest

_LEGIBLE = 200  # points that a thing needs, unless a sweep's scale tells what it can be
_ECHOING = 0.4  # the share of a thing's pulses with several returns that tells of foliage
_THINNEST, _FLATTEST = 0.1, 0.06  # width over length, and depth over width
_LOWEST_FOOT, _HIGHEST_FOOT = -0.15, 0.9  # of its own height above the ground, for a thing to stand on it
_STREET_HEIGHTS = (0.4, 2.6)  # of a road user, in sensor heights
_ROUGHEST = 0.09  # surface variation, of 1/3 at most, above which points fill a volume as leaves do
_NARROWEST, _TALL, _LORRY = 0.15, 1.45, (2.2, 0.9)  # sensor heights: a tall road user is at least this long and wide
_ROUGHNESS_CELLS, _ROUGHNESS_NEIGHBOURS = 50, 12
_SEEN_THROUGH = 0.015  # of an object's diagonal: a ray must go this much farther for a place to count as empty


def in_scene(source: Source, layout: Layout, rays: Rays | None, label: str | None) -> list[Target | LeftAlone]:
    found: list[Target | LeftAlone] = []
    for number, thing in enumerate(layout.things, 1):
        points = source.xyz[thing.rows]
        try:
            shown = thing.rows[trusted_rows(points, source.rng)]
            reason = _objection(source.xyz[shown], thing, layout) or _lets_pulses_through(source, shown)
        except Shapeless:
            reason = "too few points"
        if reason:
            found.append(LeftAlone(number, None, box_around(points, layout.up), len(points), reason))
            continue
        support = thing.ground if _stands(points, thing, layout) else None
        scan = source.scan(shown, Hints(rays.sensor if rays else None, layout.up, support, None, label))
        walls = [
            plane for plane in layout.bounds if _is_beyond(plane, points, layout.up if support is not None else None)
        ]
        margin = _SEEN_THROUGH * np.linalg.norm(np.ptp(points, axis=0))
        allows = partial(_possible, walls=walls, rays=rays, margin=margin)
        fits = partial(_fits, sensor_height=layout.sensor_height)
        found.append(Target(number, label, thing.rows, shown, scan, allows, fits))
    return found


def _fits(box: Box, sensor_height: float | None) -> bool:
    """In a sweep, a predicted shape must have the size of a road user, which posts and scraps of wall have not."""
    if sensor_height is None:
        return True
    length, width, height = box.size / sensor_height
    return bool(width > _NARROWEST and (height < _TALL or (length > _LORRY[0] and width > _LORRY[1])))


def roughness(points: np.ndarray) -> float:
    """Return the median surface variation of points (N, 3), at a scale that averages a sensor's noise away."""
    cells = group_by_cell(points, np.linalg.norm(np.ptp(points, axis=0)) / _ROUGHNESS_CELLS).means(points - points[0])
    patches = cells[nearest(cells, cells, _ROUGHNESS_NEIGHBOURS)[1]]
    patches -= patches.mean(axis=1, keepdims=True)
    spread = np.linalg.eigvalsh(patches.mT @ patches)
    return float(np.median(spread[:, 0] / (spread.sum(axis=1) + 1e-300)))


def _objection(points: np.ndarray, thing: Thing, layout: Layout) -> str | None:
    if len(points) < _LEGIBLE and not layout.sensor_height:
        return "too few points"
    length, width, depth = extents(points - points[0])
    if length > layout.longest:
        return "too large for an object"
    if width < _THINNEST * length or (depth < _FLATTEST * width and not layout.sensor_height):
        return "a flat or thin scrap"
    if layout.sensor_height and layout.up is not None and thing.ground is not None:
        top = ((points @ layout.up).max() - thing.ground) / layout.sensor_height
        if not _stands(points, thing, layout):
            return "not on the ground"
        if not _STREET_HEIGHTS[0] < top < _STREET_HEIGHTS[1]:
            return "too low or too tall for an object"
    return "rough, like vegetation" if roughness(points) > _ROUGHEST else None


def _lets_pulses_through(source: Source, rows: np.ndarray) -> str | None:
    returns = source.cloud.fields.get("number_of_returns")
    return (
        "several returns a pulse, like vegetation"
        if returns is not None and np.mean(returns[rows] > 1) > _ECHOING
        else None
    )


def _stands(points: np.ndarray, thing: Thing, layout: Layout) -> bool:
    if layout.up is None or thing.ground is None:
        return False
    heights = points @ layout.up - thing.ground
    return bool(_LOWEST_FOOT < heights.min() / np.ptp(heights) < _HIGHEST_FOOT)


def _is_beyond(plane: Plane, points: np.ndarray, up: np.ndarray | None) -> bool:
    """Tell whether a plane limits this thing. One that stands on the ground is limited by the ground near it."""
    return bool((up is None or plane.normal @ up < 0.9) and np.median(plane.height(points)) > 0)


def _possible(places: np.ndarray, walls: list[Plane], rays: Rays | None, margin: float) -> np.ndarray:
    possible = np.ones(len(places), bool) if rays is None else ~rays.pass_through(places, margin)
    for wall in walls:
        possible &= wall.height(places) >= 0
    return possible

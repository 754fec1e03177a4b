"""Which of a scene's things are recognisably objects. Vegetation, terrain and scraps are left alone."""

from functools import partial

import numpy as np

from pcctool.completion.labels import LABELS, known_label, same_label
from pcctool.completion.options import Options
from pcctool.completion.prepare.outliers import Shapeless, trusted_rows
from pcctool.completion.scan import Hints
from pcctool.completion.scenes.foliage import is_rough
from pcctool.completion.scenes.layout import Layout, Thing
from pcctool.completion.scenes.planes import Plane, extents
from pcctool.completion.scenes.rays import Rays
from pcctool.completion.scenes.road_users import classify
from pcctool.completion.scenes.target import LeftAlone, Source, Target, box_around
from pcctool.completion.scenes.vehicles import vehicle_box
from pcctool.ops.cells import group_by_cell

_LEGIBLE = 200  # points that a thing needs, unless a sweep's scale tells what it can be
_THINNEST, _FLATTEST = 0.1, 0.06  # width over length, and depth over width
_LOWEST_FOOT, _HIGHEST_FOOT = -0.15, 0.9  # of its own height above the ground, for a thing to stand on it
_ECHOING = 0.4  # the share of a thing's pulses with several returns that tells of foliage
_ROAD_USER, _NAMED = 0.6, 0.45  # the least chances that a thing is one, and that it is of its likeliest kind
_OWN_VEHICLE = 1.1  # sensor heights from the sensor
_SEEN_THROUGH = 0.015  # of an object's diagonal: a ray must go this much farther for a place to count as empty
_CLOSEST, _WIDEST = 0.6, 1.5  # see `Target.spacings`; a thing's new points should not outnumber the scene's
_PATCH = 4  # percent of a thing's diagonal: wide enough to span the gap between two beams


class _Rejected(Exception):
    """Its text says why a thing is left alone."""


def in_scene(source: Source, layout: Layout, rays: Rays | None, options: Options) -> list[Target | LeftAlone]:
    found: list[Target | LeftAlone] = []
    for number, thing in enumerate(layout.things, 1):
        points, label = source.xyz[thing.rows], options.label
        support = thing.ground if _stands(points, thing, layout) else None
        hints = Hints(rays.sensor if rays else None, layout.up, support)
        try:
            shown = _surface_rows(source, thing, layout)
            if layout.sensor_height:
                recognised = _road_user(source.xyz[shown], hints, layout.sensor_height)
                label = label or recognised
            if options.only and not any(same_label(label, wanted) for wanted in options.only):
                raise _Rejected("not chosen by --only")
        except _Rejected as rejection:
            found.append(LeftAlone(number, label, box_around(points, layout.up), len(points), str(rejection)))
            continue
        walls = [wall for wall in layout.bounds if _limits(wall, points, None if support is None else layout.up)]
        margin = _SEEN_THROUGH * np.linalg.norm(np.ptp(points, axis=0))
        allows = partial(_possible, walls=walls, rays=rays, margin=margin)
        hints = hints._replace(label=known_label(label))
        if layout.sensor_height and (box := vehicle_box(source.xyz[shown], hints, layout.sensor_height)):
            hints = hints._replace(box=box, support=None)
        scan = source.scan(shown, hints)
        spacings = _WIDEST if layout.sensor_height else _mean_spacing(scan.points), _WIDEST
        found.append(Target(number, label, thing.rows, shown, scan, allows, spacings, doubtful=True))
    return found


def _surface_rows(source: Source, thing: Thing, layout: Layout) -> np.ndarray:
    """Return the rows to show the network, if they look like the surface of something of an object's size."""
    try:
        rows = thing.rows[trusted_rows(source.xyz[thing.rows], source.rng)]
    except Shapeless as error:
        raise _Rejected("too few points") from error
    points = source.xyz[rows] - source.xyz[rows[0]]
    length, width, depth = extents(points)
    if length > layout.longest:
        raise _Rejected("too large for an object")
    if not layout.sensor_height and len(rows) < _LEGIBLE:
        raise _Rejected("too few points")
    if not layout.sensor_height and (width < _THINNEST * length or depth < _FLATTEST * width):
        raise _Rejected("a flat or thin scrap")
    if is_rough(points) or source.echoing(rows) > _ECHOING:
        raise _Rejected("like vegetation")
    return rows


def _road_user(points: np.ndarray, hints: Hints, sensor_height: float) -> str:
    """Return the label of a thing in a sweep."""
    if hints.support is None:
        raise _Rejected("not on the ground")
    if np.median(np.linalg.norm(points - hints.sensor, axis=1)) < _OWN_VEHICLE * sensor_height:
        raise _Rejected("the sensor's own vehicle")
    chances = classify(points, hints, sensor_height)
    label = max(LABELS, key=chances.__getitem__)
    if 1 - chances[None] < _ROAD_USER or chances[label] < _NAMED:
        raise _Rejected("not recognised as a road user")
    return label


def _mean_spacing(points: np.ndarray) -> float:
    """Return the spacing of as many points spread evenly. Along a LiDAR's rings, they are far closer than that."""
    patches = group_by_cell(points - points[0], _PATCH / 100 * np.linalg.norm(np.ptp(points, axis=0))).first
    return float(np.clip(_PATCH * np.sqrt(len(patches) / len(points)), _CLOSEST, _WIDEST))


def _stands(points: np.ndarray, thing: Thing, layout: Layout) -> bool:
    if layout.up is None or thing.ground is None:
        return False
    heights = points @ layout.up - thing.ground
    return bool(_LOWEST_FOOT * np.ptp(heights) < heights.min() < _HIGHEST_FOOT * np.ptp(heights))


def _limits(plane: Plane, points: np.ndarray, up: np.ndarray | None) -> bool:
    """Tell whether a plane limits this thing. One that stands on the ground is limited by the ground near it."""
    return bool((up is None or plane.normal @ up < 0.9) and np.median(plane.height(points)) > 0)


def _possible(places: np.ndarray, walls: list[Plane], rays: Rays | None, margin: float) -> np.ndarray:
    possible = np.ones(len(places), bool) if rays is None else ~rays.pass_through(places, margin)
    for wall in walls:
        possible &= wall.height(places) >= 0
    return possible

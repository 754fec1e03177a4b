"""Split a scene into objects: remove ground and walls, then cluster the rest.

Scans carry no unit, so lengths here are in scene radii: the median distance of the points from their median.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from pcctool.completion.prepare.frame import Frame, cell_keys
from pcctool.completion.surface.points import local_normals
from pcctool.ops.neighbours import median_spacing, nearest

_CELL = 1 / 60
_REACH = 200  # points farther out than this belong to no object
_MOST_PLANES = 12
_LEAST_CELLS = 45


class Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray  # towards the scene

    def height(self, points: np.ndarray) -> np.ndarray:
        return (points - self.point) @ self.normal


class Layout(NamedTuple):
    objects: list[np.ndarray]  # rows of each, largest first
    bounds: list[Plane]  # floor, ceiling and outer walls, in the scan's coordinates: nothing lies behind them

    def is_furnished_room(self, points: int) -> bool:
        """Tell whether the scan's points are mostly of walls and floor, with several things before them."""
        return len(self.bounds) >= 2 and len(self.objects) >= 2 and sum(map(len, self.objects)) < 0.3 * points

    def encloses(self, points: np.ndarray) -> np.ndarray:
        return np.all([np.ones(len(points), bool), *(plane.height(points) >= 0 for plane in self.bounds)], axis=0)


def find_objects(xyz: np.ndarray, trusted: np.ndarray, rng: np.random.Generator) -> Layout:
    """Lay out a scene (N, 3), whose scale is judged from its `trusted` rows."""
    centre = np.median(xyz[trusted], axis=0)
    frame = Frame(centre, np.eye(3), float(np.median(np.linalg.norm(xyz[trusted] - centre, axis=1))))
    with np.errstate(invalid="ignore", over="ignore"):
        points = frame.to_model(xyz)
    rows = np.flatnonzero((np.abs(points) < _REACH).all(axis=1))
    side = max(_CELL, median_spacing(points[trusted], 5000))
    first, cell = np.unique(cell_keys(points[rows], side), return_index=True, return_inverse=True)[1:]
    cells = points[rows[first]]
    # Sensors are noisier and sparser far out, and so is the middle of a scan usually near its sensor.
    slack = np.maximum(side, 0.012 * np.linalg.norm(cells, axis=1))
    clearance, bounds, widest = _structure(cells, slack, rng)
    labels = _clusters(cells, clearance > 1, 2.5 * slack)
    sprawling = np.quantile(np.linalg.norm(cells, axis=1), 0.98) > 4
    longest = min(1 if sprawling else 4, 0.75 * widest or np.inf)
    objects = [
        rows[members]
        for members, own in zip(_groups(labels[cell]), _groups(labels), strict=True)
        if np.quantile(clearance[own], 0.8) > 3 and _could_be_object(cells[own], longest)
    ]
    planes = [Plane(frame.to_scan(plane.point), plane.normal) for plane in bounds]
    return Layout(sorted(objects, key=len, reverse=True), planes)


def _structure(cells: np.ndarray, slack: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[Plane], float]:
    """Find ground and walls. Returns each cell's distance from them in slacks, the outer ones, and the top length."""
    normals = local_normals(cells, cells, 24)
    free, clearance = np.ones(len(cells), bool), np.full(len(cells), 1e6)
    bounds: list[Plane] = []
    widest = 0.0
    for _ in range(_MOST_PLANES):
        plane, members = _largest_plane(cells, normals, slack, np.flatnonzero(free), rng)
        if len(members) < max(0.025 * len(cells), _LEAST_CELLS):
            break
        free[members] = False
        height = plane.height(cells)
        above, below = np.mean(height > 3 * slack), np.mean(height < -3 * slack)
        bounding, (length, width, _) = min(above, below) < 0.06, _extents(cells[members])
        if not (length > min(0.55 * widest, 2) if bounding else length > max(2.5, 0.55 * widest) and width > 0.2):
            continue  # a table top or the front of a cupboard
        plane = Plane(plane.point, plane.normal * (1 if above >= below else -1))
        clearance = np.minimum(clearance, np.abs(height) / slack)
        if not widest and height.std() < 0.12 * width:
            clearance[_terrain(cells, plane, slack)] = 0
        widest = max(widest, length)
        if bounding:
            bounds.append(plane)
    return clearance, bounds, widest


def _largest_plane(
    cells: np.ndarray, normals: np.ndarray, slack: np.ndarray, free: np.ndarray, rng: np.random.Generator
) -> tuple[Plane, np.ndarray]:
    """RANSAC over the `free` rows, each guess being a cell's own plane. Returns the plane and its rows."""
    if len(free) < _LEAST_CELLS:
        return Plane(cells[0], normals[0]), free

    def members(plane: Plane, rows: np.ndarray) -> np.ndarray:
        close = np.abs(plane.height(cells[rows])) < slack[rows]
        return rows[close & (np.abs(normals[rows] @ plane.normal) > 0.8)]

    voters = rng.choice(free, 3000)
    guesses = (Plane(cells[row], normals[row]) for row in voters[:120])
    plane = max(guesses, key=lambda guess: len(members(guess, voters)))
    for _ in range(3):
        if len(on_plane := cells[members(plane, free)]) >= 3:
            plane = Plane(on_plane.mean(axis=0), np.linalg.eigh(np.cov(on_plane.T))[1][:, 0])
    return plane, members(plane, free)


def _terrain(cells: np.ndarray, ground: Plane, slack: np.ndarray) -> np.ndarray:
    """Mark uneven ground: the lowest heights, with everything narrower than a car shaved off."""
    height, across = ground.height(cells), cells @ np.linalg.svd(ground.normal[None])[2][1:].T
    column = tuple(((across.clip(-20, 20) - across.clip(-20, 20).min(axis=0)) / 0.06).astype(int).T)
    lowest = np.full([index.max() + 1 for index in column], np.inf)
    np.minimum.at(lowest, column, height)
    eroded = ndimage.minimum_filter(lowest, 7)
    floor = ndimage.maximum_filter(np.where(np.isfinite(eroded), eroded, -np.inf), 7)[column]
    # A table top also hides the floor below it, so ground may only rise gently from the main plane.
    gentle = height < 0.15 * np.linalg.norm(cells - ground.point, axis=1)
    return gentle & (height < floor + 1.2 * slack)


def _clusters(cells: np.ndarray, kept: np.ndarray, link: np.ndarray) -> np.ndarray:
    """Label the `kept` cells by connected component; the others, and specks, get -1."""
    labels = np.full(len(cells), -1)
    if kept.any():
        distance, neighbour = nearest(cells[kept], cells[kept], 20)
        source, slot = np.nonzero(distance < link[kept, None])
        graph = sparse.coo_array((np.ones(len(source), bool), (source, neighbour[source, slot])), (len(distance),) * 2)
        component = sparse.csgraph.connected_components(graph, directed=False)[1]
        labels[kept] = np.where(np.bincount(component)[component] >= _LEAST_CELLS, component, -1)
    return labels


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each label from 0 up."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1) if len(rows) else []


def _could_be_object(cells: np.ndarray, longest: float) -> bool:
    """Rule out buildings and hedges by their size, and scraps of wall or of one scan line by their flatness."""
    length, width, depth = _extents(cells)
    return bool(length < longest and width > 0.12 * length and depth > 0.12 * width)


def _extents(points: np.ndarray) -> np.ndarray:
    """Return the points' spans along their principal axes, longest first, with the outermost 2% left out."""
    local = points @ np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    return np.diff(np.quantile(local, [0.01, 0.99], axis=0), axis=0)[0]

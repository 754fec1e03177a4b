"""Find a scene's ground and walls. Lengths are in scene radii, see `layout`."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pcctool.completion.surface.points import local_normals

LONGEST_VEHICLE = 7.5  # sensor heights
_MOST_PLANES, _LEAST_CELLS, _LEAST_SHARE = 12, 45, 0.025  # of the cells, for a plane
_VOTERS, _GUESSES = 3000, 120
_LEVEL = np.cos(np.radians(15))
_BEHIND = 0.06  # the share of cells that may lie behind a plane that bounds the scene
_BESIDE_WIDEST = 0.55  # a wall is at least this long beside the longest; a table top or a cupboard's front is not
_OUTER_WALL, _INNER_WALL, _INNER_WALL_HEIGHT = 2.0, 2.5, 0.2
_OPEN_GROUND = 0.12  # a scene this low for its width may have uneven ground
_TERRAIN_CELL, _TERRAIN_WINDOW, _TERRAIN_SIDE = 0.06, 7, 3000  # things narrower than the window are not ground
_STEEPEST = 0.15


class Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray  # towards the scene

    def height(self, points: np.ndarray) -> np.ndarray:
        return (points - self.point) @ self.normal


class Structure(NamedTuple):
    clearance: np.ndarray  # (N,) each cell's distance from ground and walls, in its slacks
    planes: list[Plane]  # the ground first, if it was known
    bounds: list[Plane]  # floor, ceiling and outer walls: nothing lies behind them
    widest: float  # the length of the longest plane


def level_ground(cells: np.ndarray, slack: np.ndarray, up: np.ndarray, rng: np.random.Generator) -> Plane | None:
    """Return a nearly level plane with next to nothing below it. It needs no normals, so two LiDAR rings will do."""
    heights, voters = cells @ up, rng.choice(len(cells), _VOTERS)
    low = cells[heights <= np.quantile(heights, 0.4)]
    a, b, c = low[rng.integers(len(low), size=(3, 2 * _GUESSES))]
    normals = np.cross(b - a, c - a)
    normals *= np.sign(normals @ up)[:, None] / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
    normals[normals @ up < _LEVEL] = up
    above = (cells[voters] @ normals.T - np.einsum("gd,gd->g", a, normals)) / slack[voters, None]
    best = ((1 - above**2).clip(min=0).sum(axis=0) - 2 * (above < -1).sum(axis=0)).argmax()
    on_plane = cells[np.abs(Plane(a[best], normals[best]).height(cells)) < slack / 2]
    if len(on_plane) < max(8, _LEAST_SHARE * len(cells)) or np.mean(above[:, best] < -3) > 2 * _BEHIND:
        return None
    # The fit leans towards level, since one ring of a LiDAR fixes no plane.
    across = np.linalg.svd(up[None])[2][1:]
    offsets = on_plane - on_plane.mean(axis=0)
    places = offsets @ across.T
    slope = np.linalg.solve(places.T @ places + 0.01 * np.sum(places**2) * np.eye(2) + 1e-12, places.T @ (offsets @ up))
    normal = up - slope @ across
    return Plane(on_plane.mean(axis=0), normal / np.linalg.norm(normal))


def find_structure(
    cells: np.ndarray, slack: np.ndarray, ground: Plane | None, shortest_wall: float, rng: np.random.Generator
) -> Structure:
    """Find the planes of a scene, beginning with its `ground` if that is known."""
    normals = local_normals(cells, cells, 24)
    free, clearance = np.ones(len(cells), bool), np.full(len(cells), 1e6)
    planes: list[Plane] = []
    bounds: list[Plane] = []
    widest = 0.0
    for number in range(_MOST_PLANES):
        if known := ground is not None and number == 0:
            plane, members = ground, np.flatnonzero(np.abs(ground.height(cells)) < slack)
        else:
            plane, members = _largest_plane(cells, normals, slack, np.flatnonzero(free), rng)
            if len(members) < max(_LEAST_SHARE * len(cells), _LEAST_CELLS):
                break
        free[members] = False
        height = plane.height(cells)
        above, below = np.mean(height > 3 * slack), np.mean(height < -3 * slack)
        bounding, (length, width, _) = known or min(above, below) < _BEHIND, extents(cells[members])
        if bounding:
            long_enough = length > min(_BESIDE_WIDEST * widest, _OUTER_WALL)
        else:
            long_enough = length > max(_INNER_WALL, _BESIDE_WIDEST * widest) and width > _INNER_WALL_HEIGHT
        if not known and not (long_enough and length > shortest_wall):
            continue
        plane = Plane(plane.point, plane.normal * (1 if known or above >= below else -1))
        clearance = np.minimum(clearance, np.abs(height) / slack)
        if not widest and height.std() < _OPEN_GROUND * width:
            clearance[_terrain(cells, plane, slack)] = 0
        widest = max(widest, length)
        planes.append(plane)
        if bounding:
            bounds.append(plane)
    return Structure(clearance, planes, bounds, widest)


def extents(points: np.ndarray) -> np.ndarray:
    """Return the points' spans along their principal axes, longest first, with the outermost 2% left out."""
    local = points @ np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    return np.diff(np.quantile(local, [0.01, 0.99], axis=0), axis=0)[0]


def _largest_plane(
    cells: np.ndarray, normals: np.ndarray, slack: np.ndarray, free: np.ndarray, rng: np.random.Generator
) -> tuple[Plane, np.ndarray]:
    """RANSAC over the `free` rows, each guess being a cell's own plane. Returns the plane and its rows."""
    if len(free) < _LEAST_CELLS:
        return Plane(cells[0], normals[0]), free

    def members(plane: Plane, rows: np.ndarray) -> np.ndarray:
        close = np.abs(plane.height(cells[rows])) < slack[rows]
        return rows[close & (np.abs(normals[rows] @ plane.normal) > 0.8)]

    voters = rng.choice(free, _VOTERS)
    points, own_normals, guesses = cells[voters], normals[voters], normals[voters[:_GUESSES]]
    heights = points @ guesses.T - np.einsum("gd,gd->g", points[:_GUESSES], guesses)
    best = ((np.abs(heights) < slack[voters, None]) & (np.abs(own_normals @ guesses.T) > 0.8)).sum(axis=0).argmax()
    plane = Plane(points[best], guesses[best])
    for _ in range(3):
        if len(on_plane := cells[members(plane, free)]) >= 3:
            plane = Plane(on_plane.mean(axis=0), np.linalg.eigh(np.cov(on_plane.T))[1][:, 0])
    return plane, members(plane, free)


def _terrain(cells: np.ndarray, ground: Plane, slack: np.ndarray) -> np.ndarray:
    """Mark uneven ground: the lowest heights, with everything narrower than a car shaved off."""
    height, across = ground.height(cells), cells @ np.linalg.svd(ground.normal[None])[2][1:].T
    across = across @ np.linalg.eigh(np.cov(across.T))[1]
    column = (across / _TERRAIN_CELL).clip(-_TERRAIN_SIDE / 2, _TERRAIN_SIDE / 2).astype(int)
    x, y = (column - column.min(axis=0)).T
    lowest = np.full((x.max() + 1, y.max() + 1), np.inf, np.float32)
    np.minimum.at(lowest, (x, y), height.astype(np.float32))
    eroded = ndimage.minimum_filter(lowest, _TERRAIN_WINDOW)
    floor = ndimage.maximum_filter(np.where(np.isfinite(eroded), eroded, -np.inf), _TERRAIN_WINDOW)[x, y]
    # A table top also hides the floor below it, so ground may only rise gently from the main plane.
    gentle = height < _STEEPEST * np.linalg.norm(cells - ground.point, axis=1)
    return gentle & (height < floor + 1.2 * slack)

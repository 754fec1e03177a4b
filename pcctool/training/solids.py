"""The solid that a mesh or a whole cloud stands for, as a grid of signed distances.

Real meshes are not watertight: they lack backs, bottoms and window glass, and have faces inside. So a vertex of the
grid is outside if it can be seen from outside, unless it is seen only through such a gap. Shapes are Y-up and centred,
with a diagonal of 1.
"""

import itertools

import numpy as np
from scipy import ndimage

from pcctool.runtime.jit import jit

CELL = 0.007
STEP = 0.001  # of the stored distances
_MARGIN = 6  # cells around the shape
_BLOCKING = 1.0  # cells: no step between neighbouring vertices can jump a wall this thick on each side
_DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_UP, _DOWN = (_DIRECTIONS.tolist().index([0, sign, 0]) for sign in (1, -1))
_ESCAPES, _FRONT, _BACK = 0, 1, 2  # what a ray meets first
_MOSTLY_BACKS = 15  # of the 26 rays
_CONSISTENT = 0.85  # the share of faces that must agree for the winding to be believed
_POROUS_BLOCKING = 1.5  # cells
_LEAKS = 4  # the most rays from one vertex that escape through pores
_VOTERS = 9  # the side of the cube of vertices that can overrule them

Solid = np.ndarray  # (X, Y, Z) int8 distances in STEPs, negative inside; the grid is centred on the origin


def solid_of(points: np.ndarray, normals: np.ndarray | None, *, roofed: bool = False) -> Solid:
    """Return the solid inside surface `points` (N, 3), which are closer together than CELL.

    `normals` are those of the faces as they are wound. Without them the surface is taken for a triangulated cloud,
    which has pores. A `roofed` shape, a vehicle, is solid from floor to roof.
    """
    shape = tuple(np.ceil([2 * np.abs(column).max() / CELL for column in points.T]).astype(int) + 2 * _MARGIN)
    places = (points / CELL + (np.array(shape) - 1) / 2).astype(np.float32)
    closest, distance = _distance_transform(places, shape)
    thickness = _POROUS_BLOCKING if normals is None else _BLOCKING
    wall = distance < thickness
    facing = np.zeros_like(places) if normals is None else normals.astype(np.float32)
    hits = np.stack([_first_hits(wall, closest, facing, step) for step in _DIRECTIONS])
    inside = _enclosed(hits, wall, roofed)
    if normals is None:
        inside = _without_leaks(inside, wall, hits)
    inside = _split_walls(inside, wall, places, closest, thickness + 0.5)
    # Faces within the solid are no surface, and the lids that close its gaps are.
    boundary = np.concatenate([places[np.unique(closest[~inside & (distance < 2 * thickness)])], _lids(inside, wall)])
    signed = _distance_transform(boundary, shape)[1] * np.where(inside, -CELL / STEP, CELL / STEP)
    return np.rint(signed[1:-1, 1:-1, 1:-1]).clip(-127, 127).astype(np.int8)


def _enclosed(hits: np.ndarray, wall: np.ndarray, roofed: bool) -> np.ndarray:
    """Tell which vertices are inside, from what the ray in each direction meets first, (26, X, Y, Z)."""
    escapes, fronts, backs = (
        (hits == kind).view(np.int8).sum(axis=0, dtype=np.int8) for kind in (_ESCAPES, _FRONT, _BACK)
    )
    inside, covered = escapes == 0, hits[_UP] != _ESCAPES
    in_the_open = (escapes >= len(hits) // 2) & ~wall
    seen_fronts, seen_backs = fronts[in_the_open].sum(), backs[in_the_open].sum()
    if max(seen_fronts, seen_backs) > _CONSISTENT * (seen_fronts + seen_backs):
        inside |= covered & ((backs if seen_fronts > seen_backs else fronts) >= _MOSTLY_BACKS)
    if roofed:
        inside |= covered & ((hits[_DOWN] != _ESCAPES) | (escapes <= len(hits) // 3))
    return inside


def _without_leaks(inside: np.ndarray, wall: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """A pore lets a few rays out, each along a narrow tunnel. Fill those that the vertices around them outvote."""
    doubtful = ((hits == _ESCAPES).view(np.int8).sum(axis=0, dtype=np.int8) <= _LEAKS) & ~wall
    for _ in range(2):
        votes = np.where(inside, np.float32(1), np.float32(-1)) * doubtful
        inside = inside | (doubtful & (ndimage.uniform_filter(votes, _VOTERS) > 0))
    return inside


def _lids(inside: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """Return the places (M, 3) where inside meets outside with no wall between."""
    lids = []
    for axis, step in enumerate(np.eye(3)):
        meeting = (inside != np.roll(inside, -1, axis)) & ~wall & ~np.roll(wall, -1, axis)
        lids.append(np.argwhere(meeting) + step / 2)
    return np.concatenate(lids, dtype=np.float32)


@jit(inline=True)
def _sweep(start: int, stop: int, direction: int) -> range:
    return range(stop - 1, start - 1, -1) if direction < 0 else range(start, stop, 1)


@jit(fastmath=True)
def _distance_transform(places: np.ndarray, shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's closest row of `places` (N, 3) and its distance, by passing candidates to neighbours."""
    closest, squared = np.zeros(shape, np.int32), np.full(shape, np.float32(1e9))
    for row in range(len(places)):
        px, py, pz = places[row, 0], places[row, 1], places[row, 2]
        for corner in range(8):
            x, y, z = int(px) + (corner >> 2), int(py) + (corner >> 1 & 1), int(pz) + (corner & 1)
            candidate = (px - x) ** 2 + (py - y) ** 2 + (pz - z) ** 2
            if candidate < squared[x, y, z]:
                closest[x, y, z], squared[x, y, z] = row, candidate
    for step in (1, -1, 1):
        first, last = max(step, 0), min(step, 0)
        for x in _sweep(first, shape[0] + last, step):
            for y in _sweep(first, shape[1] + last, step):
                for z in _sweep(first, shape[2] + last, step):
                    best, least = closest[x, y, z], squared[x, y, z]
                    for row in (closest[x - step, y, z], closest[x, y - step, z], closest[x, y, z - step]):
                        candidate = (places[row, 0] - x) ** 2 + (places[row, 1] - y) ** 2 + (places[row, 2] - z) ** 2
                        if candidate < least:
                            best, least = row, candidate
                    closest[x, y, z], squared[x, y, z] = best, least
    return closest, np.sqrt(squared)


@jit
def _first_hits(wall: np.ndarray, closest: np.ndarray, normals: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return what the ray from each vertex along `step` meets first."""
    hits = np.zeros(wall.shape, np.int8)
    dx, dy, dz = step[0], step[1], step[2]
    for x in _sweep(1, wall.shape[0] - 1, -dx):
        for y in _sweep(1, wall.shape[1] - 1, -dy):
            for z in _sweep(1, wall.shape[2] - 1, -dz):
                if wall[x + dx, y + dy, z + dz]:
                    row = closest[x + dx, y + dy, z + dz]
                    along = normals[row, 0] * dx + normals[row, 1] * dy + normals[row, 2] * dz
                    hits[x, y, z] = _BACK if along > 0.1 else _FRONT
                else:
                    hits[x, y, z] = hits[x + dx, y + dy, z + dz]
    return hits


@jit
def _split_walls(
    inside: np.ndarray, wall: np.ndarray, places: np.ndarray, closest: np.ndarray, reach: float
) -> np.ndarray:
    """Give each vertex in a wall the side of the first free vertex that lies away from the surface, if any does."""
    result = inside.copy()
    for x, y, z in zip(*np.nonzero(wall)):  # noqa: B905
        row = closest[x, y, z]
        dx, dy, dz = x - places[row, 0], y - places[row, 1], z - places[row, 2]
        stride = reach / (np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-6)
        i = min(max(round(x + stride * dx), 0), wall.shape[0] - 1)
        j = min(max(round(y + stride * dy), 0), wall.shape[1] - 1)
        k = min(max(round(z + stride * dz), 0), wall.shape[2] - 1)
        result[x, y, z] = inside[i, j, k]
    return result

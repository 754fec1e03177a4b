"""What a scan says of any place: which of its points is near, and whether the sensor saw through it.

The scan is centred with a diameter of 1, and its sensor, if known, stands on the z axis.
"""

import itertools
from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import plane_normals
from pcctool.runtime.jit import jit

CELL = 0.0125
_MOST_POINTS = 1600
_REACH = 3  # cells around a point in which it counts as near
_PIXELS, _FINEST_PITCH = 192, 0.007
_RAY_GAP = 0.55  # N points of one view are at most about this far apart, over the root of N
_EMPTY = 1e6
_AROUND = np.array([(0, 0, 0), *itertools.product((-1, 1), repeat=3), *np.vstack([np.eye(3), -np.eye(3)]) * 2], int)


class Evidence(NamedTuple):
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    oriented: bool  # whether the normals face out
    corner: np.ndarray  # (3,) of `rows`
    rows: np.ndarray  # (X, Y, Z) the point nearest to each cell, or -1
    distance: float  # of the sensor, or 0
    pitch: float  # of `depths`, at the scan's centre
    depths: np.ndarray  # (_PIXELS, _PIXELS) how far the sensor saw, beyond the scan's centre


def evidence_of(points: np.ndarray, facing: np.ndarray, distance: float) -> Evidence:
    """Take evenly dense points (N, 3) in random order, and the side (N, 3) that each faces, or zeros."""
    pitch = max(_FINEST_PITCH, _RAY_GAP / np.sqrt(len(points)))
    depths = _depth_image(points, distance, pitch)
    points, facing = np.ascontiguousarray(points[:_MOST_POINTS]), facing[:_MOST_POINTS]
    corner = points.min(axis=0) - (_REACH + 1) * CELL
    rows = _nearest_rows((points - corner) / CELL, tuple((np.ptp(points, axis=0) / CELL).astype(int) + 2 * _REACH + 4))
    normals = _fitted_normals(points, corner, rows)
    if distance:
        facing = [0, 0, distance] - points
    normals *= np.where(np.einsum("nd,nd->n", normals, facing) < 0, -1, 1)[:, None]
    return Evidence(points, normals, bool(facing.any()), corner, rows, distance, pitch, depths)


@jit(inline=True)
def near_row(corner: np.ndarray, rows: np.ndarray, x: float, y: float, z: float) -> int:
    """Return the row of a point that is about the nearest, or -1 if none is near."""
    i, j, k = (x - corner[0]) / CELL + 0.5, (y - corner[1]) / CELL + 0.5, (z - corner[2]) / CELL + 0.5
    within = 0 <= i < rows.shape[0] and 0 <= j < rows.shape[1] and 0 <= k < rows.shape[2]
    return rows[int(i), int(j), int(k)] if within else -1


@jit(inline=True)
def clearance(depths: np.ndarray, distance: float, pitch: float, x: float, y: float, z: float) -> float:
    """Return how far the sensor saw beyond a place: negative behind the scan, and 0 with no sensor."""
    if distance == 0:
        return 0.0
    column, row = _pixel(distance, pitch, x, y, z)
    return depths[column, row] + z


@jit(inline=True)
def _pixel(distance: float, pitch: float, x: float, y: float, z: float) -> tuple[int, int]:
    scale = distance / (pitch * max(distance - z, 0.01))
    column, row = x * scale + _PIXELS / 2, y * scale + _PIXELS / 2
    return int(min(max(column, 1.0), _PIXELS - 2.0)), int(min(max(row, 1.0), _PIXELS - 2.0))


@jit
def _depth_image(points: np.ndarray, distance: float, pitch: float) -> np.ndarray:
    """Each point blocks the pixels around its own too, which closes the gaps between rays."""
    depths = np.full((_PIXELS, _PIXELS), _EMPTY, np.float32)
    for point in range(len(points) if distance else 0):
        column, row = _pixel(distance, pitch, points[point, 0], points[point, 1], points[point, 2])
        for i in range(column - 1, column + 2):
            for j in range(row - 1, row + 2):
                depths[i, j] = min(depths[i, j], -points[point, 2])
    return depths


@jit(fastmath=True)
def _nearest_rows(places: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    rows, least = np.full(shape, -1, np.int16), np.full(shape, np.float32(_REACH * _REACH))
    for row in range(len(places)):
        px, py, pz = np.float32(places[row, 0]), np.float32(places[row, 1]), np.float32(places[row, 2])
        first_x, first_y, first_z = int(px) - _REACH + 1, int(py) - _REACH + 1, int(pz) - _REACH + 1
        for x in range(first_x, first_x + 2 * _REACH):
            for y in range(first_y, first_y + 2 * _REACH):
                across = (np.float32(x) - px) ** 2 + (np.float32(y) - py) ** 2
                if across < _REACH * _REACH:
                    owners, squares = rows[x, y, first_z:], least[x, y, first_z:]
                    for z in range(2 * _REACH):
                        squared = across + (np.float32(first_z + z) - pz) ** 2
                        owners[z] = row if squared < squares[z] else owners[z]
                        squares[z] = min(squared, squares[z])
    return rows


def _fitted_normals(points: np.ndarray, corner: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The cells around a point name its neighbours, at a tenth of the cost of a search."""
    cells = np.ravel_multi_index(tuple(((points - corner) / CELL + 0.5).astype(int).T), rows.shape)
    around = rows.ravel()[cells[:, None] + _AROUND @ (np.array(rows.strides) // rows.itemsize)]
    return plane_normals(points.take(np.where(around < 0, np.arange(len(points))[:, None], around), axis=0))

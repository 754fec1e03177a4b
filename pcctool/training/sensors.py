"""Random scans of one mesh, with the faults that real ones have and the hints that users can give.

Meshes are Y-up, centred on the origin, with a bounding-box diagonal of 1.
"""

from typing import NamedTuple

import numpy as np

from pcctool.completion.scan import Hints
from pcctool.training.scanner import Camera, Mesh, depth_scan, face_normals, outer_surface, scan_with_faces

UP = np.array([0.0, 1.0, 0.0])
_ENOUGH = 200  # points that a scan needs before anything is taken from it


class Measurement(NamedTuple):
    points: np.ndarray  # (N, 3)
    normals: np.ndarray | None  # (N, 3) towards the sensor
    hints: Hints


def random_scan(mesh: Mesh, rng: np.random.Generator) -> Measurement:
    """Return one depth image, a few merged, a turntable's dense scan, or the whole surface."""
    maker = rng.choice(4, p=[0.72, 0.06, 0.19, 0.03])
    rows, eye = (_one_view, _few_views, _turntable, _whole)[maker](mesh, rng)
    if len(rows) > _ENOUGH and rng.random() < 0.08:  # cutting out the floor takes the object's foot too
        rows = rows[rows[:, 1] > mesh.vertices[:, 1].min() + rng.uniform(0.005, 0.04)]
    if rng.random() < 0.05:
        rows, eye = rows[rng.permutation(len(rows))[: int(50 * 50 ** rng.random())]], None
    if len(rows) > _ENOUGH and rng.random() < 0.08:
        strays = rows[rng.integers(len(rows), size=rng.integers(1, len(rows) // 100 + 2))]
        rows = np.concatenate([rows, strays + rng.normal(0, 0.04, strays.shape)])
    if eye is not None:  # about as often and as well as `find_sensor` tells it
        eye = eye * rng.normal(1, 0.02) + rng.normal(0, 0.005, 3) if rng.random() < 0.88 else None
    hints = Hints(eye)
    if rng.random() < 0.25:
        floor = mesh.vertices[:, 1].min() + rng.normal(0, 0.005)
        hints = Hints(eye, UP, floor if rng.random() < 0.4 else None)
    return Measurement(rows[:, :3], rows[:, 3:] if rows.shape[1] > 3 else None, hints)


def _one_view(mesh: Mesh, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
    rows = columns = int(rng.integers(75, 190))
    elevation = rng.uniform(3, 52) if rng.random() < 0.92 else rng.uniform(-30, 85)
    distance, close = 0.9 + rng.exponential(0.7), rng.random() < 0.17
    if close:  # as hand-held scanners come
        rows, columns, distance = 200, 200, rng.uniform(0.58, 0.9)
    elif rng.random() < 0.04:  # rings
        rows = int(rng.integers(14, 60))
    camera = Camera.orbiting(rng.uniform(0, 2 * np.pi), np.radians(elevation), distance, rows, columns)
    step = rng.uniform(2.5, 6) / rows if rng.random() < (0.4 if close else 0.05) else np.inf
    noise = rng.uniform(0, 0.002 if rng.random() < 0.85 else 0.006)
    points = _oriented(mesh, camera, noise, rng) if rng.random() < 0.06 else depth_scan(mesh, camera, noise, rng, step)
    if close and len(points) > _ENOUGH and rng.random() < 0.6:  # the object overflows the picture
        local = points[:, :3] @ camera.axes.T
        slopes = local[:, :2] / (distance - local[:, 2:]) + rng.normal(0, 0.12, 2)
        points = points[(np.abs(slopes) < rng.permutation([0.58, 0.44])).all(axis=1)]
    if rng.random() < 0.12:  # depth cameras bend what they see
        points[:, :3] += np.sin(points[:, :3] @ rng.normal(0, 6, (3, 3)) + rng.uniform(0, 7, 3)) * rng.uniform(0, 0.005)
    if len(points) > _ENOUGH and rng.random() < 0.07:  # something stands in front
        across = camera.project(points[:, :3])[:, :2] @ rng.normal(size=2)
        start = rng.uniform(-0.15, 0.9)
        low, high = np.quantile(across, np.clip([start, start + rng.uniform(0.15, 0.35)], 0, 1))
        points = points[(across < low) | (across > high)]
    return _patchy(points, rng) if rng.random() < 0.1 else points, distance * camera.axes[2]


def _few_views(mesh: Mesh, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
    """Views from one side, of which `find_sensor` may pick out the first."""
    azimuths = rng.uniform(0, 2 * np.pi) + rng.normal(0, rng.uniform(0.3, 1.5), rng.integers(2, 5))
    return _merged(mesh, azimuths, oriented=rng.random() < 0.5, sensor_found=rng.random() < 0.35, rng=rng)


def _turntable(mesh: Mesh, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
    views = rng.integers(4, 7)
    azimuths = rng.uniform(0, 2 * np.pi) + np.arange(views) * (2 * np.pi / views)
    rows, eye = _merged(mesh, azimuths, oriented=rng.random() < 0.7, sensor_found=False, rng=rng)
    return _patchy(rows, rng) if rng.random() < 0.85 else rows, eye


def _whole(mesh: Mesh, rng: np.random.Generator) -> tuple[np.ndarray, None]:
    return outer_surface(mesh, int(1500 * 12 ** rng.random()), rng), None


def _merged(
    mesh: Mesh, azimuths: np.ndarray, *, oriented: bool, sensor_found: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    lowest, pixels, noise = 3 if rng.random() < 0.85 else -50, int(rng.integers(130, 190)), 0.0015 * rng.random() ** 2
    cameras = [Camera.orbiting(turn, np.radians(rng.uniform(lowest, 52)), 1.5, pixels, pixels) for turn in azimuths]
    rows = np.concatenate([(_oriented if oriented else depth_scan)(mesh, camera, noise, rng) for camera in cameras])
    return rows, cameras[0].distance * cameras[0].axes[2] if sensor_found else None


def _oriented(mesh: Mesh, camera: Camera, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Return a depth scan whose rows (N, 6) end with their normals."""
    points, faces = scan_with_faces(mesh, camera, noise, rng)
    normals = face_normals(mesh)[0]
    to_camera = camera.distance * camera.axes[2] - mesh.vertices[mesh.faces[:, 0]]
    normals *= np.sign(np.einsum("fd,fd->f", normals, to_camera))[:, None]
    return np.hstack([points, normals.take(faces, axis=0)])


def _patchy(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dark or shiny patches return nothing."""
    if len(rows) <= _ENOUGH:
        return rows
    points = np.ascontiguousarray(rows[:, :3])
    centres = points[rng.integers(len(points), size=rng.integers(1, 6))]
    squares = np.einsum("nd,nd->n", points, points) - 2 * centres @ points.T + (centres**2).sum(axis=1, keepdims=True)
    return rows[(squares > rng.uniform(0.02, 0.14, (len(centres), 1)) ** 2).all(axis=0)]

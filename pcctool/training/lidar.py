"""A road user as a spinning LiDAR sees it: 16 to 128 beams, glass, ground, occluders and a limited field of view.

Meshes are Y-up, centred on the origin, with a bounding-box diagonal of 1. `metre` is a metre in that unit.
"""

from typing import NamedTuple

import numpy as np

from pcctool.completion.labels import ROOFED
from pcctool.completion.scan import Hints
from pcctool.formats.boxes import Box
from pcctool.training.scanner import Camera, Mesh, face_normals, scan_with_faces
from pcctool.training.sensors import UP, Measurement

_LONGEST_SIDE = {"car": (3.0, 5.2), "truck": (5.5, 12), "bicycle": (1.6, 2.2), "pedestrian": (1.4, 1.95)}  # metres
_OTHER_SIDE = (0.6, 3.0)
_MOST_PIXELS = 260
_BOXED = 0.55  # the share of scans that come with a box
_MERGED = 0.08  # and the share of those that merge several sweeps


class Lidar(NamedTuple):
    """Angles are in degrees."""

    beams: int
    lowest: float
    highest: float
    azimuth_step: float


_LIDARS = (
    Lidar(16, -15, 15, 0.2),
    Lidar(32, -30.7, 10.7, 0.33),
    Lidar(64, -24.8, 2, 0.17),
    Lidar(64, -17.6, 2.4, 0.14),
    Lidar(128, -22.5, 22.5, 0.18),
)
_SHARES = (0.06, 0.14, 0.52, 0.14, 0.14)


def typical_length(label: str | None, rng: np.random.Generator) -> float:
    return rng.uniform(*_LONGEST_SIDE.get(label or "", _OTHER_SIDE))


def lidar_scan(mesh: Mesh, label: str | None, rng: np.random.Generator) -> Measurement:
    """Scan an object that stands on a road. It comes with a box and its label, or as a cluster found in a scene."""
    if rng.random() < _BOXED:
        points, _, hints = boxed_scan(mesh, label, rng)
        return Measurement(points, None, hints._replace(label=label if rng.random() < 0.85 else None))
    points, _, (eye, _, support, _, _) = cluster_scan(mesh, label, typical_length(label, rng), rng)
    known = rng.random(3) < (0.85, 0.85, 0.4)
    hints = Hints(eye if known[0] else None, UP, support if known[1] else None, None, label if known[2] else None)
    return Measurement(points, None, hints)


def boxed_scan(mesh: Mesh, label: str | None, rng: np.random.Generator) -> Measurement:
    """Scan an object that stands on a road, and draw a box around it."""
    length, extent = typical_length(label, rng), np.ptp(mesh.vertices, axis=0)
    metre = extent.max() / length
    sweeps = [_returns(mesh, label, length, rng) for _ in range(rng.integers(2, 6) if rng.random() < _MERGED else 1)]
    points, eye = np.concatenate([points for points, _ in sweeps]), sweeps[0][1]
    points = _above_ground(points, eye, extent, rng.uniform(0.02, 0.08) * extent[1], metre, rng)
    box = _loose_box(extent, label, metre, rng)
    hints = Hints(eye if rng.random() < (0.9 if len(sweeps) == 1 else 0.3) else None, UP, None, box, label)
    return Measurement(points[box.contains(points, 1.1)], None, hints)


def cluster_scan(mesh: Mesh, label: str | None, length: float, rng: np.random.Generator) -> Measurement:
    """Scan a thing of `length` metres, as it would be found in a sweep."""
    extent = np.ptp(mesh.vertices, axis=0)
    metre = extent.max() / length
    points, eye = _returns(mesh, label, length, rng)
    points = _above_ground(points, eye, extent, rng.uniform(0.05, 0.3) * metre, metre, rng)
    return Measurement(points, None, Hints(eye, UP, rng.normal(0, 0.03) * metre - extent[1] / 2))


def _returns(mesh: Mesh, label: str | None, length: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a random LiDAR on the object, and its place."""
    extent = np.ptp(mesh.vertices, axis=0)
    metre, lidar = extent.max() / length, _LIDARS[rng.choice(len(_LIDARS), p=_SHARES)]
    across = (length / 2 + 3 * (15 if length > 3 else 8) ** rng.random()) * metre
    camera = _camera(lidar, across, rng.uniform(1.5, 2.2) * metre - extent[1] / 2, rng)
    # Beams do not pass through the object's centre, so the camera is moved by up to half of their gap.
    shift, noise = camera.axes[1] * rng.uniform(-0.5, 0.5) / camera.rows, rng.uniform(0.004, 0.025) * metre
    points, faces = scan_with_faces(Mesh(mesh.vertices + shift, mesh.faces), camera, noise, rng)
    points, eye = points - shift, camera.distance * camera.axes[2] - shift

    kept = rng.random(len(points)) > rng.uniform(0, 0.3)  # dark paint
    if label in ROOFED and rng.random() < 0.5:
        points, kept = _through_glass(points, kept, face_normals(mesh)[0][faces], eye, extent, label, rng)
    rays = points - eye
    elevation = np.degrees(np.arctan2(rays[:, 1], np.hypot(rays[:, 0], rays[:, 2])))
    return _occluded(points[kept & (elevation > lidar.lowest) & (elevation < lidar.highest)], camera, rng), eye


def _above_ground(
    points: np.ndarray, eye: np.ndarray, extent: np.ndarray, cut: float, metre: float, rng: np.random.Generator
) -> np.ndarray:
    """Removing the ground takes the lowest `cut` of the object too, and a kerb or a slope may leave some ground."""
    points = points[points[:, 1] > cut - extent[1] / 2]
    if len(points) and rng.random() < 0.2:
        ground = rng.uniform(-0.52, 0.52, (rng.integers(1, len(points) // 12 + 2), 3)) * extent
        ground[:, 1] = rng.uniform(0.02, 0.15) * metre - extent[1] / 2
        points = np.concatenate([points, ground[np.sign(ground) @ eye > 0]])
    return points


def _camera(lidar: Lidar, across: float, rise: float, rng: np.random.Generator) -> Camera:
    """Return the pinhole whose pixels are as far apart as the LiDAR's rays."""
    distance = max(np.hypot(across, rise), 0.75)
    steps = np.radians([(lidar.highest - lidar.lowest) / (lidar.beams - 1), lidar.azimuth_step])
    rows, columns = np.clip(1 / (steps * np.sqrt(distance**2 - 0.25)), 2, _MOST_PIXELS).round().astype(int)
    return Camera.orbiting(rng.uniform(0, 2 * np.pi), np.arctan2(rise, across), distance, rows, columns)


def _through_glass(
    points: np.ndarray,
    kept: np.ndarray,
    normals: np.ndarray,
    eye: np.ndarray,
    extent: np.ndarray,
    label: str | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Rays that meet a window are lost, or return from the seats behind it."""
    height, along = points[:, 1] / extent[1] + 0.5, points[:, 0 if extent[0] > extent[2] else 2] / extent.max()
    sill, lintel = (
        (rng.uniform(0.55, 0.7), rng.uniform(0.88, 0.96)) if label == "car" else rng.uniform([0.45, 0.7], [0.6, 0.85])
    )
    glass = (height > sill) & (height < lintel) & (np.abs(normals[:, 1]) < 0.93)
    glass &= (4 * along + rng.random()) % 1 > rng.uniform(0, 0.25)  # pillars
    if label == "truck" and rng.random() < 0.7:  # a cab, not a bus
        glass &= along > 0.3
    rays = points - eye
    deeper = points + rays * (rng.uniform(0.15, 0.8, len(rays)) * extent.min() / np.linalg.norm(rays, axis=1))[:, None]
    seat = glass & (rng.random(len(rays)) < rng.uniform(0, 0.5)) & (np.abs(deeper) < 0.42 * extent).all(axis=1)
    return np.where(seat[:, None], deeper, points), kept & (seat | ~glass | (rng.random(len(rays)) < 0.05))


def _occluded(points: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Something may hide one end, or the edge of the field of view cut it off; a post its middle; a car its foot."""
    if len(points) > 10 and rng.random() < 0.4:
        side = camera.project(points)[:, 0] * rng.choice([-1, 1])
        start = 0 if rng.random() < 0.85 else rng.uniform(0.1, 0.5)
        low, high = np.quantile(side, [start, start + rng.uniform(0.1, 0.4 if start else 0.65)])
        points = points[(side < low) | (side > high)]
    if len(points) > 10 and rng.random() < 0.08:
        points = points[points[:, 1] > np.quantile(points[:, 1], rng.uniform(0.2, 0.6))]
    return points


def _loose_box(extent: np.ndarray, label: str | None, metre: float, rng: np.random.Generator) -> Box:
    """Return a box as a person or a detector draws it. Meshes face +Z, or +X if they are longer that way."""
    heading = 0.0 if label == "pedestrian" or extent[2] >= extent[0] else np.pi / 2
    size = extent[[0, 2, 1] if heading else [2, 0, 1]]
    sloppy = rng.random() < 0.15
    heading += rng.normal(0, 0.06 if sloppy else 0.02) + np.pi * (rng.random() < 0.06)
    front = np.array([np.sin(heading), 0, np.cos(heading)])
    size = size * (rng.uniform(0.94, 1.25, 3) if sloppy else rng.uniform(0.98, 1.09, 3))
    centre = rng.normal(0, [0.04, 0.02, 0.04]) * metre * (2 if sloppy else rng.uniform(0.5, 1.2))
    return Box(centre, np.stack([front, np.cross(UP, front), UP]), size)

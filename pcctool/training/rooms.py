"""Virtual scans of scenes: meshes set out in a room or on open ground. Lengths are in metres and Y is up."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcctool.training.scanner import Camera, Mesh, depth_scan, joined, sample_surface

_TILES = 14  # per side of a wall, so that little of it is lost where it passes the camera


def random_scene_scan(meshes: list[Mesh], rng: np.random.Generator) -> np.ndarray:
    """Return (N, 3) points of a depth image, a panorama, merged views, or an indoor or aerial survey of a new scene."""
    if rng.random() < 0.15:
        return _from_the_air(meshes, rng)
    if rng.random() < 0.2:
        return _table_top(meshes, rng)
    indoors = rng.random() < 0.65
    width, depth = rng.uniform(3, 9, 2) if indoors else rng.uniform(3, 9) * rng.uniform(0.8, 1.25, 2)
    size = np.array([width, rng.uniform(2.3, 3.3), depth])
    parts = [_wall(size, 1, 0)]
    if indoors:
        parts += [
            _wall(size, axis, side) for axis, side in [(0, 0), (0, 1), (2, 0), (2, 1), (1, 1)] if rng.random() < 0.8
        ]
    places = rng.uniform(0.1, 0.9, (rng.integers(3, 12) if indoors else rng.integers(1, 8), 3)) * size
    if not indoors:
        places[0] = size / 2
    elif rng.random() < 0.6:
        places[0, 0] = rng.uniform(0.3, 0.9)  # against a wall
    parts += [_placed(meshes[rng.integers(len(meshes))], place, rng) for place in places]
    scene = joined(parts)

    def standpoint() -> np.ndarray:
        return rng.uniform([0.05, 0.35, 0.05], [0.95, 0.8, 0.95]) * size

    if rng.random() < 0.15:
        return sample_surface(scene, 8000, rng)
    if rng.random() < 0.2:
        eye, turn, rows = standpoint(), rng.uniform(0, np.pi), int(rng.integers(20, 80))
        gazes = [(eye, eye + np.array([np.sin(a), -0.2, np.cos(a)])) for a in turn + np.arange(4) * np.pi / 2]
        return np.concatenate([_view(scene, *gaze, 45, rows, rng) for gaze in gazes])
    target = places[0] * [1, 0, 1] + [0, rng.uniform(0.2, 1.0 if indoors else 0.5), 0]
    views = 1 if rng.random() < 0.6 else rng.integers(2, 5)
    rows = int(rng.integers(70, 150) / views**0.5)
    eyes = [standpoint() for _ in range(views)]
    if indoors and rng.random() < 0.6:  # a hand-held scanner, close to the furniture and moving little
        start = target + (eyes[0] - target) / np.linalg.norm(eyes[0] - target) * rng.uniform(1.3, 2.5)
        eyes = list(start + rng.normal(0, 0.2, (views, 3)))
    gazes = [(eye, target + rng.normal(0, 0.3, 3)) for eye in eyes]
    return np.concatenate([_view(scene, *gaze, rng.uniform(25, 45), rows, rng) for gaze in gazes])


def _table_top(meshes: list[Mesh], rng: np.random.Generator) -> np.ndarray:
    """A depth image of a thing or two on a table, which fills much of the picture, perhaps with a wall behind."""
    size = rng.uniform(4, 14, 3)
    places = size / 2 + rng.normal(0, 1, (rng.integers(1, 4), 3))
    parts = [_wall(size, 1, 0), *(_placed(meshes[rng.integers(len(meshes))], place, rng) for place in places)]
    if rng.random() < 0.5:
        wall = _wall(size * [3, 1, 1], 2, 0)
        parts.append(Mesh(wall.vertices - size * [1, 0.5, rng.uniform(0, 1.5)], wall.faces))
    target = places[0] * [1, 0, 1] + [0, 0.4, 0]
    eye = target + np.array([rng.normal(0, 0.3), rng.uniform(0.25, 1.2), 1]) * rng.uniform(2.5, 7)
    return _view(joined(parts), eye, target, rng.uniform(15, 35), int(rng.integers(70, 130)), rng)


def _from_the_air(meshes: list[Mesh], rng: np.random.Generator) -> np.ndarray:
    """A strip or tile of rolling ground with buildings, clumps of trees, and water that returns nothing."""
    size = rng.uniform(15, 60) * np.array([1, 0, rng.uniform(0.35, 1)])
    places = rng.random((rng.integers(3, 16), 3)) * size
    scene = joined([_wall(size, 1, 0), *(_placed(meshes[rng.integers(len(meshes))], place, rng) for place in places)])
    points = _view(scene, size / 2 + [0, 5.5 * size[0], 1], size / 2, 5.2, 110, rng)

    def relief(waves: float) -> np.ndarray:
        return np.sin(points @ rng.normal(0, waves / size[0], (3, 8)) + rng.uniform(0, 7, 8)).sum(axis=1) / 2

    trees = (relief(20) > rng.uniform(0, 1.5)) * rng.random(len(points)) ** 0.5
    points[:, 1] += size[0] * (rng.uniform(0.02, 0.12) * trees + rng.uniform(0, 0.02) * relief(4))
    return points[relief(4) < rng.uniform(0.3, 3)]


def _wall(size: np.ndarray, axis: int, side: int) -> Mesh:
    corners = np.indices((_TILES + 1, _TILES + 1)).reshape(2, -1).T / _TILES
    first = (np.arange(_TILES)[:, None] * (_TILES + 1) + np.arange(_TILES)).reshape(-1, 1, 1)
    faces = first + np.array([[0, 1, _TILES + 1], [1, _TILES + 1, _TILES + 2]])
    return Mesh(np.insert(corners, axis, side, axis=1) * size, faces.reshape(-1, 3))


def _placed(mesh: Mesh, place: np.ndarray, rng: np.random.Generator) -> Mesh:
    heading = rng.integers(4) * 90 if rng.random() < 0.5 else rng.uniform(0, 360)
    vertices = Rotation.from_euler("y", heading, degrees=True).apply(mesh.vertices) * rng.uniform(0.6, 2.4)
    return Mesh(vertices + np.array([place[0], -vertices[:, 1].min(), place[2]]), mesh.faces)


def _view(
    scene: Mesh, eye: np.ndarray, target: np.ndarray, half_angle: float, rows: int, rng: np.random.Generator
) -> np.ndarray:
    x, y, z = eye - target
    distance = 0.5 / np.sin(np.radians(half_angle))
    camera = Camera.orbiting(np.arctan2(x, z), np.arctan2(y, np.hypot(x, z)), distance, rows, max(rows, 90))
    origin = eye - distance * camera.axes[2]
    return depth_scan(Mesh(scene.vertices - origin, scene.faces), camera, rng.uniform(0, 0.015), rng) + origin

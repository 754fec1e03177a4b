"""Make the example scans with pcctool's virtual scanner: python examples/make_scans.py

The shapes are built here from boxes and turned profiles, and none of them was trained on. Files are Z-up, in metres.
"""

import itertools
import json
from pathlib import Path

import numpy as np

import pcctool
from pcctool.training.scanner import Camera, Mesh, depth_scan, joined, outer_surface

HERE = Path(__file__).parent
Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # the scanner's meshes are Y-up


def quads(corners: np.ndarray, rows: np.ndarray) -> Mesh:
    return Mesh(corners, np.concatenate([rows[:, [0, 1, 2]], rows[:, [1, 2, 3]]]))


def block(centre: tuple[float, float, float], size: tuple[float, float, float]) -> Mesh:
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * size + centre
    return quads(
        corners, np.array([[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 4, 5], [2, 3, 6, 7], [0, 2, 4, 6], [1, 3, 5, 7]])
    )


def turned(radii: np.ndarray, heights: np.ndarray) -> Mesh:
    angles = np.linspace(0, 2 * np.pi, 49)
    rings = [np.outer(radii, np.cos(angles)), np.outer(heights, np.ones(49)), np.outer(radii, np.sin(angles))]
    first = (np.arange(len(radii) - 1)[:, None] * 49 + np.arange(48)).reshape(-1, 1)
    return quads(np.stack(rings, axis=-1).reshape(-1, 3), first + np.array([0, 1, 49, 50]))


def legs(x: float, z: float, height: float, side: float) -> list[Mesh]:
    return [block((a, height / 2, b), (side, height, side)) for a in (-x, x) for b in (-z, z)]


def chair() -> Mesh:
    posts = [block((x, 0.69, -0.2), (0.045, 0.46, 0.045)) for x in (-0.2, 0.2)]
    rails = [block((0, y, -0.2), (0.4, 0.09, 0.025)) for y in (0.68, 0.87)]
    return joined([block((0, 0.45, 0), (0.46, 0.05, 0.46)), *legs(0.2, 0.2, 0.43, 0.045), *posts, *rails])


def cabinet() -> Mesh:
    drawers = [block((0, y, 0.23), (0.82, 0.19, 0.03)) for y in (0.24, 0.47, 0.7)]
    return joined([block((0, 0.47, 0), (0.9, 0.74, 0.45)), *legs(0.4, 0.18, 0.1, 0.06), *drawers])


def vase() -> Mesh:
    heights = np.linspace(0, 0.4, 30)
    return turned(np.r_[0, 0.085 + 0.045 * np.sin(heights * 14 - 0.3)], np.r_[0, heights])


def in_unit_ball(mesh: Mesh) -> tuple[Mesh, np.ndarray, float]:
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    centre, size = (low + high) / 2, float(np.linalg.norm(high - low))
    return Mesh((mesh.vertices - centre) / size, mesh.faces), centre, size


def scan(mesh: Mesh, azimuth: float, elevation: float, pixels: int) -> np.ndarray:
    mesh, centre, size = in_unit_ball(mesh)
    camera = Camera.orbiting(np.radians(azimuth), np.radians(elevation), 1.5, pixels, pixels)
    return (depth_scan(mesh, camera, 0.001 / size, np.random.default_rng(0)) * size + centre) @ Z_UP


def whole(mesh: Mesh) -> np.ndarray:
    mesh, centre, size = in_unit_ball(mesh)
    return (outer_surface(mesh, 8192, np.random.default_rng(0)) * size + centre) @ Z_UP


def save(points: np.ndarray, name: str) -> None:
    pcctool.write(pcctool.PointCloud.from_xyz(points.astype(np.float32)), HERE / name)


def room() -> None:
    shell = [
        block((0, -0.01, 0), (3.6, 0.02, 3.6)),
        block((0, 1, -1.8), (3.6, 2, 0.02)),
        block((-1.8, 1, 0), (0.02, 2, 3.6)),
    ]
    things = {"chair": (chair(), (0.8, 0, 0.4)), "cabinet": (cabinet(), (-0.7, 0, -0.6))}
    placed = {label: Mesh(mesh.vertices + place, mesh.faces) for label, (mesh, place) in things.items()}
    save(scan(joined([*shell, *placed.values()]), 30, 30, 300), "room.ply")
    boxes = []
    for label, mesh in placed.items():
        low, high = (mesh.vertices @ Z_UP).min(axis=0), (mesh.vertices @ Z_UP).max(axis=0)
        boxes.append(
            {"label": label, "center": ((low + high) / 2).round(3).tolist(), "size": (high - low).round(3).tolist()}
        )
    (HERE / "room.json").write_text("[\n  " + ",\n  ".join(json.dumps(box | {"yaw": 0}) for box in boxes) + "\n]\n")


if __name__ == "__main__":
    for build in (chair, cabinet, vase):
        save(scan(build(), 35, 25, 170), f"scans/{build.__name__}.ply")
        save(whole(build()), f"whole/{build.__name__}.ply")
    room()

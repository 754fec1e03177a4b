"""Draws a cloud as small spheres under a sky of lights, with soft shadows, through an orthographic camera.

Which lights reach a point is found once, from a depth map for each light. A view then lights the side of the local
surface that faces it, so normals need no orientation. Coordinates have z up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.runtime.jit import jit
from pcctool.runtime.threads import in_threads

LIGHTS = 48
SHADOW_MAP = 384  # pixels a side
SUPERSAMPLING = 2
KEY_LIGHT = np.array([-0.45, 0.7, 0.55])  # from the camera's upper left
GAMMA = 2.2


class Camera(NamedTuple):
    axes: np.ndarray  # (3, 3): right, up, and towards the viewer
    centre: np.ndarray  # (3,)
    scale: float  # pixels for each unit of length
    width: int
    height: int

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return (N, 3): column, row and nearness, all in pixels."""
        pixels = (points - self.centre) @ (self.axes.T * [self.scale, -self.scale, self.scale])
        return pixels + np.array([self.width / 2, self.height / 2, 0])


def view_axes(azimuth: float, elevation: float) -> np.ndarray:
    """Return the axes of a camera `azimuth` degrees from +x towards +y, and `elevation` degrees above the horizon."""
    turn, tilt = np.radians([azimuth, elevation])
    right = np.array([-np.sin(turn), np.cos(turn), 0])
    towards = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    return np.stack([right, np.cross(towards, right), towards])


class LitCloud:
    """Finite points (N, 3) with sRGB colours (N, 3), of which the ball of radius `reach` round `centre` is in view."""

    def __init__(self, points: np.ndarray, colours: np.ndarray, centre: np.ndarray, reach: float) -> None:
        self.points, self.albedo = points, (colours / 255) ** GAMMA
        distances, neighbours = nearest(points, points, 14)
        self.neighbours, radii = neighbours, 0.32 * distances[:, -1][neighbours].mean(axis=1)
        self.radii = np.minimum(radii, min(2 * np.median(radii), reach / 50))
        self.normals = plane_normals(points[neighbours]).astype(np.float32)
        steps = np.arange(LIGHTS) + 0.5
        lamps = list(map(view_axes, 137.508 * steps, np.degrees(np.arcsin(2 * steps / LIGHTS - 1))))  # evenly spread
        self.lights = np.array([axes[2] for axes in lamps], np.float32)
        self.reached = np.empty((LIGHTS, len(points)), bool)

        def cast_shadows(first: int, last: int) -> None:
            for light in range(first, last):
                camera = Camera(lamps[light], centre, SHADOW_MAP / (2 * reach), SHADOW_MAP, SHADOW_MAP)
                self.reached[light] = self._seen_from(camera)

        in_threads(cast_shadows, LIGHTS)

    def draw(self, camera: Camera) -> np.ndarray:
        """Return the view as (height, width, 3) sRGB bytes on white."""
        width, height = SUPERSAMPLING * camera.width, SUPERSAMPLING * camera.height
        fine = camera._replace(scale=SUPERSAMPLING * camera.scale, width=width, height=height)
        pixels = fine.project(self.points)
        nearness, owner = self._rasterise(fine, pixels, least_radius=1.2)
        colours = np.vstack([self.albedo * self._brightness(camera.axes)[:, None], np.ones(3)]).astype(np.float32)
        shade = np.where(owner < 0, 1, _outlines(nearness, owner >= 0))
        shade[owner >= 0] *= _roundness(pixels, self.radii * fine.scale, nearness, owner)
        image = colours[owner] * shade[..., None]
        image = image.clip(0, 1) ** (1 / GAMMA)
        image = image.reshape(camera.height, SUPERSAMPLING, camera.width, SUPERSAMPLING, 3).mean(axis=(1, 3))
        return np.rint(255 * image).astype(np.uint8)

    def _rasterise(self, camera: Camera, pixels: np.ndarray, least_radius: float) -> tuple[np.ndarray, np.ndarray]:
        nearness = np.full((camera.height, camera.width), -np.inf, np.float32)
        owner = np.full(nearness.shape, -1, np.int32)
        _splat(pixels, np.maximum(self.radii * camera.scale, least_radius), nearness, owner)
        return nearness, owner

    def _seen_from(self, camera: Camera) -> np.ndarray:
        pixels = camera.project(self.points)
        nearness, _ = self._rasterise(camera, pixels, least_radius=0.7)
        columns, rows = pixels[:, :2].clip(0, SHADOW_MAP - 1).astype(np.intp).T
        facing = np.maximum(np.abs(self.normals @ camera.axes[2]), 0.15)
        return nearness[rows, columns] - pixels[:, 2] < (1.2 * self.radii * camera.scale + 1.5) / facing

    def _brightness(self, axes: np.ndarray) -> np.ndarray:
        normals = np.where((self.normals @ axes[2] < 0)[:, None], -self.normals, self.normals)
        power = 0.12 + np.maximum(self.lights @ (KEY_LIGHT @ axes), 0) ** 4
        power /= power @ np.maximum(self.lights @ (KEY_LIGHT @ axes), 0)  # an open surface facing the key light gets 1
        direct = np.maximum(self.lights @ normals.T, 0) * (np.float32(0.2) + np.float32(0.8) * self.reached)
        own = 0.13 + 1.15 * power.astype(np.float32) @ direct
        return 0.4 * own + 0.6 * own[self.neighbours[:, :8]].mean(axis=1)  # evens out the noise of the normals


def _roundness(pixels: np.ndarray, radii: np.ndarray, nearness: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return for each covered pixel a factor near 1 that models its sphere, if that is large enough to show."""
    rows, columns = np.nonzero(owner >= 0)
    point = owner[rows, columns]
    outward = np.stack([columns + 0.5, rows + 0.5, nearness[rows, columns]], axis=1) - pixels[point]
    facing = outward @ (KEY_LIGHT * [1, -1, 1]) / np.maximum(np.linalg.norm(outward, axis=1), 1e-6)
    return 1 + np.clip(radii[point] / 8 - 0.2, 0, 0.5) * (facing - 0.5)


def _outlines(nearness: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Darken pixels that lie just behind something, which separates surfaces of one colour (eye-dome lighting)."""
    behind = np.zeros_like(nearness)
    own, padded, (height, width) = np.where(covered, nearness, 0), np.pad(nearness, 3, "edge"), nearness.shape
    for row, column in ((0, 3), (6, 3), (3, 0), (3, 6), (1, 1), (1, 5), (5, 1), (5, 5)):
        behind += np.clip(padded[row : row + height, column : column + width] - own - 3, 0, 30)
    return np.exp(behind / -200)


@jit
def _splat(pixels: np.ndarray, radii: np.ndarray, nearness: np.ndarray, owner: np.ndarray) -> None:
    height, width = owner.shape
    for point in range(len(pixels)):
        x, y, z, radius = pixels[point, 0] - 0.5, pixels[point, 1] - 0.5, pixels[point, 2], radii[point]
        if not (-radius < x < width + radius and -radius < y < height + radius):
            continue
        for row in range(max(0, int(y - radius + 1)), min(height, int(y + radius + 1))):
            for column in range(max(0, int(x - radius + 1)), min(width, int(x + radius + 1))):
                inside = radius * radius - (column - x) ** 2 - (row - y) ** 2
                if inside >= 0 and z + np.sqrt(inside) > nearness[row, column]:
                    nearness[row, column], owner[row, column] = z + np.sqrt(inside), point

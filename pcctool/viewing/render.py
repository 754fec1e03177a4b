"""Draws a cloud as small spheres under a sky of lights, with soft shadows, through an orthographic camera.

Which lights reach a point is found once, from a depth map for each light. A view then lights the side of the local
surface that faces it, so normals need no orientation. Coordinates have z up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import nearest, plane_normals
from pcctool.runtime.jit import jit
from pcctool.runtime.threads import map_in_threads

LIGHTS = 48
SHADOW_MAP = 384  # pixels a side
SUPERSAMPLING = 2
KEY_LIGHT = np.array([-0.45, 0.7, 0.55])  # from the camera's upper left
GAMMA = 2.2
GOLDEN_ANGLE = 137.508  # degrees between lights, which spreads them evenly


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

    def supersampled(self) -> Camera:
        width, height = SUPERSAMPLING * self.width, SUPERSAMPLING * self.height
        return self._replace(scale=SUPERSAMPLING * self.scale, width=width, height=height)


def view_axes(azimuth: float, elevation: float) -> np.ndarray:
    """Return the axes of a camera `azimuth` degrees from +x towards +y, and `elevation` degrees above the horizon."""
    turn, tilt = np.radians([azimuth, elevation])
    right = np.array([-np.sin(turn), np.cos(turn), 0])
    towards = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    return np.stack([right, np.cross(towards, right), towards])


class Sky:
    """Lights from all round, each with the camera of its shadow map, for the ball of radius `reach` round `centre`."""

    def __init__(self, centre: np.ndarray, reach: float) -> None:
        steps = np.arange(LIGHTS) + 0.5
        spiral = map(view_axes, GOLDEN_ANGLE * steps, np.degrees(np.arcsin(2 * steps / LIGHTS - 1)))
        self.reach = reach
        self.lamps = [Camera(axes, centre, SHADOW_MAP / (2 * reach), SHADOW_MAP, SHADOW_MAP) for axes in spiral]
        self._directions = np.array([lamp.axes[2] for lamp in self.lamps], np.float32)

    def brightness(self, normals: np.ndarray, reached: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Light spots with normals (N, 3) that face a camera with these axes, given which lights reach each (L, N)."""
        towards_key = np.maximum(self._directions @ (KEY_LIGHT @ axes), 0)
        power = 0.12 + towards_key**4
        power /= power @ towards_key  # an open surface facing the key light gets 1
        direct = np.zeros(len(normals), np.float32)
        for direction, share, lit in zip(self._directions, power.astype(np.float32), reached, strict=True):
            direct += np.maximum(normals @ direction, 0) * (share * np.float32(0.2) + share * np.float32(0.8) * lit)
        return 0.13 + 1.15 * direct


def developed(image: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """Turn a supersampled image in linear light into sRGB bytes at its final size, with outlines."""
    covered = np.isfinite(nearness)
    image = (image * np.where(covered, _outlines(nearness, covered), 1)[..., None]).clip(0, 1) ** (1 / GAMMA)
    blocks = image.reshape(len(image) // SUPERSAMPLING, SUPERSAMPLING, -1, SUPERSAMPLING, 3)
    return np.rint(255 * blocks.mean(axis=(1, 3))).astype(np.uint8)


class LitCloud:
    """Finite points (N, 3) with sRGB colours (N, 3)."""

    def __init__(self, points: np.ndarray, colours: np.ndarray, sky: Sky) -> None:
        self.points, self.albedo, self.sky = points, (colours / 255) ** GAMMA, sky
        distances, neighbours = nearest(points, points, 14)
        self.neighbours, radii = neighbours, 0.32 * distances[:, -1][neighbours].mean(axis=1)
        self.radii = np.minimum(radii, min(2 * np.median(radii), sky.reach / 50))
        self.normals = plane_normals(points[neighbours]).astype(np.float32)
        self.reached = np.array(map_in_threads(self._seen_from, sky.lamps))

    def draw(self, camera: Camera) -> np.ndarray:
        """Return the view as (height, width, 3) sRGB bytes on white."""
        fine = camera.supersampled()
        pixels = fine.project(self.points)
        nearness, owner = self._rasterise(fine, pixels, least_radius=1.2)
        colours = np.vstack([self.albedo * self._brightness(camera.axes)[:, None], np.ones(3)]).astype(np.float32)
        shade = np.ones_like(nearness)
        shade[owner >= 0] = _roundness(pixels, self.radii * fine.scale, nearness, owner)
        return developed(colours[owner] * shade[..., None], nearness)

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
        own = self.sky.brightness(normals, self.reached, axes)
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

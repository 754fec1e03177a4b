"""Draws a mesh with flat triangles, under the same sky of lights as a cloud."""

from __future__ import annotations

import numpy as np

from pcctool.runtime.jit import jit
from pcctool.runtime.threads import map_in_threads
from pcctool.viewing.render import GAMMA, Camera, Sky, developed

_PIXELS_AT_ONCE = 1 << 14
_SHADOW_LIFT = 1.5  # in pixels of a shadow map: how far off its triangle a spot is tested, lest that shadow it


class LitMesh:
    """Triangles (F, 3) with an area, over vertices (V, 3) with sRGB colours (V, 3)."""

    def __init__(self, vertices: np.ndarray, triangles: np.ndarray, colours: np.ndarray, sky: Sky) -> None:
        self.vertices, self.triangles, self.sky = vertices, np.ascontiguousarray(triangles, np.int64), sky
        self.albedo = (colours / 255) ** GAMMA
        self.shadow_maps = map_in_threads(lambda lamp: self._rasterise(lamp)[0], sky.lamps)

    def draw(self, camera: Camera) -> np.ndarray:
        """Return the view as (height, width, 3) sRGB bytes on white."""
        fine = camera.supersampled()
        nearness, owner, weights = self._rasterise(fine)
        image, (rows, columns) = np.ones((*owner.shape, 3), np.float32), np.nonzero(owner >= 0)

        def shade(start: int) -> None:
            some = rows[start : start + _PIXELS_AT_ONCE], columns[start : start + _PIXELS_AT_ONCE]
            image[some] = self._colours(self.triangles[owner[some]], weights[some].astype(np.float64), camera.axes)

        map_in_threads(shade, range(0, len(rows), _PIXELS_AT_ONCE))
        return developed(image, nearness)

    def _colours(self, corners: np.ndarray, weights: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Return the light (N, 3) that reaches a camera from spots, given as corners and their weights (N, 3)."""
        first, second, third = self.vertices[corners.T]
        normals = np.cross(second - first, third - first)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        normals[normals @ axes[2] < 0] *= -1
        spots = first + weights[:, 1:2] * (second - first) + weights[:, 2:] * (third - first)
        spots += normals * (_SHADOW_LIFT / self.sky.lamps[0].scale)
        reached = np.array([self._reaches(light, spots) for light in range(len(self.sky.lamps))])
        albedo = np.einsum("nk,nkc->nc", weights, self.albedo[corners])
        return albedo * self.sky.brightness(normals.astype(np.float32), reached, axes)[:, None]

    def _reaches(self, light: int, spots: np.ndarray) -> np.ndarray:
        reached = np.empty(len(spots), bool)
        _test_depths(self.sky.lamps[light].project(spots), self.shadow_maps[light], reached)
        return reached

    def _rasterise(self, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each pixel its nearness, its triangle or -1, and the weights of that one's corners."""
        size = camera.height, camera.width
        buffers = np.full(size, -np.inf, np.float32), np.full(size, -1, np.int32), np.empty((*size, 3), np.float32)
        _fill_triangles(camera.project(self.vertices), self.triangles, *buffers)
        return buffers


@jit
def _test_depths(pixels: np.ndarray, nearness: np.ndarray, reached: np.ndarray) -> None:
    last = len(nearness) - 1
    for spot in range(len(pixels)):
        column, row = min(max(int(pixels[spot, 0]), 0), last), min(max(int(pixels[spot, 1]), 0), last)
        reached[spot] = nearness[row, column] <= pixels[spot, 2]


@jit
def _fill_triangles(
    pixels: np.ndarray, triangles: np.ndarray, nearness: np.ndarray, owner: np.ndarray, weights: np.ndarray
) -> None:
    height, width = owner.shape
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        ax, bx, cx = pixels[a, 0] - 0.5, pixels[b, 0] - 0.5, pixels[c, 0] - 0.5
        ay, by, cy = pixels[a, 1] - 0.5, pixels[b, 1] - 0.5, pixels[c, 1] - 0.5
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        for row in range(max(0, int(np.ceil(min(ay, by, cy)))), min(height, int(max(ay, by, cy) + 1))):
            for column in range(max(0, int(np.ceil(min(ax, bx, cx)))), min(width, int(max(ax, bx, cx) + 1))):
                # Neighbours compute a shared edge from the same two products, so no pixel falls between them.
                of_a = ((bx - column) * (cy - row) - (cx - column) * (by - row)) / area
                of_b = ((cx - column) * (ay - row) - (ax - column) * (cy - row)) / area
                of_c = ((ax - column) * (by - row) - (bx - column) * (ay - row)) / area
                z = of_a * pixels[a, 2] + of_b * pixels[b, 2] + of_c * pixels[c, 2]
                if area != 0 and of_a >= 0 and of_b >= 0 and of_c >= 0 and z > nearness[row, column]:
                    nearness[row, column], owner[row, column] = z, triangle
                    weights[row, column, 0], weights[row, column, 1], weights[row, column, 2] = of_a, of_b, of_c

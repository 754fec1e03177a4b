"""A virtual scanner: a pinhole over a z-buffer, and even samples of a surface.

Meshes are Y-up, centred on the origin, with a bounding-box diagonal of 1.
"""

from typing import NamedTuple

import numpy as np

from pcctool.runtime.jit import jit


class Mesh(NamedTuple):
    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int64


def joined(parts: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    faces = [part.faces + start for part, start in zip(parts, starts, strict=True)]
    return Mesh(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))


class Camera(NamedTuple):
    """A pinhole that looks at the origin and just sees the ball of diameter 1 around it."""

    axes: np.ndarray  # (3, 3), rows: right, up, backward
    distance: float
    rows: int
    columns: int

    @classmethod
    def orbiting(cls, azimuth: float, elevation: float, distance: float, rows: int, columns: int) -> "Camera":
        """Place a level camera; angles are in radians."""
        back = np.array([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)])
        right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
        return cls(np.stack([right, np.cross(back, right), back]), distance, rows, columns)

    @property
    def _focal(self) -> np.ndarray:
        return np.array([self.columns, self.rows]) * np.sqrt(self.distance**2 - 0.25)

    @property
    def _centre(self) -> np.ndarray:
        return (np.array([self.columns, self.rows]) - 1) / 2

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 3) points to (column, row, depth)."""
        local = points @ self.axes.T
        local[:, 2] = self.distance - local[:, 2]
        local[:, :2] *= self._focal / local[:, 2:]
        local[:, :2] += self._centre
        return local

    def depth_image(self, mesh: Mesh) -> np.ndarray:
        """Return (rows, columns) depths, infinite where a ray misses. Faces that pass the lens are left out."""
        return self.render(mesh)[0]

    def render(self, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
        """Return the depth image, and the face that each pixel shows."""
        return _rasterise(self.project(mesh.vertices), mesh.faces, self.rows, self.columns)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Map (N, 2) columns and rows with their (N,) depths to points."""
        across = (pixels - self._centre) / self._focal * depth[:, None]
        return np.column_stack([across, self.distance - depth]) @ self.axes


@jit
def _rasterise(projected: np.ndarray, faces: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    image, shown = np.full((rows, columns), np.inf), np.zeros((rows, columns), np.int32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by = projected[a, 0], projected[a, 1], projected[b, 0], projected[b, 1]
        cx, cy = projected[c, 0], projected[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if abs(area) < 1e-12 or min(projected[a, 2], projected[b, 2], projected[c, 2]) < 1e-3:
            continue
        scale, near_a, near_b, near_c = 1 / area, 1 / projected[a, 2], 1 / projected[b, 2], 1 / projected[c, 2]
        for y in range(max(int(np.ceil(min(ay, by, cy))), 0), min(int(max(ay, by, cy)) + 1, rows)):
            for x in range(max(int(np.ceil(min(ax, bx, cx))), 0), min(int(max(ax, bx, cx)) + 1, columns)):
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * scale
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * scale
                if min(u, v, 1 - u - v) >= -1e-9:
                    depth = 1 / (u * near_a + v * near_b + (1 - u - v) * near_c)
                    if depth < image[y, x]:
                        image[y, x], shown[y, x] = depth, face
    return image, shown


def depth_scan(mesh: Mesh, camera: Camera, noise: float, rng: np.random.Generator, step: float = np.inf) -> np.ndarray:
    """Return the (N, 3) points that `camera` measures, row by row, with Gaussian noise along its rays.

    A pixel is lost if the next one is more than `step` nearer or farther, as happens at edges and grazing angles.
    """
    return scan_with_faces(mesh, camera, noise, rng, step)[0]


def scan_with_faces(
    mesh: Mesh, camera: Camera, noise: float, rng: np.random.Generator, step: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return a `depth_scan`, and the face (N,) that each point is on."""
    image, shown = camera.render(mesh)
    if np.isfinite(step):
        image[np.maximum(*(np.abs(np.diff(image.clip(0, 1e3), axis=a, append=1e3)) for a in (0, 1))) > step] = np.inf
    rows, columns = np.nonzero(np.isfinite(image))
    depth = image[rows, columns] + noise * rng.standard_normal(len(rows))
    return camera.unproject(np.column_stack([columns, rows]), depth), shown[rows, columns]


def face_normals(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's unit normal (F, 3), as it is wound, and twice its area (F,)."""
    a, b, c = mesh.vertices[mesh.faces].transpose(1, 0, 2)
    crossed = np.cross(b - a, c - a)
    area = np.linalg.norm(crossed, axis=1)
    return crossed / (area[:, None] + 1e-300), area


def sample_surface(mesh: Mesh, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample (count, 3) points evenly from all faces, in random order."""
    return rng.permutation(sample_faces(mesh, count, rng)[0])


def sample_faces(mesh: Mesh, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sample (count, 3) points evenly, face by face, and return each one's face too."""
    total = face_normals(mesh)[1].cumsum()
    faces = np.searchsorted(total, (np.arange(count) + rng.random(count)) * (total[-1] / count)).clip(0, len(total) - 1)
    a, b, c = (mesh.vertices[corner].take(faces, axis=0) for corner in mesh.faces.T)
    radial, across = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
    return a + radial * (b - a + across * (c - b)), faces


def outer_surface(mesh: Mesh, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample (count, 3) points evenly from the surface that can be seen from outside."""
    points = sample_surface(mesh, count * 3 // 2, rng)
    hidden, views, pixels = np.arange(len(points)), 10, 256
    for view in range(views):
        camera = Camera.orbiting(2.4 * view + 0.3, np.arcsin((2 * view + 1) / views - 1), 4.0, pixels, pixels)
        projected = camera.project(points[hidden])
        column, row = np.rint(projected[:, :2]).astype(np.int64).clip(0, pixels - 1).T
        hidden = hidden[projected[:, 2] > camera.depth_image(mesh)[row, column] + 0.75 / pixels]
    return np.resize(np.delete(points, hidden, axis=0), (count, 3))

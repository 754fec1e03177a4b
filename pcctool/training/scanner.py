"""A virtual scanner: depth cameras and LiDARs over a z-buffer, with the faults that real ones have.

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
        return _rasterise(self.project(mesh.vertices), mesh.faces, self.rows, self.columns)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Map (N, 2) columns and rows with their (N,) depths to points."""
        across = (pixels - self._centre) / self._focal * depth[:, None]
        return np.column_stack([across, self.distance - depth]) @ self.axes


@jit
def _rasterise(projected: np.ndarray, faces: np.ndarray, rows: int, columns: int) -> np.ndarray:
    image = np.full((rows, columns), np.inf)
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
                    image[y, x] = min(image[y, x], 1 / (u * near_a + v * near_b + (1 - u - v) * near_c))
    return image


def depth_scan(mesh: Mesh, camera: Camera, noise: float, rng: np.random.Generator, step: float = np.inf) -> np.ndarray:
    """Return the (N, 3) points that `camera` measures, row by row, with Gaussian noise along its rays.

    A pixel is lost if the next one is more than `step` nearer or farther, as happens at edges and grazing angles.
    """
    image = camera.depth_image(mesh)
    if np.isfinite(step):
        image[np.maximum(*(np.abs(np.diff(image.clip(0, 1e3), axis=a, append=1e3)) for a in (0, 1))) > step] = np.inf
    rows, columns = np.nonzero(np.isfinite(image))
    depth = image[rows, columns] + noise * rng.standard_normal(len(rows))
    return camera.unproject(np.column_stack([columns, rows]), depth)


def sample_surface(mesh: Mesh, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample (count, 3) points evenly from all faces, in random order."""
    triangles = mesh.vertices[mesh.faces]
    area = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    a, b, c = triangles[rng.choice(len(area), count, p=area / area.sum())].transpose(1, 0, 2)
    radial, across = np.sqrt(rng.random((len(a), 1))), rng.random((len(a), 1))
    return a + radial * (b - a + across * (c - b))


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


def random_scan(mesh: Mesh, rng: np.random.Generator) -> np.ndarray:
    """Scan with a random sensor: one depth image, several merged or LiDAR rings, perhaps occluded or patchy."""
    return random_scan_and_sensor(mesh, rng)[0]


def random_scan_and_sensor(mesh: Mesh, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
    """`random_scan`, and the sensor's position about as often and as well as `find_sensor` would tell it."""
    sensor = rng.choice(["depth", "merged", "lidar"], p=[0.82, 0.09, 0.09])
    views = [_random_view(mesh, sensor == "lidar", rng) for _ in range(rng.integers(2, 7) if sensor == "merged" else 1)]
    points = np.concatenate([view for view, _ in views])
    eye = views[0][1] * rng.normal(1, 0.02) + rng.normal(0, 0.005, 3)
    known = rng.random() < {"depth": 0.88, "merged": 0.35, "lidar": 0.4}[sensor]
    if len(points) > 200 and rng.random() < 0.12:  # dark or shiny patches return nothing
        for centre in points[rng.integers(len(points), size=rng.integers(1, 6))]:
            points = points[np.linalg.norm(points - centre, axis=1) > rng.uniform(0.02, 0.12)]
    if len(points) > 200 and rng.random() < 0.08:  # cutting out the floor takes the object's foot too
        points = points[points[:, 1] > mesh.vertices[:, 1].min() + rng.uniform(0.005, 0.04)]
    if rng.random() < 0.06:
        points, known = rng.permutation(points)[: int(50 * 30 ** rng.random())], False
    if len(points) > 200 and rng.random() < 0.1:
        strays = points[rng.integers(len(points), size=rng.integers(1, len(points) // 100 + 2))]
        points = np.concatenate([points, strays + rng.normal(0, 0.04, strays.shape)])
    return points, eye if known else None


def _random_view(mesh: Mesh, lidar: bool, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rows = columns = int(rng.integers(75, 190))
    elevation = rng.uniform(3, 52) if rng.random() < 0.9 else rng.uniform(-30, 85)
    if lidar:
        rows, elevation = int(rng.integers(14, 60)), rng.uniform(0, 25)
    distance = 0.9 + rng.exponential(2.0 if lidar else 0.7)
    close = not lidar and rng.random() < 0.17  # as hand-held scanners come
    if close:
        rows, columns, distance = 200, 200, rng.uniform(0.58, 0.9)
    camera = Camera.orbiting(rng.uniform(0, 2 * np.pi), np.radians(elevation), distance, rows, columns)
    step = rng.uniform(2.5, 6) / rows if not lidar and rng.random() < (0.4 if close else 0.05) else np.inf
    points = depth_scan(mesh, camera, rng.uniform(0, 0.002 if rng.random() < 0.8 else 0.006), rng, step)
    if close and len(points) > 200 and rng.random() < 0.6:  # the object overflows the picture
        local = points @ camera.axes.T
        slopes = local[:, :2] / (distance - local[:, 2:]) + rng.normal(0, 0.12, 2)
        points = points[(np.abs(slopes) < rng.permutation([0.58, 0.44])).all(axis=1)]
    if rng.random() < 0.15:  # depth cameras bend what they see
        points += np.sin(points @ rng.normal(0, 6, (3, 3)) + rng.uniform(0, 7, 3)) * rng.uniform(0, 0.005)
    if len(points) > 200 and rng.random() < 0.1:  # something stands in front
        across = camera.project(points)[:, :2] @ rng.normal(size=2)
        start = rng.uniform(-0.15, 0.9)
        low, high = np.quantile(across, np.clip([start, start + rng.uniform(0.15, 0.35)], 0, 1))
        points = points[(across < low) | (across > high)]
    return points, distance * camera.axes[2]

"""Even points on the parts of a surface that the scan does not cover."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.surface.field import PERCENT
from pcctool.completion.surface.mesh import Mesh, vertex_normals
from pcctool.ops.neighbours import NeighbourIndex, nearest
from pcctool.runtime.jit import jit

SPACINGS = (0.0, 1.0)  # the closest and widest of new points, in percent of the diagonal
MOST_POINTS = 5_000_000  # on one object
_NEIGHBOURS = 4  # a point's spacing is its mean distance to so many
_PROBES = 3000
_HOLE = 2.0  # spacings from the middle of the smallest hole to its rim; random points leave none so large
_RIM = 0.7  # of the new points' spacing: the nearest that one comes to the scan
_ASIDE = 0.6 * PERCENT  # a measured point this far above or below the surface still covers it
_WIDEST_COVER = 1.8 * PERCENT  # how far a point of a partial scan can stand for the surface
_NEARLY_WHOLE = 0.12  # the most that such a scan lacks, as a share of its surface
_LEAST_WHOLE = 500  # fewer points cannot show that nothing is missing
_GENERATED_COVER = 2.5 * PERCENT  # an earlier guess this near makes a second one pointless
_RASTER = 0.92  # the step of the raster, in spacings; slanted faces stretch it


class Samples(NamedTuple):
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.points[rows], self.normals[rows])


class Coverage:
    """Where a scan has surface: around its distinct measured points (N, 3), and the `generated` (M, 3) it came with."""

    def __init__(self, measured: np.ndarray, generated: np.ndarray, *, one_view: bool) -> None:
        self.measured, self.generated, self.one_view = measured, generated, one_view
        self._index = NeighbourIndex(measured, _NEIGHBOURS + 1)
        self.spacing = float(np.median(self._spacings(np.arange(0, len(measured), len(measured) // _PROBES + 1))))

    def missing(self, mesh: Mesh, edge: float, spacings: tuple[float, float], rng: np.random.Generator) -> Samples:
        """Sample the holes of a mesh with edges of about `edge`, as densely as the scan within `spacings`.

        The gaps between the points of a sparser scan are filled too, unless it is nearly whole.
        """
        normals = vertex_normals(mesh)
        gaps = self._gaps(Samples(mesh.vertices, normals))[0]
        lacking = np.mean(gaps > _HOLE * self.spacing)
        whole = not self.one_view and lacking < _NEARLY_WHOLE and len(self.measured) >= _LEAST_WHOLE
        spacing = max(self.spacing if whole else min(self.spacing, spacings[1] * PERCENT), spacings[0] * PERCENT)
        widest_cover = np.inf if whole else _WIDEST_COVER
        cover = min(_HOLE * self.spacing, widest_cover)
        open_faces = _around(mesh.faces, gaps > max(cover - edge / 2, 0.75 * cover), int(cover / edge) + 1)
        spacing = max(spacing, edge * np.sqrt(len(open_faces) / 2 / MOST_POINTS) / _RASTER)
        samples = rasterised(Mesh(mesh.vertices, open_faces), normals, _RASTER * spacing, rng)

        gaps, rows = self._gaps(samples)
        free = gaps > _RIM * spacing
        samples, gaps, rows = samples.take(free), gaps[free], rows[free]
        rim, of_sample = np.unique(rows, return_inverse=True)
        covers = _HOLE * self._spacings(rim).clip(self.spacing, 2 * self.spacing)[of_sample]
        samples = samples.take(_opened(samples.points, gaps, covers.clip(max=widest_cover)))
        if len(self.generated):
            cover = max(_GENERATED_COVER, _HOLE * spacing)
            samples = samples.take(nearest(samples.points, self.generated)[0][:, 0] > cover)
        return samples

    def _spacings(self, rows: np.ndarray) -> np.ndarray:
        return self._index.query(self.measured[rows])[0][:, 1:].mean(axis=1)

    def _gaps(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's distance to the scan, counting little of what is across the surface, and the row."""
        distances, rows = (column[:, 0] for column in self._index.query(samples.points, 1))
        across = np.einsum("nd,nd->n", samples.points - self.measured.take(rows, axis=0), samples.normals)
        forgiven = np.minimum(across**2, _ASIDE**2)
        return np.sqrt((distances**2 - forgiven).clip(min=0)), rows


def _around(faces: np.ndarray, chosen: np.ndarray, rings: int) -> np.ndarray:
    """Return the faces within so many rings of the `chosen` vertices, which are marked in place."""
    for _ in range(rings):
        near = faces[chosen[faces[:, 0]] | chosen[faces[:, 1]] | chosen[faces[:, 2]]]
        chosen[near] = True
    return near


def _opened(points: np.ndarray, gaps: np.ndarray, covers: np.ndarray) -> np.ndarray:
    """Choose the points of holes, right up to their rims, but not those in the chinks between measured points."""
    kept = gaps > covers
    if kept.any() and not kept.all():
        kept[~kept] = nearest(points[~kept], points[kept])[0][:, 0] < covers[~kept]
    return kept


def rasterised(mesh: Mesh, normals: np.ndarray, step: float, rng: np.random.Generator) -> Samples:
    """Sample each face where it meets a square raster of lines along the axis that it faces most."""
    shift = rng.random(3)
    scaled, empty = mesh.vertices / step + shift, np.empty((0, 6))
    values = np.hstack([mesh.vertices, normals])
    samples = np.empty((_rasterise(scaled, mesh.faces, values, empty), 6))
    _rasterise(scaled, mesh.faces, values, samples)
    return Samples(samples[:, :3], samples[:, 3:] / (np.linalg.norm(samples[:, 3:], axis=1, keepdims=True) + 1e-300))


@jit
def _rasterise(vertices: np.ndarray, faces: np.ndarray, values: np.ndarray, samples: np.ndarray) -> int:
    """Interpolate the vertices' values (V, C) at whole coordinates into as many `samples` as fit, and count them."""
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        u, v, area = 0, 1, 0.0
        for axis in range(3):
            i, j = axis, (axis + 1) % 3
            seen = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            seen -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            if abs(seen) > abs(area):
                u, v, area = i, j, seen
        au, av, bu, bv = vertices[a, u], vertices[a, v], vertices[b, u], vertices[b, v]
        cu, cv = vertices[c, u], vertices[c, v]
        for x in range(int(np.ceil(min(au, bu, cu))), int(np.floor(max(au, bu, cu))) + 1):
            for y in range(int(np.ceil(min(av, bv, cv))), int(np.floor(max(av, bv, cv))) + 1):
                of_a = ((bu - x) * (cv - y) - (bv - y) * (cu - x)) / area
                of_b = ((cu - x) * (av - y) - (cv - y) * (au - x)) / area
                of_c = 1 - of_a - of_b
                if of_a >= 0 and of_b >= 0 and of_c >= 0:
                    for column in range(values.shape[1] if count < len(samples) else 0):
                        samples[count, column] = (
                            of_a * values[a, column] + of_b * values[b, column] + of_c * values[c, column]
                        )
                    count += 1
    return count

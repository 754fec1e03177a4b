"""The one closed surface of an object, from which both its mesh and its new points come."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.scan import Scan
from pcctool.completion.surface.field import PERCENT, Field, interpolated
from pcctool.completion.surface.fitting import fitted, thinned
from pcctool.completion.surface.holes import Coverage
from pcctool.completion.surface.images import with_images
from pcctool.completion.surface.mesh import Mesh
from pcctool.completion.surface.nets import surface_net
from pcctool.completion.surface.points import NewPoints
from pcctool.completion.surface.solid import solid_from
from pcctool.ops.cells import group_by_cell

_MESH_EDGE, _SAMPLED_EDGE = 2.0, 3.5  # the longest edges, in spacings of the scan, of a mesh and of one that is sampled


class Measured(NamedTuple):
    """All of an object's points, which may be many more than the network was shown, in the scan's coordinates."""

    points: np.ndarray  # (N, 3) finite and distinct
    normals: np.ndarray | None  # (N, 3) facing out
    generated: np.ndarray  # (M, 3) that an earlier completion added


class ClosedSurface:
    def __init__(self, field: Field, scan: Scan, measured: Measured, *, for_mesh: bool) -> None:
        self.field, frame = field, field.frame
        points = frame.to_model(measured.points)
        self.coverage = Coverage(points, frame.to_model(measured.generated), one_view=scan.hints.sensor is not None)
        shown = frame.to_model(scan.points)
        cells = group_by_cell(shown, 1.0)
        seen = with_images(field, cells.means(shown), cells.means(self._facing(shown, scan.normals, scan)))
        self.mesh = surface_net(solid_from(field.distances, *seen, field.finish))
        faces = len(self.mesh.faces)
        if faces:
            longest = _MESH_EDGE if for_mesh else _SAMPLED_EDGE
            facing = self._facing(points, measured.normals, scan)
            mesh = thinned(self.mesh, field.distances)
            self.mesh = fitted(mesh, points, facing, self.coverage.spacing, longest, field.finish.prior)
        self.edge = np.sqrt(faces / len(self.mesh.faces)) if faces else 1.0

    def _facing(self, points: np.ndarray, normals: np.ndarray | None, scan: Scan) -> np.ndarray:
        """Return the direction (N, 3) from which each point was seen, or zeros."""
        if normals is not None:
            return normals @ self.field.frame.axes.T
        if scan.hints.sensor is None:
            return np.zeros_like(points)
        rays = self.field.frame.to_model(scan.hints.sensor) - points
        return rays / (np.sqrt(np.einsum("nd,nd->n", rays, rays))[:, None] + 1e-300)

    def new_points(self, spacings: tuple[float, float], rng: np.random.Generator) -> NewPoints:
        """Return points on what the scan lacks, between the two `spacings` apart, in percent of the diagonal."""
        if not len(self.mesh.faces):
            return NewPoints.none()
        points, normals = self.coverage.missing(self.mesh, self.edge, spacings, rng)
        return NewPoints(points, interpolated(self.field.confidence, points), normals).in_scan(self.field.frame)

    def agreement(self) -> float:
        """Return the share of the measured points that the network's own surface passes close to."""
        return float(np.mean(np.abs(interpolated(self.field.distances, self.coverage.measured)) < PERCENT))

    def in_scan(self) -> Mesh:
        frame, (vertices, faces) = self.field.frame, self.mesh
        return Mesh(frame.to_scan(vertices), faces if np.linalg.det(frame.axes) > 0 else faces[:, ::-1])

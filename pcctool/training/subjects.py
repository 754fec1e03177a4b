"""One object to train on: a mesh, or a whole cloud with or without scans of its own.

Whatever its files hold, a subject is Y-up and centred, with a bounding-box diagonal of 1.
"""

import functools
import logging
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.completion.labels import ROOFED
from pcctool.completion.options import Options
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.prepare.outliers import LEAST_POINTS, Shapeless, trusted_rows
from pcctool.completion.scan import Hints
from pcctool.completion.scenes.search import find_objects
from pcctool.completion.scenes.target import Source as ScanSource
from pcctool.completion.scenes.target import Target
from pcctool.datasets import Source
from pcctool.errors import PcctoolError
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import nearest
from pcctool.training.scanner import Mesh, face_normals, outer_surface, sample_faces
from pcctool.training.sensors import Measurement, random_scan
from pcctool.training.solids import Solid, solid_of
from pcctool.training.triangulation import spans_surface, triangulated
from pcctool.training.variants import warped
from pcctool.training.vehicles import generated_vehicle

WHOLE_POINTS = 16_384  # as in PCN
_SAMPLE_SPACING, _MOST_SAMPLES = 0.003, 400_000  # of a surface, for its solid
_THINNED_SPACING = 0.008  # of a whole cloud of more than WHOLE_POINTS
_MOST_SCAN_POINTS = 20_000
_LABELLED_WARP = 0.5  # of the full strength: road users keep nearer to their kind
_GENERATED_SHARES = {"car": 0.3, "truck": 0.5}  # of their variants
_PROBES, _MISALIGNED = 200, 0.04  # the median distance of so many points of a scan from its whole cloud


class Subject(ABC):
    label: str | None  # one of `labels.LABELS`
    mesh: Mesh
    views: tuple[Source, ...] = ()  # its own scans

    @abstractmethod
    def whole(self, rng: np.random.Generator) -> np.ndarray:
        """Return points (N, 3) of all of its surface."""

    @abstractmethod
    def make_solid(self) -> Solid: ...

    @cached_property
    def solid(self) -> Solid:
        return self.make_solid()

    def measurement(self, rng: np.random.Generator) -> Measurement | None:
        """Return a scan chosen at random, or None if that one is of no use."""
        seen = random_scan(self.mesh, rng)
        return seen if len(seen.points) >= LEAST_POINTS else None


class MeshSubject(Subject):
    def __init__(self, mesh: Mesh, label: str | None) -> None:
        self.mesh, self.label = mesh, label

    def whole(self, rng: np.random.Generator) -> np.ndarray:
        return outer_surface(self.mesh, WHOLE_POINTS, rng)

    def variant(self, rng: np.random.Generator) -> "MeshSubject":
        if self.label in _GENERATED_SHARES and rng.random() < _GENERATED_SHARES[self.label]:
            return MeshSubject(generated_vehicle(self.label, rng), self.label)
        return MeshSubject(warped(self.mesh, _LABELLED_WARP if self.label else 1, rng), self.label)

    def make_solid(self) -> Solid:
        return solid_of(*_dense_samples(self.mesh), roofed=self.label in ROOFED)


class CloudSubject(Subject):
    """`frame` leads from the coordinates of its files to its own. `upright` (3, 3) turns the former Y-up."""

    def __init__(self, cloud: PointCloud, label: str | None, views: tuple[Source, ...], upright: np.ndarray) -> None:
        xyz = without_padding(cloud.xyz)
        points = xyz[trusted_rows(xyz, np.random.default_rng(0))]
        self.label, self.views, self.frame = label, views, Frame.around(points, upright)
        self.points = self.frame.to_model(points)
        if len(points) > WHOLE_POINTS:
            self.points = group_by_cell(self.points, _THINNED_SPACING).means(self.points)
        if not spans_surface(self.points):
            raise Shapeless("the points lie on lines; training needs a cloud of a whole surface")
        self._measurements: dict[int, Measurement | None] = {}

    @cached_property
    def mesh(self) -> Mesh:  # type: ignore[override]
        return triangulated(self.points)

    def whole(self, rng: np.random.Generator) -> np.ndarray:
        return self.points

    def make_solid(self) -> Solid:
        # Pairs need their mesh for this alone, and may stand any way up.
        mesh, roofed = (triangulated(self.points), False) if self.views else (self.mesh, self.label in ROOFED)
        return solid_of(np.concatenate([self.points, _dense_samples(mesh)[0]]), None, roofed=roofed)

    def measurement(self, rng: np.random.Generator) -> Measurement | None:
        if not self.views:
            return super().measurement(rng)
        view = int(rng.integers(len(self.views)))
        if view not in self._measurements:
            self._measurements[view] = self._measured(self.views[view])
        return self._measurements[view]

    def read_view(self, view: Source) -> PointCloud:
        """Read one of its scans, in the file's coordinates, and check that it lies on the whole cloud."""
        cloud = view.read()
        points = without_padding(cloud.xyz)
        probes = self.frame.to_model(points[:: len(points) // _PROBES + 1]).clip(-1e6, 1e6)
        if len(probes) and np.median(nearest(probes, self.points)[0]) > _MISALIGNED:
            raise PcctoolError(f"{view} does not lie on its whole cloud; register the two, and store them in one frame")
        return cloud

    def _measured(self, view: Source) -> Measurement | None:
        """Drop strays, and find the sensor and the side of the normals, as `pcctool complete --object` does."""
        try:
            cloud = self.read_view(view)
            (target,) = find_objects(ScanSource(cloud, cloud.xyz), None, Options(scene=False))[1]
        except PcctoolError as error:
            leave_out(f"{view}: {error}" if isinstance(error, Shapeless) else str(error))
            return None
        assert isinstance(target, Target)
        scan, frame = target.scan, self.frame
        rows = np.random.default_rng(0).permutation(len(scan.points))[:_MOST_SCAN_POINTS]
        normals = None if scan.normals is None else scan.normals[rows] @ frame.axes.T
        sensor = None if scan.hints.sensor is None else frame.to_model(scan.hints.sensor)
        return Measurement(frame.to_model(scan.points[rows]), normals, Hints(sensor))


def without_padding(xyz: np.ndarray) -> np.ndarray:
    """Return the finite rows. Data sets fill clouds up to one length with rows of zeros, which go too."""
    finite, zero = np.isfinite(xyz).all(axis=1), ~xyz.any(axis=1)
    return xyz[finite & ~zero if zero.sum() > 1 else finite]


@functools.lru_cache(maxsize=1000)  # so that each is said once
def leave_out(cause: str) -> None:
    """One bad file among thousands must not end a run that has taken hours."""
    logging.getLogger("pcctool").warning("warning: left out of training: %r", cause)


def _dense_samples(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, 3) that are close enough together for a solid, and the normals of their faces."""
    normals, areas = face_normals(mesh)
    count = int(np.clip(areas.sum() / 2 / _SAMPLE_SPACING**2, 1000, _MOST_SAMPLES))
    points, faces = sample_faces(mesh, count, np.random.default_rng(0))
    return points, normals.take(faces, axis=0)

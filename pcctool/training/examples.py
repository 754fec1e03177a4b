"""Training examples for the compact GRNet: a scan with its hints, and the solid that it shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from pcctool.completion.compact.inputs import PackedInputs
from pcctool.completion.scan import Hints, Scan
from pcctool.completion.scenes.boxes import LEAST_LABELLED
from pcctool.errors import PcctoolError
from pcctool.formats.boxes import Box
from pcctool.training.data import Subjects
from pcctool.training.lidar import boxed_scan, lidar_scan
from pcctool.training.pool import Pool
from pcctool.training.scanner import Mesh
from pcctool.training.sensors import Measurement, random_scan
from pcctool.training.solids import CELL, STEP, Solid
from pcctool.training.subjects import Subject

_LEAST_POINTS = 20
_LIDAR_SHARE = 0.4  # of the examples, if any shape has a label
_STRETCH, _LABELLED_STRETCH, _PAIR_STRETCH = 0.15, 0.07, 0.07  # standard deviations of the logarithm, on each axis
_LABEL_SHARES = {"car": 4, "truck": 1.5, "bicycle": 1.5, "pedestrian": 2, None: 1}
_BOXED_SHARES = {"car": 3, "truck": 1.2, "bicycle": 0.8, "pedestrian": 3}


class Example(NamedTuple):
    scan: Scan
    solid: Solid
    to_solid: np.ndarray  # (4, 3) maps (x, y, z, 1) in the scan's canonical frame to the solid's coordinates
    outline: np.ndarray  # (V, 3) points of the whole object, in the scan's coordinates


class Batch(NamedTuple):
    inputs: PackedInputs
    box: Tensor  # (B, 2, 3) low and high corners of the whole object
    diagonal: Tensor  # (B, 1) of the whole object, in its own axes
    solids: Tensor  # the values of all, one after another
    starts: Tensor  # (B, 1) of each example's solid among them
    sides: Tensor  # (B, 1, 3) of each solid's grid
    to_solid: Tensor  # (B, 4, 3)

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Batch":
        outlines = [example.scan.canonical.frame.to_model(example.outline) for example in examples]
        box = torch.tensor(np.array([[outline.min(axis=0), outline.max(axis=0)] for outline in outlines])).float()
        to_solid = torch.tensor(np.array([example.to_solid for example in examples])).float()
        diagonal = torch.linalg.det(to_solid[:, :3]).abs()[:, None] ** (-1 / 3)
        distinct = {id(example.solid): example.solid.ravel() for example in examples}
        start_of = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]).tolist(), strict=False))
        solids = torch.from_numpy(np.concatenate(list(distinct.values())))
        starts = torch.tensor([[start_of[id(example.solid)]] for example in examples])
        inputs = PackedInputs.of([example.scan for example in examples])
        sides = torch.tensor([[example.solid.shape] for example in examples])
        return cls(inputs, box, diagonal, solids, starts, sides, to_solid)

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.inputs.to(device), *(tensor.to(device, non_blocking=True) for tensor in self[1:]))

    def distances(self, points: Tensor) -> Tensor:
        """Return the true signed distances (B, N), in diagonals of the object, at canonical points (B, N, 3)."""
        last = self.sides - 1
        places = (points @ self.to_solid[:, :3] + self.to_solid[:, 3:]) / CELL + last / 2
        within = places.nan_to_num().clamp(min=0).minimum(last - 1e-3)
        _, rows, columns = self.sides.unbind(-1)
        (x, y, z), (u, v, w) = within.long().unbind(-1), within.frac().unbind(-1)
        first = self.starts + (x * rows + y) * columns + z

        def along_z(index: Tensor) -> Tensor:
            return self.solids[index].float().lerp(self.solids[index + 1].float(), w)

        def along_y(index: Tensor) -> Tensor:
            return along_z(index).lerp(along_z(index + columns), v)

        return STEP * along_y(first).lerp(along_y(first + rows * columns), u) + CELL * (places - within).norm(dim=-1)


class Examples:
    """An endless supply of stretched objects, each with one of its own scans or else a virtual one.

    If `boxed`, the subjects must have labels, and all scans are a LiDAR's, in a box.
    """

    def __init__(self, subjects: Subjects, *, boxed: bool = False) -> None:
        self.pool, self.boxed = Pool(subjects), boxed

    def __call__(self, rng: np.random.Generator) -> Example:
        for _ in range(1000):
            subjects = self.pool.current(rng)
            paired = subjects[0].views and not self.boxed
            if example := _paired_example(subjects, rng) if paired else _virtual_example(subjects, self.boxed, rng):
                return example
        raise PcctoolError("the scans have too few points; training needs solid objects, and scans that show them")


def _virtual_example(subjects: Sequence[Subject], boxed: bool, rng: np.random.Generator) -> Example | None:
    labels = [subject.label for subject in subjects]
    lidar = boxed or rng.random() < (_LIDAR_SHARE if any(labels) else _LIDAR_SHARE / 4)
    chances = _chances(labels, _BOXED_SHARES if boxed else _LABEL_SHARES) if lidar else None
    subject = subjects[rng.choice(len(subjects), p=chances)]
    mesh, to_solid = _stretched(subject, rng)
    seen = (boxed_scan if boxed else lidar_scan)(mesh, subject.label, rng) if lidar else random_scan(mesh, rng)
    if not lidar and rng.random() < 0.3:
        seen = seen._replace(hints=seen.hints._replace(label=subject.label))
    if len(seen.points) < (LEAST_LABELLED if seen.hints.box else _LEAST_POINTS):
        return None
    return posed_example(seen, subject.solid, to_solid, mesh.vertices, rng, headed=boxed)


def _stretched(subject: Subject, rng: np.random.Generator) -> tuple[Mesh, np.ndarray]:
    """Return a subject's mesh in new proportions, and the matrix (3, 3) that maps it back."""
    (vertices, faces), label = subject.mesh, subject.label
    warp = np.diag(np.exp(rng.normal(0, _LABELLED_STRETCH if label else _STRETCH, 3)))
    if not label and rng.random() < 0.05:  # not everything stands the way it was modelled
        warp = np.roll(warp, rng.integers(1, 3), axis=1)
    warp /= np.linalg.norm(np.ptp(vertices @ warp, axis=0))
    return Mesh(vertices @ warp, faces), np.linalg.inv(warp)


def _chances(labels: list[str | None], label_shares: Mapping[Any, float]) -> np.ndarray:
    counts = Counter(labels)
    shares = np.array([label_shares[label] / counts[label] for label in labels])
    return shares / shares.sum()


def _paired_example(subjects: Sequence[Subject], rng: np.random.Generator) -> Example | None:
    subject = subjects[int(rng.integers(len(subjects)))]
    if (seen := subject.measurement(rng)) is None:
        return None
    outline, stretch = subject.whole(rng), np.exp(rng.normal(0, _PAIR_STRETCH, 3))
    stretch /= np.linalg.norm(np.ptp(outline, axis=0) * stretch)
    points, normals, (sensor, *_) = seen
    if normals is not None:
        normals = normals / stretch
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    seen = Measurement(points * stretch, normals, Hints(None if sensor is None else sensor * stretch))
    return posed_example(seen, subject.solid, np.diag(1 / stretch), outline * stretch, rng)


def posed_example(
    seen: Measurement,
    solid: Solid,
    to_solid: np.ndarray,
    outline: np.ndarray,
    rng: np.random.Generator,
    *,
    headed: bool = False,
) -> Example:
    """Turn a measurement at random, so that its axes must be found. `to_solid` (3, 3) maps it onto its solid."""
    pose = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    sensor, up, support, box, label = seen.hints
    box = box and Box(box.centre @ pose, box.axes @ pose, box.size)
    hints = Hints(None if sensor is None else sensor @ pose, None if up is None else up @ pose, support, box, label)
    scan = Scan(seen.points @ pose, rng, hints, None if seen.normals is None else seen.normals @ pose, headed)
    frame = scan.canonical.frame
    return Example(scan, solid, np.vstack([frame.axes * frame.size, frame.origin]) @ pose.T @ to_solid, outline @ pose)

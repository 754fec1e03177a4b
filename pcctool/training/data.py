"""What `train grnet` is given, as subjects to train on and subjects to hold out. Each is read when it is asked for."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcctool import datasets
from pcctool.cloud import axis_direction
from pcctool.completion.labels import LABELS, known_label
from pcctool.completion.prepare.outliers import Shapeless
from pcctool.errors import PcctoolError
from pcctool.formats.meshes import triangles_of
from pcctool.training.scanner import Mesh
from pcctool.training.shapes import MeshCorpus, MeshFolder, checked_mesh, open_shapes
from pcctool.training.subjects import CloudSubject, MeshSubject, Subject, leave_out

_FEWEST_TO_SPLIT, _HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 0.1, 48
_CHECK_SECONDS = 3.0

Store = MeshFolder | MeshCorpus | datasets.Dataset


@dataclass(frozen=True, eq=False)
class Subjects:
    """Some of the shapes of a store."""

    path: Path
    store: Store
    numbers: np.ndarray  # in the store
    upright: np.ndarray  # (3, 3) turns them Y-up

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Subject:
        """Read a subject. Errors name its file."""
        number = int(self.numbers[index])
        if isinstance(self.store, datasets.Dataset):
            return self._from_cloud(self.store[number])
        try:
            (vertices, faces), label = self.store[number]
        except PcctoolError as error:
            raise PcctoolError(f"{self.path}: {error}") from error
        return MeshSubject(Mesh(vertices @ self.upright.T, faces), label)

    def usable(self, index: int) -> Subject | None:
        """Read a subject, or warn that it is left out."""
        try:
            return self[index]
        except PcctoolError as error:
            leave_out(str(error))
            return None

    def take(self, indices: np.ndarray | slice) -> "Subjects":
        return replace(self, numbers=self.numbers[indices])

    def labelled(self) -> "Subjects":
        """Return the road users among them."""
        chosen = self.take(np.flatnonzero([self._label(number) is not None for number in self.numbers.tolist()]))
        if not len(chosen):
            raise PcctoolError(f"{self.path}: no shape has a label; put them in folders named {', '.join(LABELS)}")
        return chosen

    def _label(self, number: int) -> str | None:
        store = self.store
        return known_label(store[number].category) if isinstance(store, datasets.Dataset) else store.label(number)

    def _from_cloud(self, shape: datasets.Shape) -> Subject:
        if getattr(self.store, "partial", None) and not shape.views:
            raise PcctoolError(f"{shape.whole}: its folder of partial scans is empty; fill it or remove it")
        cloud, label = shape.whole.read(), known_label(shape.category)
        if not shape.views and (faces := triangles_of(cloud)) is not None:
            return MeshSubject(checked_mesh(str(shape.whole), Mesh(cloud.xyz @ self.upright.T, faces)), label)
        try:
            return CloudSubject(cloud, label, shape.views, self.upright)
        except Shapeless as error:
            raise PcctoolError(f"{shape.whole}: {error}") from error


class TrainingData(NamedTuple):
    training: Subjects
    held_out: Subjects | None  # None if there are too few to spare any
    remarks: tuple[str, ...]  # what was left out


def open_data(path: Path, up: str = "y", *, labelled_only: bool = False) -> TrainingData:
    """Open meshes, pairs or whole clouds. Their own `val` part is held out, or else a tenth, whatever the seed."""
    top = axis_direction(up)
    across = np.eye(3)[1 if top[0] else 0]
    upright = np.stack([across, top, np.cross(across, top)])
    training_path, validation_path = _parts(path)

    def opened(part: Path) -> Subjects:
        subjects = _subjects(part, upright)
        return subjects.labelled() if labelled_only else subjects

    training, held_out = opened(training_path), None
    if validation_path:
        held_out = _shuffled(opened(validation_path)).take(slice(_MOST_HELD_OUT))
    elif len(training) >= _FEWEST_TO_SPLIT:
        count, every = int(np.clip(_HELD_OUT_SHARE * len(training), 1, _MOST_HELD_OUT)), _shuffled(training)
        training, held_out = every.take(slice(count, None)), every.take(slice(count))
    for subjects in (training, held_out):
        if subjects:
            _check(subjects)
    return TrainingData(training, held_out, getattr(training.store, "remarks", ()))


def _parts(path: Path) -> tuple[Path, Path | None]:
    """Return where the training set is, and the validation set if there is one."""
    if datasets.holds_pairs(path):
        return path, datasets.find_split(path, "val")
    parts = {child.name.lower(): child for child in path.iterdir() if child.is_dir()} if path.is_dir() else {}
    if "train" in parts and ("val" in parts or "test" in parts):
        return parts["train"], parts.get("val")
    return path, None


def _subjects(path: Path, upright: np.ndarray) -> Subjects:
    store: Store
    if datasets.holds_pairs(path) or (path.is_dir() and not _holds_meshes(path)):
        store = datasets.open_dataset(path)
    else:
        try:
            store = open_shapes(path)
        except PcctoolError as error:
            raise PcctoolError(f"{path}: {error}") from error
    return Subjects(path, store, np.arange(len(store)), upright)


def _holds_meshes(folder: Path) -> bool:
    """PLY files may hold either meshes or clouds, so the first of them decides."""
    names = MeshFolder(folder).names
    if any(not name.lower().endswith(".ply") for name in names):
        return True
    return bool(names) and triangles_of(datasets.Source(str(folder / names[0])).read()) is not None


def _shuffled(subjects: Subjects) -> Subjects:
    return subjects.take(np.random.default_rng(0).permutation(len(subjects)))


def _check(subjects: Subjects) -> None:
    """Read as many as a few seconds allow, so that faults of a small set, or of all files, end a run at its start."""
    deadline = time.monotonic() + _CHECK_SECONDS
    for index in range(len(subjects)):
        if isinstance(subject := subjects[index], CloudSubject):
            for view in subject.views:
                subject.read_view(view)
        if time.monotonic() > deadline:
            return

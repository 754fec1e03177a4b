"""The subjects that examples are drawn from at one time.

A solid takes as long to make as twenty examples. So a subject joins the pool only now and then, which lets a run start
at once, and the oldest leaves when there is no room, which bounds memory. Once all have joined, meshes take turns
to come back as new variants of themselves.
"""

from collections import deque

import numpy as np
from torch.utils.data import get_worker_info

from pcctool.datasets import Dataset
from pcctool.errors import PcctoolError
from pcctool.training.data import Subjects
from pcctool.training.subjects import MeshSubject, Subject

_FIRST_SUBJECTS = 8
_DRAWS_A_SUBJECT = 16  # examples between one subject's joining and the next's
_DRAWS_A_VARIANT = 56
_LEAST_ROOM = 100  # subjects, in each process
_MESH_ROOM = 3 << 30  # bytes in all processes together: enough for about 4,500 light meshes


class Pool:
    def __init__(self, subjects: Subjects) -> None:
        self.subjects = subjects
        self.room = 0 if isinstance(subjects.store, Dataset) else _MESH_ROOM
        self._waiting: deque[int] = deque()  # indices, in the order in which they will join
        self._members: list[Subject] = []
        self._entries: deque[tuple[int, int]] = deque()  # each member's index and bytes
        self._draws = self._bytes = 0

    def current(self, rng: np.random.Generator) -> list[Subject]:
        """Return the subjects, with their solids made, to draw one example from."""
        if not self._draws:
            self._start(rng)
        self._draws += 1
        if self._waiting and not self._draws % _DRAWS_A_SUBJECT:
            self._admit()
        elif not self._waiting and not self._draws % _DRAWS_A_VARIANT and isinstance(self._members[0], MeshSubject):
            self._dismiss()
            self._admit(variation=rng)
        return self._members

    def _start(self, rng: np.random.Generator) -> None:
        indices = np.arange(len(self.subjects))
        if worker := get_worker_info():
            self.room //= worker.num_workers
            if len(indices) >= _FIRST_SUBJECTS * worker.num_workers:  # then no two workers make the same solid
                indices = indices[worker.id :: worker.num_workers]
        self._waiting.extend(rng.permutation(indices).tolist())
        while self._waiting and len(self._members) < _FIRST_SUBJECTS:
            self._admit()
        if not self._members:
            raise PcctoolError(f"{self.subjects.path}: none of its shapes can be read; see the warnings")

    def _admit(self, variation: np.random.Generator | None = None) -> None:
        index = self._waiting.popleft()
        if (subject := self.subjects.usable(index)) is None:
            return
        if variation and isinstance(subject, MeshSubject):
            subject = subject.variant(variation)
        size = subject.solid.nbytes + (0 if subject.views else sum(array.nbytes for array in subject.mesh))
        self._members.append(subject)
        self._entries.append((index, size))
        self._bytes += size
        while len(self._members) > _LEAST_ROOM and self._bytes > self.room:
            self._dismiss()

    def _dismiss(self) -> None:
        del self._members[0]
        index, size = self._entries.popleft()
        self._bytes -= size
        self._waiting.append(index)

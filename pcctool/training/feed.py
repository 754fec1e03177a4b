"""Batches for a trainer: made in line on a CPU, and ahead of time by the other cores for a GPU."""

import os
import pickle
from collections.abc import Callable, Iterator
from typing import Generic, Self, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from pcctool.errors import PcctoolError
from pcctool.runtime.threads import thread_count

Batch = TypeVar("Batch")

_MOST_WORKERS = 16  # each holds its own copy of torch


def worker_count(device: torch.device) -> int:
    return 0 if device.type == "cpu" else min(thread_count() - 1, _MOST_WORKERS)


class Feed(Generic[Batch]):
    """Calls `make`, which must be picklable, for consecutive steps. Leaving its `with` block stops the workers."""

    def __init__(self, make: Callable[[int], Batch], device: torch.device) -> None:
        self.make, self.workers = make, worker_count(device)
        self._made: Iterator[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._made = None

    def batch(self, step: int) -> Batch:
        if not self.workers:
            return self.make(step)
        if self._made is None:
            # A forked worker would inherit CUDA, the choice of the GPU for searches, and the locks of other threads.
            loader = DataLoader(
                _Pickled(self.make),
                batch_size=None,
                sampler=range(step, 2**62),
                num_workers=self.workers,
                worker_init_fn=_use_one_thread,
                multiprocessing_context="spawn",
            )
            self._made = iter(loader)
        batch = pickle.loads(next(self._made))
        if isinstance(batch, PcctoolError):
            raise batch
        return batch


class _Pickled(Dataset[bytes]):
    """Tensors would travel through /dev/shm, of which a container has 64 MB, and errors would gain a traceback."""

    def __init__(self, make: Callable[[int], object]) -> None:
        self.make = make

    def __getitem__(self, step: int) -> bytes:
        try:
            return pickle.dumps(self.make(step))
        except PcctoolError as error:
            return pickle.dumps(error)


def _use_one_thread(_: int) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # which `thread_count` reads

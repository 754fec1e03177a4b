"""Batches for a trainer: made in line on a CPU, and ahead of time by the other cores for a GPU."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from torch.utils.data import DataLoader, Dataset

from pcctool.errors import PcctoolError
from pcctool.runtime.threads import thread_count

_MOST_WORKERS = 16  # each holds its own copy of torch
_MOST_USES = 8  # of one batch
_ECHO_ROOM = 0.3  # batches are kept until this share of the GPU's memory is in use between steps


class Movable(Protocol):
    def to(self, device: torch.device) -> Self: ...


def worker_count(device: torch.device) -> int:
    return 0 if device.type == "cpu" else min(thread_count() - 1, _MOST_WORKERS)


class Feed[Batch: Movable]:
    """Calls `make`, which must be picklable, for consecutive steps. Leaving its `with` block stops the workers."""

    def __init__(self, make: Callable[[int], Batch], device: torch.device) -> None:
        self.make, self.device, self.workers = make, device, worker_count(device)
        self._made: Iterator[Batch | PcctoolError] | None = None
        self._next: Future[Batch | PcctoolError] | None = None
        self._cleanup, self._receiver = ExitStack(), ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._receiver.shutdown()
        self._made = self._next = None
        self._cleanup.close()

    def batch(self, step: int) -> Batch:
        if not self.workers:
            return self.make(step).to(self.device)
        if self._made is None:
            self._made = self._start(step)
        batch = self._next.result() if self._next else next(self._made)
        if isinstance(batch, PcctoolError):
            raise batch
        self._next = self._receiver.submit(self._made.__next__)
        return batch.to(self.device)

    def _start(self, step: int) -> Iterator[Batch | PcctoolError]:
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pcctool-", ignore_cleanup_errors=True))
        # A forked worker would inherit CUDA, the choice of the GPU for searches, and the locks of other threads.
        loader = DataLoader(
            _Parcels(self.make, Path(folder)),
            batch_size=None,
            sampler=range(step, 2**62),
            num_workers=self.workers,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_use_one_thread,
            multiprocessing_context="spawn",
        )
        return iter(loader)


class EchoingFeed[Batch: Movable](Feed[Batch]):
    """Shows a recent batch again while the next is not ready, so that a GPU need not wait (Choi et al. 2019)."""

    def __init__(self, make: Callable[[int], Batch], device: torch.device) -> None:
        super().__init__(make, device)
        self._echoes: deque[tuple[Batch, int]] = deque()  # with their uses; the next is first

    def batch(self, step: int) -> Batch:
        echo = self._echoes and self._next and not self._next.done()
        batch, uses = self._echoes.popleft() if echo else (super().batch(step), 0)
        if self.workers and uses + 1 < _MOST_USES:
            self._echoes.append((batch, uses + 1))
            if not echo and self._is_crowded():
                self._echoes.popleft()
        return batch

    def _is_crowded(self) -> bool:
        room = _ECHO_ROOM * torch.cuda.get_device_properties(self.device).total_memory
        return torch.cuda.memory_allocated(self.device) > room


class _Parcels(Dataset[Any]):
    """Tensors would travel through /dev/shm, of which a container has 64 MB, and errors would gain a traceback."""

    def __init__(self, make: Callable[[int], object], folder: Path) -> None:
        self.make, self.folder = make, folder

    def __getitem__(self, step: int) -> object:
        try:
            torch.save(self.make(step), path := self.folder / str(step))
        except PcctoolError as error:
            return error
        return _Parcel(path)


class _Parcel:
    """Turns into the contents of its file when it arrives."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Callable[[Path], object], tuple[Path]]:
        return _unpack, (self.path,)


def _unpack(path: Path) -> object:
    batch = torch.load(path, weights_only=False, mmap=os.name == "posix")  # elsewhere a mapped file cannot be removed
    path.unlink()
    return batch


def _use_one_thread(_: int) -> None:
    torch.serialization.set_crc32_options(False)
    os.environ["OMP_NUM_THREADS"] = "1"  # which `thread_count` reads

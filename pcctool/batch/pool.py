"""Local worker processes. Unlike the standard library's pools, this one outlives a worker that dies."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from pcctool.atomic import remove_drafts
from pcctool.batch.command import Command, Outcome, Unit
from pcctool.batch.pipeline import LARGE_BYTES
from pcctool.batch.worker import COMPILING
from pcctool.formats import WriteOptions
from pcctool.runtime.memory import memory_limit
from pcctool.runtime.threads import thread_count

# Ctrl-C reaches the whole process group; the parent alone acts on it.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:]; "
    "from pcctool.batch.worker import serve; serve()"
)
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
# Otherwise glibc hands each scan's buffers back to the kernel, and the next scan faults them in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
_STAGES = 3  # a worker reads one group of units, computes one and writes one
_MEMORY_PER_WORKER = 1 << 30
_MEMORY_PER_INPUT_BYTE = 20


class _Worker:
    """A process, the units that it holds, and a thread that passes its replies on. None means that it has ended."""

    def __init__(self, setup: bytes, threads: int, replies: "SimpleQueue[tuple[_Worker, object]]") -> None:
        self.held: dict[str, Unit] = {}
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_FREED_MEMORY | os.environ | dict.fromkeys(_THREAD_SETTINGS, str(threads)),
        )
        self._send(setup)
        threading.Thread(target=self._listen, args=(replies,), daemon=True).start()

    def give(self, unit: Unit) -> None:
        self.held[unit.source] = unit
        self._send(pickle.dumps(unit))

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()
        remove_drafts(Path(unit.target) for unit in self.held.values())

    def _send(self, message: bytes) -> None:
        assert self.process.stdin
        with suppress(OSError):  # if it has died, the listener says so
            self.process.stdin.write(message)
            self.process.stdin.flush()

    def _listen(self, replies: "SimpleQueue[tuple[_Worker, object]]") -> None:
        assert self.process.stdout
        with self.process.stdout as stream, suppress(Exception):
            while True:
                replies.put((self, pickle.load(stream)))
        replies.put((self, None))


def run_in_workers(
    command: Command, options: WriteOptions, units: Sequence[Unit], jobs: int | None, compiling: Callable[[], None]
) -> Iterator[Outcome]:
    """Yield the outcome of each unit. What a dead worker held is tried again alone, and fails if it kills another."""
    count = min(jobs or default_jobs(command, units), len(units))
    setup, threads = pickle.dumps((command, options)), max(1, thread_count() // count)
    waiting, suspects = deque(units), set[str]()
    replies: SimpleQueue[tuple[_Worker, object]] = SimpleQueue()
    workers: list[_Worker] = []
    try:
        while waiting or any(worker.held for worker in workers):
            while waiting and len(workers) < count:
                workers.append(_Worker(setup, threads, replies))
            _deal(waiting, workers, suspects, command.group_size)
            worker, reply = replies.get()
            if isinstance(reply, Outcome):
                del worker.held[reply.source]
                yield reply
            elif reply == COMPILING:
                compiling()
            else:
                workers.remove(worker)
                worker.stop()
                for unit in worker.held.values():
                    if unit.source in suspects:
                        yield Outcome(unit.source, unit.target, "failed", _death(worker.process.returncode))
                    else:
                        suspects.add(unit.source)
                        waiting.appendleft(replace(unit, rerun=True))
    finally:
        for worker in workers:
            worker.stop()


def default_jobs(command: Command, units: Sequence[Unit]) -> int:
    """Return as many workers as the cores, the amount of work and the memory justify."""
    limits = [thread_count(), command.workers_repaid(units)]
    if command.max_workers:
        limits.append(command.max_workers)
    limits.append(memory_limit() // (_MEMORY_PER_WORKER + _MEMORY_PER_INPUT_BYTE * max(unit.size for unit in units)))
    return max(1, min(limits))


def _deal(waiting: deque[Unit], workers: list[_Worker], suspects: set[str], group_size: int) -> None:
    """Hand out units. The last few go to idle workers only, so that they do not wait behind a long job."""
    while waiting:
        depth = _STAGES * group_size if len(waiting) >= len(workers) and waiting[0].size < LARGE_BYTES else 1
        if waiting[0].source in suspects:
            depth = 1
        free = [worker for worker in workers if len(worker.held) < depth and suspects.isdisjoint(worker.held)]
        if not free:
            return
        min(free, key=lambda worker: len(worker.held)).give(waiting.popleft())


def _death(code: int) -> str:
    cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    return f"its worker died twice ({cause}), perhaps for lack of memory; try the file alone, or lower --jobs"

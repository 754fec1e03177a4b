"""Sharing work between cores. Compiled functions and NumPy release the GIL, so plain threads do.

Numba's own `parallel=True` is not used: its thread pool clashes with Open3D's TBB, resets torch's thread count and
takes several times longer to compile.
"""

from __future__ import annotations

import contextvars
import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def thread_count() -> int:
    """Return how many threads to use: the cores this process may run on, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], most_threads: int = 256
) -> list[Result]:
    """Return `function` of each item, in order. After an error no item is begun; the earliest item's is raised.

    The caller works too, and waits only for helpers that have begun. So calls can nest, and an inner one gets whatever
    helpers the outer one no longer needs. They see the caller's context variables, such as its device.
    """
    threads = thread_count()
    waiting = deque((index, functools.partial(function, item)) for index, item in enumerate(items))
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        while True:
            try:
                index, call = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = call()
            except BaseException as error:
                waiting.clear()
                errors[index] = error

    helpers = []
    try:
        for _ in range(min(threads, most_threads, len(items)) - 1):
            helpers.append(_pool(os.getpid(), threads).submit(contextvars.copy_context().run, work))
        work()
    finally:  # a cancelled helper stays in the pool's queue, so nothing that `work` can reach may be left
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        results.clear()
        raise errors[min(errors)]
    return [results.pop(index) for index in range(len(items))]


def in_threads(kernel: Callable[..., Any], count: int, *arguments: Any, grain: int = 1) -> None:
    """Call `kernel(start, stop, *arguments)` on ranges that cover 0..count, each of `grain` items or more."""
    threads = thread_count()
    parts = max(1, min(4 * threads, count // grain)) if threads > 1 else 1
    map_in_threads(lambda part: kernel(count * part // parts, count * (part + 1) // parts, *arguments), range(parts))


@functools.lru_cache(maxsize=1)
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(threads - 1, "pcctool")

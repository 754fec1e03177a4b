"""How pcctool compiles loops with Numba, and how it runs them on several cores.

Numba's own `parallel=True` is not offered: its thread pool clashes with Open3D's TBB, resets torch's thread count and
takes several times longer to compile. Compiled functions release the GIL instead, and `in_threads` shares out the work.
Importing this module does not import Numba.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_announcements: list[Callable[[], None]] = []


def jit(function: Callable[..., Any] | None = None, *, inline: bool = False, fastmath: bool = False) -> Any:
    """Compile a function on its first call; use as `@jit` or `@jit(inline=True)`.

    Arithmetic is IEEE in source order unless `fastmath` is set, and division by zero does not raise. Machine code is
    cached beside the source or, if that folder is read-only, in the user's cache folder. The cache notices edits to
    the function's own file only, so keep functions that call one another in one file.
    """
    if function is None:
        return functools.partial(jit, inline=inline, fastmath=fastmath)
    import numba

    _listen_for_compilation()
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath, forceinline=inline)
    with contextlib.suppress(RuntimeError):  # no folder at all is writable: compile in every process
        compiled.enable_caching()
    return compiled


def on_first_compilation(announce: Callable[[], None]) -> None:
    """Have `announce` called once, when this process first has to compile something that is not in the cache."""
    _announcements[:] = [announce]


def thread_count() -> int:
    """Return how many threads to use: the cores this process may run on, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def in_threads(kernel: Callable[..., Any], count: int, *arguments: Any, grain: int = 1) -> None:
    """Call `kernel(start, stop, *arguments)` on ranges that cover 0..count, each of `grain` items or more."""
    threads = thread_count()
    parts = min(4 * threads, count // grain)
    if threads == 1 or parts < 2:
        kernel(0, count, *arguments)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(
            pool.map(lambda part: kernel(count * part // parts, count * (part + 1) // parts, *arguments), range(parts))
        )


@functools.cache
def _listen_for_compilation() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, compilation: event.Event) -> None:
            if _announcements and compilation.data["dispatcher"].py_func.__module__.startswith("pcctool."):
                _announcements.pop()()

        def on_end(self, compilation: event.Event) -> None:
            """Numba requires this method."""

    event.register("numba:compile", Announcer())

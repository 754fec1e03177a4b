"""How pcctool compiles loops with Numba. Importing this module does not import Numba."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

_announcements: list[Callable[[], None]] = []


def jit(function: Callable[..., Any] | None = None, *, inline: bool = False, fastmath: bool = False) -> Any:
    """Compile a function on its first call; use as `@jit`, or `@jit(inline=True)` if only compiled code calls it.

    Arithmetic is IEEE in source order unless `fastmath` is set, and division by zero does not raise. The GIL is
    released. Machine code is kept between runs; see `compile_cache`.
    """
    if function is None:
        return functools.partial(jit, inline=inline, fastmath=fastmath)
    import numba

    from pcctool.runtime.compile_cache import CompileCache

    _start_numba()
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath, forceinline=inline)
    compiled.targetoptions.update(no_cfunc_wrapper=True, no_cpython_wrapper=inline)  # wrappers take long to compile
    if not inline:  # such a part is cached within its callers
        with contextlib.suppress(RuntimeError, OSError):  # no writable folder, or no source: compile in every process
            compiled._cache = CompileCache(function)
    return compiled


def on_first_compilation(announce: Callable[[], None]) -> None:
    """Have `announce` called once, when this process first has to compile something that is not in the cache."""
    _announcements[:] = [announce]


@functools.cache
def _start_numba() -> None:
    _skip_blas_probe()
    _listen_for_compilation()


def _skip_blas_probe() -> None:
    """Keep Numba from loading SciPy's BLAS only to learn that it is there. Code that calls BLAS still loads it.

    Under a tight `ulimit -v`, OpenBLAS retries its first allocation for ever, deaf to signals.
    """
    from numba.np import linalg

    probe, linalg.ensure_blas = linalg.ensure_blas, lambda: None
    try:
        import numba.np.arraymath  # noqa: F401
    finally:
        linalg.ensure_blas = probe


def _listen_for_compilation() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, compilation: event.Event) -> None:
            if _announcements and compilation.data["dispatcher"].py_func.__module__.startswith("pcctool."):
                _announcements.pop()()

        def on_end(self, compilation: event.Event) -> None:
            """Numba requires this method."""

    event.register("numba:compile", Announcer())

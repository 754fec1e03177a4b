"""How pcctool compiles loops with Numba. Importing this module does not import Numba."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from pcctool import __version__

_announcements: list[Callable[[], None]] = []


def jit(function: Callable[..., Any] | None = None, *, inline: bool = False, fastmath: bool = False) -> Any:
    """Compile a function on its first call; use as `@jit`, or `@jit(inline=True)` if only compiled code calls it.

    Arithmetic is IEEE in source order unless `fastmath` is set, and division by zero does not raise. The GIL is
    released. Machine code is cached beside the source or, if that folder is read-only, in the user's cache folder.
    Within a version the cache notices edits to the function's own file only, so delete it after editing a callee.
    """
    if function is None:
        return functools.partial(jit, inline=inline, fastmath=fastmath)
    import numba

    _listen_for_compilation()
    function.__qualname__ += f"_v{__version__}"  # names its cache files; an upgrade leaves the old ones, which mislead
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath, forceinline=inline)
    compiled.targetoptions.update(no_cfunc_wrapper=True, no_cpython_wrapper=inline)  # wrappers take long to compile
    if not inline:  # such a part is cached within its callers
        with contextlib.suppress(RuntimeError):  # no folder at all is writable: compile in every process
            compiled.enable_caching()
    return compiled


def on_first_compilation(announce: Callable[[], None]) -> None:
    """Have `announce` called once, when this process first has to compile something that is not in the cache."""
    _announcements[:] = [announce]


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

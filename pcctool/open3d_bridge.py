"""The one place that imports Open3D, which is slow to load, needs system libraries and prints on stdout."""

import errno
import functools
import importlib.machinery
import importlib.util
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pcctool.errors import PcctoolError

INSTALL_LINE = "sudo apt-get install libusb-1.0-0 libgl1 libegl1 libx11-6 libudev1 libidn2-0"

_PLOTTING = "open3d.visualization.draw_plotly"  # imports Dash and Plotly, which take half of Open3D's start-up
_lock = threading.RLock()
_earlier_levels: list[Any] = []  # of verbosity, one for each thread inside `quiet_open3d`


def import_open3d() -> ModuleType:
    """Return the open3d module, or raise with the line that installs what it lacks."""
    try:
        with _lock:
            sys.modules.setdefault(_PLOTTING, _DeferredPlotting(_PLOTTING))
            import open3d
    except ModuleNotFoundError as error:
        raise PcctoolError(f"this needs Open3D ({error}); run: pip install open3d") from error
    except (ImportError, OSError) as error:
        raise PcctoolError(f"Open3D cannot load ({error}); on Debian or Ubuntu run: {INSTALL_LINE}") from error
    return open3d


@functools.cache
def open3d_loads() -> bool:
    """Tell whether this machine can import Open3D."""
    try:
        import_open3d()
    except PcctoolError:
        return False
    return True


@contextmanager
def quiet_open3d() -> Iterator[ModuleType]:
    """Give the open3d module with its warnings off. The setting is global, so the last thread out restores it."""
    open3d = import_open3d()
    with _lock:
        _earlier_levels.append(open3d.utility.get_verbosity_level())
        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    try:
        yield open3d
    finally:
        with _lock:
            open3d.utility.set_verbosity_level(_earlier_levels.pop())


class NoScratchRoom(OSError):
    """There is no temporary folder with room for a file."""


@contextmanager
def scratch_path(suffix: str, size: int) -> Iterator[Path]:
    """Give a path with room for so many bytes, as Open3D writes only to names, whose suffix tells it the format.

    On Linux the name is a link to a file that vanishes with this process, even after kill -9.
    """
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pcctool-"))
            if size > min(shutil.disk_usage(folder).free, _largest_file()):
                raise OSError(errno.ENOSPC, f"no room for {size:,} bytes")
            path = Path(folder, f"scratch.{suffix}")
            if Path("/proc/self/fd").is_dir():
                path.symlink_to(f"/proc/self/fd/{stack.enter_context(tempfile.TemporaryFile(dir=folder)).fileno()}")
        except OSError as error:
            raise NoScratchRoom(error.errno, f"{error.strerror} in the temporary folder (TMPDIR)") from error
        yield path


def _largest_file() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


class _DeferredPlotting(ModuleType):
    """Stands in for Open3D's Plotly module, and loads it when one of its functions is first called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *arguments, **options: getattr(_plotting(), name)(*arguments, **options)


@functools.cache
def _plotting() -> ModuleType:
    spec = importlib.machinery.PathFinder.find_spec(_PLOTTING, sys.modules["open3d.visualization"].__path__)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

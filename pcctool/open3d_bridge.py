"""The one place that imports Open3D, which is slow to load and needs system libraries."""

from types import ModuleType

from pcctool.errors import PcctoolError

INSTALL_LINE = "sudo apt-get install libusb-1.0-0 libgl1 libegl1 libx11-6 libudev1 libidn2-0"


def import_open3d() -> ModuleType:
    """Return the open3d module, or raise with the line that installs what it lacks."""
    try:
        import open3d
    except ModuleNotFoundError as error:
        raise PcctoolError(f"this needs Open3D ({error}); run: pip install open3d") from error
    except (ImportError, OSError) as error:
        raise PcctoolError(f"Open3D cannot load ({error}); on Debian or Ubuntu run: {INSTALL_LINE}") from error
    return open3d

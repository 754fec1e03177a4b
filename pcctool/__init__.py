"""Complete partial 3D scans and compress point clouds.

The names below load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud as PointCloud
    from pcctool.comparison import compare as compare
    from pcctool.completion.paper.pose import Pose as Pose
    from pcctool.completion.pipeline import complete as complete
    from pcctool.compression import decode as decode
    from pcctool.compression import encode as encode
    from pcctool.errors import PcctoolError as PcctoolError
    from pcctool.formats import read as read
    from pcctool.formats import read_mesh as read_mesh
    from pcctool.formats import write as write
    from pcctool.formats.boxes import Box as Box
    from pcctool.formats.boxes import read_boxes as read_boxes

__version__ = "0.5.0"

_HOMES = {
    "Box": "formats.boxes",
    "PcctoolError": "errors",
    "PointCloud": "cloud",
    "Pose": "completion.paper.pose",
    "compare": "comparison",
    "complete": "completion.pipeline",
    "decode": "compression",
    "encode": "compression",
    "read": "formats",
    "read_boxes": "formats.boxes",
    "read_mesh": "formats",
    "write": "formats",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

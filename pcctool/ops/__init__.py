"""Point cloud operations on torch tensors, with gradients. The tensor's device picks the CPU or the CUDA kernel.

B is the batch size, N and M count points, C channels, and S is a grid's side. Coordinates are float32. Grids are
indexed [x, y, z] and span -1 to 1 - 2/S. The names below load on first use, so that `pcctool.ops.neighbours` can be
imported without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcctool.ops.grids import cubic_sampling, gridding, gridding_loss, gridding_reverse
    from pcctool.ops.search import chamfer_distances, farthest_points, knn

__all__ = [
    "chamfer_distances",
    "cubic_sampling",
    "farthest_points",
    "gridding",
    "gridding_loss",
    "gridding_reverse",
    "knn",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "search" if name in ("chamfer_distances", "farthest_points", "knn") else "grids"
    return getattr(import_module(f"{__name__}.{module}"), name)

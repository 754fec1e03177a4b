"""Reading other people's torch checkpoints without running anything in them."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch

from pcctool.errors import PcctoolError

# What PoinTr pickled beside the weights until August 2021: its scores, with the losses that computed them.
_IGNORED_OBJECTS = (
    "utils.metrics.Metrics",
    "extensions.chamfer_dist.ChamferDistance",
    "extensions.chamfer_dist.ChamferDistanceL1",
    "extensions.chamfer_dist.ChamferDistanceL2",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.dtype",
)
_CONVERSION = (
    "if you trust it, load it in the code that wrote it, and torch.save a dictionary with only its entry of weights"
)


class _Ignored:
    """Stands in for a pickled object, whose own class is never imported, and drops its content."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_checkpoint(path: Path, remedy: str) -> dict[str, Any]:
    """Return the dictionary in a file from `torch.save`, on the CPU; an empty one if it holds something else."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # torch warns about foreign pickles before it refuses them
            torch.serialization.safe_globals([(_Ignored, name) for name in _IGNORED_OBJECTS]),
        ):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise PcctoolError(f"cannot read the weights {path}: {error.strerror or error}") from error
    except Exception as error:  # the unpickler raises whatever the damage leads it to
        if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
            raise PcctoolError(f"there is not enough memory to load {path}; lower --jobs") from error
        if refused := re.search(r"GLOBAL (\S+)|persistent_load", str(error)):  # the latter: a module, before torch 1.6
            what = refused[1] or "torch.nn.Module"
            raise PcctoolError(f"{path} holds a pickled {what}, which is not safe to load; {_CONVERSION}") from error
        raise PcctoolError(
            f"{path} is cut short, is not a torch file, or holds objects that are not safe to load; {remedy}"
        ) from error
    return checkpoint if isinstance(checkpoint, dict) else {}

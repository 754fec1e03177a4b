"""Reading other people's torch checkpoints without running anything in them."""

import warnings
from pathlib import Path
from typing import Any

import torch

from pcctool.errors import PcctoolError


def read_checkpoint(path: Path, remedy: str) -> dict[str, Any]:
    """Return the dictionary in a file from `torch.save`, on the CPU; an empty one if it holds something else."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns about foreign pickles before it refuses them
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise PcctoolError(f"cannot read the weights {path}: {error.strerror or error}") from error
    except Exception as error:  # the unpickler raises whatever the damage leads it to
        cause = "is cut short, is not a torch file, or holds objects that are not safe to load"
        raise PcctoolError(f"{path} {cause}; {remedy}") from error
    return checkpoint if isinstance(checkpoint, dict) else {}

"""Whether a run of many scans is quicker with a GPU. This is decided before torch is imported."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from pcctool.completion.options import Options
from pcctool.ops.device import GPU_START_SECONDS

_OTHER_SECONDS = 0.07  # finding an object's frame and finishing its surface, which stay on the CPU


class Demand(NamedTuple):
    """What a network asks of a machine."""

    seconds: float  # for one object on one core
    gpu_batch: int  # objects; on a CPU they go one at a time, since a batch would change the result's rounding
    gpu_workers: int  # each holds its own CUDA context and network

    def gpu_repays(self, scans: int, cores: int) -> bool:
        """Tell whether a few workers that share a GPU, if there is one, would finish before all cores without it."""
        with_gpu = GPU_START_SECONDS + scans * _OTHER_SECONDS / min(cores, self.gpu_workers)
        return with_gpu < scans * (self.seconds + _OTHER_SECONDS) / cores and seems_to_have_gpu()


COMPACT, FULL_SIZE = Demand(0.12, 8, 4), Demand(0.3, 1, 1)


def gpu_demand(options: Options, scans: int, cores: int) -> Demand | None:
    """Return what a run asks of the GPU, if that was asked for or repays its start; otherwise None."""
    demand = FULL_SIZE if options.weights and Path(options.weights).suffix.lower() != ".safetensors" else COMPACT
    return (
        demand if options.device == "cuda" or (options.device == "auto" and demand.gpu_repays(scans, cores)) else None
    )


def seems_to_have_gpu() -> bool:
    """Look for CuPy and a driver without starting either."""
    return bool(find_spec("cupy") and shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != "")

"""Whether a run of many scans is quicker with a GPU. This is decided before torch is imported."""

from importlib.util import find_spec

from pcctool.ops.device import GPU_START_SECONDS

GPU_BATCH = 8  # objects; on a CPU they go one at a time, since a batch would change the result's rounding
GPU_WORKERS = 4  # each holds its own CUDA context
NETWORK_SECONDS = 0.09  # for one object on one core
_OTHER_SECONDS = 0.08  # finding its frame and finishing its surface, which stay on the CPU


def gpu_repays(scans: int, cores: int) -> bool:
    """Tell whether a few workers that share a GPU, if there is one, would finish before all cores without it."""
    with_gpu = GPU_START_SECONDS + scans * _OTHER_SECONDS / min(cores, GPU_WORKERS)
    return with_gpu < scans * (NETWORK_SECONDS + _OTHER_SECONDS) / cores and find_spec("cupy") is not None

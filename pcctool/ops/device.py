"""Choosing between the CPU and a GPU."""

from __future__ import annotations

import functools
import math
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    import torch

GPU_START_SECONDS = 3.0  # a cautious allowance for creating the CUDA context and loading cuDNN and CuPy


def resolve_device(name: str = "auto", cpu_seconds: float = math.inf) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda"; "cuda" without a usable GPU raises, naming what is missing.

    "auto" takes the GPU if it is usable and the job, estimated at `cpu_seconds` on the CPU, repays starting it.
    """
    import torch

    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"there is no device {name!r}; choose auto, cpu or cuda")
    if name == "cuda" and (problem := cuda_problem()):
        raise PcctoolError(f"cannot use the GPU: {problem}; or pass --device cpu")
    if name == "auto":
        worthwhile = cpu_seconds > GPU_START_SECONDS or torch.cuda.is_initialized()
        name = "cuda" if worthwhile and not cuda_problem() else "cpu"
    return torch.device(name)


@functools.cache
def cuda_problem() -> str | None:
    """Say what stands in the way of using a GPU and how to mend it, or return None if a kernel runs."""
    import torch

    from pcctool.ops.grids import gridding

    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch and pcctool[cuda13]"
    if not torch.cuda.is_available():
        return "torch finds no NVIDIA GPU; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES"
    install = f"pip install 'pcctool[cuda{torch.version.cuda.split('.')[0]}]'"
    if find_spec("cupy") is None:
        return f"CuPy is not installed; run {install}"
    try:
        gridding(torch.zeros(1, 1, 3, device="cuda"), 2).cpu()
    except Exception as error:  # CuPy's loader, NVRTC and the driver share no narrower base class
        reason = str(error).strip().partition("\n")[0]
        return f"a test kernel failed ({type(error).__name__}: {reason}); update the driver, or run {install}"
    return None

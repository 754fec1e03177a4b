"""Choosing between the CPU and a GPU. Torch is imported only where a GPU is in question."""

from __future__ import annotations

import functools
import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    import torch

GPU_START_SECONDS = 3.0  # a cautious allowance for creating the CUDA context and loading cuDNN and CuPy

# Torch's allocator, the CUDA runtime, the driver, cuDNN and cuBLAS each say it in a RuntimeError of their own.
_OUT_OF_MEMORY = re.compile(r"CUDA.*out.of.memory|_ALLOC(ATION)?_FAILED", re.IGNORECASE)
_device = ContextVar("pcctool_device", default="cpu")


@contextmanager
def use_device(name: str = "auto", cpu_seconds: float = math.inf, *, repeatable: bool = True) -> Iterator[str]:
    """Run a block's neighbour searches on the device that `choose_device` gives, and yield its name.

    On a GPU, running out of memory becomes a PcctoolError, and if `repeatable`, cuDNN is deterministic and uses no
    TF32, so that a network gives the same bytes each time.
    """
    device = choose_device(name, cpu_seconds)
    outer = _device.set(device)
    try:
        with _repeatable_cudnn if repeatable and device == "cuda" else nullcontext():
            yield device
    except RuntimeError as error:
        if _OUT_OF_MEMORY.search(str(error)):
            remedy = "lower --jobs (in training, --batch-size), or pass --device cpu"
            raise PcctoolError(f"the GPU is out of memory; {remedy}") from error
        raise
    finally:
        _device.reset(outer)


def current_device() -> str:
    """Return the device of the innermost `use_device` block, or "cpu" outside any."""
    return _device.get()


def choose_device(name: str = "auto", cpu_seconds: float = math.inf) -> str:
    """Return "cpu" or "cuda" for "auto", "cpu" or "cuda"; "cuda" without a sound GPU raises, saying what is wrong.

    "auto" takes the GPU if the job, estimated at `cpu_seconds` on the CPU, repays starting it, and its kernels agree
    with their twins. What ran earlier in the process plays no part, so a file's result does not depend on its batch.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"there is no device {name!r}; choose auto, cpu or cuda")
    if name == "cuda" and (problem := cuda_problem() or kernel_problem()):
        raise PcctoolError(f"cannot use the GPU: {problem}; or pass --device cpu")
    if name == "auto":
        return "cuda" if cpu_seconds > GPU_START_SECONDS and _gpu_is_sound() else "cpu"
    return name


def resolve_device(name: str = "auto", cpu_seconds: float = math.inf) -> torch.device:
    """Return the choice of `choose_device` as torch's type."""
    import torch

    return torch.device(choose_device(name, cpu_seconds))


def cuda_problem() -> str | None:
    """Say what is missing for using a GPU and how to get it, or return None."""
    import torch

    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch and pcctool[cuda13]"
    if not torch.cuda.is_available():
        return "torch finds no NVIDIA GPU; check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES"
    if find_spec("cupy") is None:
        return f"CuPy is not installed; run {_install_command()}"
    return None


@functools.cache
def kernel_problem() -> str | None:
    """Run every CUDA kernel beside its CPU twin, once a process. Say what went wrong, or return None."""
    from pcctool.ops.selfcheck import check_gpu

    try:
        differing = [name for name, agrees in check_gpu().items() if not agrees]
    except Exception as error:  # CuPy's loader, NVRTC and the driver share no narrower base class
        reason = str(error).strip().partition("\n")[0]
        if _OUT_OF_MEMORY.search(reason):
            return "it is out of memory; lower --jobs, or wait for the programs that nvidia-smi lists"
        remedy = f"update the driver, or run {_install_command()}"
        return f"a test kernel failed ({type(error).__name__}: {reason}); {remedy}"
    if differing:
        return f"its results differ from the CPU's ({'; '.join(differing)}); please report what `pcctool doctor` prints"
    return None


@functools.cache
def _gpu_is_sound() -> bool:
    """Having no GPU is ordinary. One that is set up but does not work gets a warning."""
    if find_spec("cupy") is None or cuda_problem():
        return False
    if problem := kernel_problem():
        logging.getLogger("pcctool").warning("warning: staying on the CPU, as the GPU cannot be used: %s", problem)
    return not problem


def _install_command() -> str:
    import torch

    return f"pip install 'pcctool[cuda{str(torch.version.cuda).split('.')[0]}]'"


class _RepeatableCudnn:
    """cuDNN's settings belong to the process, so the first thread to enter sets them and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._settings = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        from torch.backends import cudnn

        with self._lock:
            if not self._users:
                self._settings.enter_context(cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._settings.close()


_repeatable_cudnn = _RepeatableCudnn()

"""Launch the CUDA kernels in this folder on torch tensors, through CuPy.

A kernel's declaration is the only description of it: the launcher reads its block size and parameter types from the
source, because CuPy checks neither the types nor the number of arguments.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

SOURCES = sorted(Path(__file__).parent.glob("*.cu"))
# Fused multiply-adds would round differently from the CPU twins. CuPy adds -ftz=true, so distances below 1e-19 tie.
OPTIONS = ("--std=c++17", "--fmad=false")

_DECLARATION = re.compile(r'extern "C" __global__ void __launch_bounds__\((\d+)\)\s+(\w+)\(([^)]*)\)')
_POINTERS = {
    "bool*": torch.bool,
    "int*": torch.int32,
    "i64*": torch.int64,
    "float*": torch.float32,
    "double*": torch.float64,
}
_SCALARS: dict[str, type[np.int32 | np.int64]] = {"int": np.int32, "i64": np.int64}


class Kernel(NamedTuple):
    name: str
    source: Path
    block: int  # threads per block
    parameters: tuple[str, ...]  # C types without `const`; the first receives the number of threads


@functools.cache
def kernels() -> dict[str, Kernel]:
    """Return every kernel by name."""
    found = {}
    for source in SOURCES:
        for block, name, parameters in _DECLARATION.findall(re.sub("//.*", "", source.read_text("utf-8"))):
            types = tuple(parameter.replace("const ", "").split()[0] for parameter in parameters.split(","))
            found[name] = Kernel(name, source, int(block), types)
    return found


def launch(name: str, threads: int, *arguments: torch.Tensor | int) -> None:
    """Queue a kernel on torch's current stream, with enough blocks for `threads` threads."""
    kernel = kernels()[name]
    values = [
        _checked(kernel, kind, value) for kind, value in zip(kernel.parameters, (threads, *arguments), strict=True)
    ]
    if threads:
        _execute(kernel, -(-int(threads) // kernel.block), values)


def _checked(kernel: Kernel, kind: str, value: torch.Tensor | int) -> torch.Tensor | np.generic:
    if isinstance(value, int | np.integer) and kind in _SCALARS:
        return _SCALARS[kind](int(value))  # raises where a cast from NumPy's type would wrap around
    if isinstance(value, torch.Tensor) and value.dtype == _POINTERS.get(kind) and value.is_contiguous():
        return value
    raise TypeError(f"{kernel.name} was given something other than the contiguous {kind} it declares")


def _execute(kernel: Kernel, blocks: int, values: list[torch.Tensor | np.generic]) -> None:
    import cupy

    (device,) = {value.device for value in values if isinstance(value, torch.Tensor)}
    raw = tuple(np.uint64(value.data_ptr()) if isinstance(value, torch.Tensor) else value for value in values)
    with cupy.cuda.Device(device.index), cupy.cuda.Stream.from_external(torch.cuda.current_stream(device)):
        _raw_kernel(kernel)((blocks,), (kernel.block,), raw)


@functools.cache
def _raw_kernel(kernel: Kernel) -> Any:
    import cupy

    return cupy.RawKernel(kernel.source.read_text("utf-8"), kernel.name, options=OPTIONS)

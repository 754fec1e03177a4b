"""Compiles the .cu files with a C++ compiler and stands in for the last step of a launch."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import torch

import kernels_cupy

GUARD = 4096  # bytes of 0xFF around each tensor: NaN or -1 to a stray read, and evidence of a stray write


def build(folder):
    """Return a loaded library for each source file, with a `call_NAME(void**)` for each of its kernels."""
    libraries = {}
    for source in kernels_cupy.SOURCES:
        lines = [f'#include "{Path(__file__).with_name("cuda_on_cpu.h")}"', f'#include "{source}"']
        for kernel in kernels_cupy.kernels().values():
            if kernel.source == source:
                values = ", ".join(f"*({kind}*)values[{i}]" for i, kind in enumerate(kernel.parameters))
                lines.append(f'extern "C" void call_{kernel.name}(void** values) {{ {kernel.name}({values}); }}')
        library = folder / f"{source.stem}.so"
        flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-shared", "-fPIC"]
        if not re.search("__syncthreads|__shfl", source.read_text()):
            flags.append("-DINDEPENDENT_THREADS")
        subprocess.run(["g++", *flags, "-x", "c++", "-", "-o", library], input="\n".join(lines), text=True, check=True)
        libraries[source] = ctypes.CDLL(str(library))
        libraries[source].emulate.restype = ctypes.c_bool
    return libraries


def run(libraries, backwards, kernel, blocks, arguments):
    """Run a kernel on NumPy scalars, among which addresses stand for tensors."""
    library, cells = libraries[kernel.source], [np.array(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
    agreed = library.emulate(library[f"call_{kernel.name}"], pointers, blocks, kernel.block, backwards)
    assert agreed, f"the threads of {kernel.name} disagree about a barrier or a shuffle"


def execute(libraries, backwards, kernel, blocks, values):
    """Run a kernel on copies of its tensors that lie between guards."""
    buffers, arguments = [], []
    for value in values:
        if isinstance(value, torch.Tensor):
            content = value.detach().numpy().reshape(-1).view(np.uint8)
            guarded = np.pad(content, GUARD, constant_values=0xFF)
            buffers.append((content, guarded))
            value = np.uint64(guarded.ctypes.data + GUARD)
        arguments.append(value)
    run(libraries, backwards, kernel, blocks, arguments)
    for content, guarded in buffers:
        assert guarded[:GUARD].min() == guarded[-GUARD:].min() == 0xFF, f"{kernel.name} wrote out of bounds"
        content[:] = guarded[GUARD:-GUARD]

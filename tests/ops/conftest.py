"""One test body for every backend. This folder needs only pytest, torch, NumPy and Numba, and CuPy for a GPU."""

import functools
import shutil
from pathlib import Path

import cuda_emulator
import numpy as np
import pytest
import torch
from pretend_cuda import pretend_gpu

import kernels_cupy
from pcctool.ops import checks
from pcctool.ops import device as devices


@pytest.fixture(scope="session")
def emulated_libraries(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("running the CUDA source on the CPU needs g++")
    return cuda_emulator.build(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(params=["twin", "emulated", "emulated_backwards", "on_gpu"])
def device(request, monkeypatch):
    """Where to put tensors. Under emulation, CPU tensors take the whole CUDA path but for the call into CuPy."""
    if request.param == "on_gpu":
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        assert devices.cuda_problem() is None
        return torch.device("cuda")
    if request.param != "twin":
        libraries, backwards = request.getfixturevalue("emulated_libraries"), request.param.endswith("backwards")
        monkeypatch.setattr(kernels_cupy, "_execute", functools.partial(cuda_emulator.execute, libraries, backwards))
        monkeypatch.setattr(checks, "uses_cuda_kernels", lambda tensor: True)
    return torch.device("cpu")


@pytest.fixture
def gpu(emulated_libraries, monkeypatch):
    """A pretend CUDA device, whether or not the machine has a real one."""
    with pretend_gpu(emulated_libraries, monkeypatch) as pretend:
        yield pretend


@pytest.fixture(params=["pretend", "on_gpu"])
def launched(request, monkeypatch):
    """Make "cuda" a pretend or a real GPU, and list the kernels that run on it after its self-check."""
    if request.param == "pretend":
        request.getfixturevalue("gpu")
    elif not torch.cuda.is_available():
        pytest.skip("no GPU")
    assert devices.kernel_problem() is None
    names, execute = [], kernels_cupy._execute
    monkeypatch.setattr(
        kernels_cupy, "_execute", lambda kernel, *rest: (names.append(kernel.name), execute(kernel, *rest))
    )
    return names


@pytest.fixture
def vectors(device):
    """Inputs and outputs of the GRNet and D-PCC authors' own kernels, on the device under test."""
    files = [np.load(path) for path in (Path(__file__).parent / "data").glob("*.npz")]
    return {name: torch.tensor(file[name], device=device) for file in files for name in file}

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import kernels_cupy
from pcctool.ops.selfcheck import agreement, run_workload


@pytest.mark.parametrize("source", kernels_cupy.SOURCES, ids=lambda path: path.name)
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_every_kernel(source, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    options = [option.encode() for option in (*kernels_cupy.OPTIONS, f"--gpu-architecture={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS and not log.strip(b"\0 \n"), log.decode()
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    names = [kernel.name for kernel in kernels_cupy.kernels().values() if kernel.source == source]
    assert len(names) == source.read_text().count("__global__")
    assert all(f".text.{name}\0".encode() in binary for name in names)


@pytest.fixture(scope="module")
def twins():
    return run_workload(torch.device("cpu"))


def test_the_self_check_passes_and_reaches_every_kernel(twins, device, request, monkeypatch):
    launched, execute = set(), kernels_cupy._execute
    monkeypatch.setattr(kernels_cupy, "_execute", lambda k, *rest: (launched.add(k.name), execute(k, *rest)))
    assert agreement(run_workload(device), twins) == dict.fromkeys(twins, True)
    assert launched == (set() if "twin]" in request.node.name else set(kernels_cupy.kernels()))


def test_the_self_check_notices_a_difference(twins):
    assert not any(agreement({name: twin + 1 for name, twin in twins.items()}, twins).values())


def test_a_launch_passes_addresses_and_typed_scalars_on_torchs_stream(monkeypatch):
    calls = []
    cuda = SimpleNamespace(
        Device=contextlib.nullcontext,
        Stream=SimpleNamespace(from_external=lambda stream: contextlib.nullcontext(calls.append(stream))),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: "torch's stream")
    monkeypatch.setattr(kernels_cupy, "_raw_kernel", lambda kernel: lambda *call: calls.append(call))
    grid, points, totals = torch.zeros(512), torch.zeros(512, 3), torch.zeros(512)
    kernels_cupy.launch("reverse_forward", np.int64(257), grid, np.int64(8), points, totals)
    assert calls == ["torch's stream", ((2,), (256,), (257, grid.data_ptr(), 8, points.data_ptr(), totals.data_ptr()))]
    assert [type(value) for value in calls[1][2]] == [np.int64, np.uint64, np.int32, np.uint64, np.uint64]
    for wrong in (grid.double(), points.T, 3):
        with pytest.raises(TypeError, match="contiguous float"):
            kernels_cupy.launch("reverse_forward", 257, wrong, 8, points, totals)

"""A CUDA device for machines without one.

Tensors stay in main memory, but those moved to "cuda" say that they are there and obey torch's rules for it: they do
not mix with CPU tensors, and NumPy cannot see them. A stand-in for CuPy runs the kernels' source in the emulator.
"""

import contextlib
import functools
import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import cuda_emulator
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import kernels_cupy
from pcctool.ops import checks, device
from pcctool.runtime import threads

CUDA = torch.device("cuda", 0)
ANSWERS = {"device": CUDA, "is_cuda": True, "is_cpu": False}
# These take tensors of two devices, and their result is where the first is.
CROSSING = {"copy_", "new_tensor", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type", "data"}


def on_gpu(tensor):
    """The mark is on the storage, so views and `.data` follow it."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def marked(result):
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in(result):
            tensor.untyped_storage().on_gpu = True
    return result


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = torch.device(device).type == "cuda"


class DeviceRules(TorchFunctionMode):
    """Sees every call into torch that one thread makes."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            name = function.__self__.__name__
        if name in ("to", "cuda", "cpu", "type_as"):
            return self.move(name, args, kwargs)
        if name in ("pin_memory", "_parse_to"):
            return args[0] if name == "pin_memory" else function(*args, **kwargs)
        tensors = tensors_in((args, kwargs))
        there = any(map(on_gpu, tensors))
        if kwargs.get("device") is not None:
            return self.create(function, args, kwargs, there)
        if not there:
            return function(*args, **kwargs)
        if name in ANSWERS:
            return ANSWERS[name]
        if name in ("numpy", "__array__"):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return function(*args, **kwargs).copy()
        if function in (Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            with self.gpu.running_backward():
                return marked(function(*args, **kwargs))
        if name in CROSSING:
            result = function(*args, **kwargs)
            return marked(result) if on_gpu(args[0]) else result
        check_devices(name, args, tensors)
        check_generator(kwargs, True)
        return marked(function(*args, **kwargs))

    def move(self, name, args, kwargs):
        tensor, *rest = args
        kwargs.pop("non_blocking", None)
        target = {"cuda": CUDA, "cpu": "cpu"}.get(name) or kwargs.pop("device", None)
        if name in ("to", "type_as") and rest and not isinstance(rest[0], torch.dtype):
            target = rest.pop(0)
        if isinstance(target, Tensor):
            target, rest = CUDA if on_gpu(target) else "cpu", [target.dtype]
        to_gpu = on_gpu(tensor) if target is None else torch.device(target).type == "cuda"
        if to_gpu != on_gpu(tensor):
            kwargs["copy"] = True
            self.gpu.allocate(to_gpu)
        dtype = next((each for each in rest if isinstance(each, torch.dtype)), kwargs.pop("dtype", None))
        result = tensor.to("cpu" if to_gpu else target or tensor.device, dtype, **kwargs)
        return marked(result) if to_gpu else result

    def create(self, function, args, kwargs, from_gpu):
        to_gpu = torch.device(kwargs["device"]).type == "cuda"
        check_generator(kwargs, to_gpu)
        self.gpu.allocate(to_gpu)
        result = function(*args, **kwargs | ({"device": "cpu"} if to_gpu else {}))
        if function in (torch.as_tensor, torch.asarray) and to_gpu != from_gpu:
            result = result.clone()
        return marked(result) if to_gpu else result


def check_devices(name, args, tensors):
    if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):  # indices may be anywhere, and a slice is copied to
        tensors = tensors_in(args[2:]) if tensors_in(args[1]) else []
    if any(tensor.ndim and not on_gpu(tensor) for tensor in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")


def check_generator(kwargs, for_gpu):
    if kwargs.get("generator") is not None and getattr(kwargs["generator"], "on_gpu", False) != for_gpu:
        raise RuntimeError("Expected the generator to be on the device of its tensor")


class PretendGpu:
    """Once `full` is set, allocating fails."""

    def __init__(self, libraries):
        self.libraries, self.full = libraries, False
        self._lock, self._backward = threading.Lock(), threading.local()

    def allocate(self, on_gpu):
        if on_gpu and self.full:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")

    @contextlib.contextmanager
    def running_backward(self):
        """Autograd makes its tensors out of the rules' sight, so all of them count as being on the GPU."""
        self._backward.running = True
        try:
            yield
        finally:
            self._backward.running = False

    def in_backward(self):
        return getattr(self._backward, "running", False)

    def raw_kernel(self, code, name, options):
        kernel = kernels_cupy.kernels()[name]
        assert code == kernel.source.read_text("utf-8")

        def launch(grid, block, arguments):
            assert block == (kernel.block,)
            with self._lock:  # the emulator has one set of fibers
                cuda_emulator.run(self.libraries, False, kernel, *grid, arguments)

        return launch

    def select_device(self, index):
        assert index == 0 or self.in_backward(), "a kernel was given CPU tensors"
        return contextlib.nullcontext()


@contextlib.contextmanager
def pretend_gpu(libraries, monkeypatch):
    """Give this thread, and those started from now on, a GPU. Worker processes do not get one."""
    gpu = PretendGpu(libraries)
    cupy = ModuleType("cupy")
    cupy.__spec__, cupy.__version__, cupy.RawKernel = ModuleSpec("cupy", None), "14.0", gpu.raw_kernel
    cupy.cuda = SimpleNamespace(Device=gpu.select_device, Stream=SimpleNamespace(from_external=contextlib.nullcontext))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)  # or optimisers start the driver
    answers = {"is_available": True, "get_device_name": "Pretend GPU", "current_stream": None, "synchronize": None}
    for name, answer in (answers | {"is_bf16_supported": True, "is_current_stream_capturing": False}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    uses_cuda_kernels, run = checks.uses_cuda_kernels, threading.Thread.run
    monkeypatch.setattr(checks, "uses_cuda_kernels", lambda tensor: gpu.in_backward() or uses_cuda_kernels(tensor))
    for module, name in ((kernels_cupy, "_raw_kernel"), (device, "kernel_problem"), (device, "_gpu_is_sound")):
        monkeypatch.setattr(module, name, functools.cache(getattr(module, name).__wrapped__))

    def run_with_gpu(thread):
        with DeviceRules(gpu):
            run(thread)

    monkeypatch.setattr(threading.Thread, "run", run_with_gpu)
    threads._pool.cache_clear()
    try:
        with DeviceRules(gpu):
            yield gpu
    finally:
        threads._pool.cache_clear()

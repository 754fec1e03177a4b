"""pcctool doctor."""

import platform
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module, metadata
from typing import Annotated, NamedTuple

import typer

from pcctool.bundled import BOXED_GRNET, GRNET, bundled_weights
from pcctool.cli.report import print_json, printable
from pcctool.errors import PcctoolError
from pcctool.open3d_bridge import import_open3d
from pcctool.runtime.threads import thread_count

_WEIGHTS = (
    GRNET,
    BOXED_GRNET,
    "scenes.safetensors",
    "road-users.safetensors",
    "octree-1.safetensors",
    "octree-2.safetensors",
    "dpcc-1.safetensors",
    "dpcc-2.safetensors",
    "attributes-1.safetensors",
)
_OPTIONAL = {  # each package's extra, and what it is for
    "distributed": ("distributed", "--scheduler"),
    "pye57": ("e57", "E57 files"),
    "h5py": ("hdf5", "HDF5 data sets"),
}


class Finding(NamedTuple):
    check: str
    status: str  # "ok", "absent" (optional, and not there) or "failed"
    detail: str


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line per check.")] = False) -> None:
    """Check the installation: versions, weights, the device, and each GPU kernel against its CPU twin.

    Exits with 1 if something that pcctool needs is broken. Example: pcctool doctor
    """
    failed = False
    for finding in _findings():
        failed |= finding.status == "failed"
        if as_json:
            print_json(finding._asdict())
        else:
            print(printable(f"{finding.status:<8}{finding.check:<34}{finding.detail}"), flush=True)
    raise typer.Exit(int(failed))


def _findings() -> Iterator[Finding]:
    yield Finding("pcctool", "ok", metadata.version("pcctool"))
    yield Finding("Python", "ok", f"{platform.python_version()} on {platform.platform()}")
    for name in _requirements():
        yield _attempt(name, partial(metadata.version, name), "reinstall pcctool")
    yield _attempt("Open3D's system libraries", lambda: f"{import_open3d().__name__} loads", "", otherwise="absent")
    for package, (extra, purpose) in _OPTIONAL.items():
        remedy = f"for {purpose}, run: pip install 'pcctool[{extra}]'"
        yield _attempt(package, partial(metadata.version, package), remedy, otherwise="absent")
    for name in _WEIGHTS:
        yield _attempt(name, partial(_weights, name), "reinstall pcctool")
    yield (cpu := _attempt("CPU kernels", _cpu_kernels, "reinstall torch and numba"))
    if cpu.status == "ok":
        yield from _gpu_findings()


def _attempt(check: str, describe: Callable[[], str], remedy: str, otherwise: str = "failed") -> Finding:
    try:
        return Finding(check, "ok", describe())
    except PcctoolError as error:
        return Finding(check, otherwise, str(error))
    except Exception as error:  # reporting whatever a broken installation raises is this command's purpose
        return Finding(check, otherwise, f"{error}; {remedy}")


def _requirements() -> list[str]:
    return [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("pcctool") or () if "extra ==" not in line]


def _weights(name: str) -> str:
    from safetensors.numpy import load_file

    path = bundled_weights(name)
    return f"{sum(tensor.size for tensor in load_file(path).values()):,} values in {path}"


def _cpu_kernels() -> str:
    import torch

    from pcctool.ops.selfcheck import run_workload

    run_workload(torch.device("cpu"))
    return f"run; threads: {thread_count()}"


def _gpu_findings() -> Iterator[Finding]:
    import torch

    from pcctool.ops.device import cuda_problem, kernel_problem
    from pcctool.ops.selfcheck import check_gpu

    if problem := cuda_problem():
        yield Finding("GPU", "absent", f"everything runs on the CPU: {problem}")
        return
    try:
        agreements = check_gpu()
    except Exception as error:
        yield Finding("GPU", "failed", kernel_problem() or str(error))
        return
    cupy_version = import_module("cupy").__version__
    yield Finding("GPU", "ok", f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, CuPy {cupy_version}")
    for name, agrees in agreements.items():
        detail = "matches its CPU twin" if agrees else "differs from its CPU twin; use --device cpu and report this"
        yield Finding(name, "ok" if agrees else "failed", detail)

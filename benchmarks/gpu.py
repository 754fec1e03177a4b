"""On a machine with an NVIDIA GPU: the kernel tests, compute-sanitizer, and each kernel beside its plain torch form.

Run `python -m benchmarks.gpu` from the repository's root. It needs torch, CuPy, NumPy, Numba and pytest; pcctool
itself need not be installed, but whole commands are tested only if it is.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.measure import Cost, Row
from pcctool import ops
from pcctool.ops.device import cuda_problem

SANITIZERS = ("memcheck", "racecheck", "synccheck")
Contest = tuple[str, Callable[[], Tensor], Callable[[], Tensor]]  # a name, our call and torch's: the results are equal


def plain_gridding(points: Tensor, size: int) -> Tensor:
    u = points * (size / 2)
    corners, fraction = _corners(points.device), (u - u.floor())[:, :, None]
    vertices = _flat(u.floor().long()[:, :, None] + size // 2 + corners, size)
    x, y, z = torch.where(corners > 0, fraction, 1 - fraction).unbind(-1)
    grid = points.new_zeros(len(points) * size**3).index_add_(0, vertices.flatten(), (x * y * z).flatten())
    return grid.view(-1, size, size, size)


def plain_reverse(grid: Tensor) -> Tensor:
    size = grid.shape[-1]
    axis = torch.arange(size, device=grid.device) * (2 / size) - 1
    moments = torch.stack([grid * axis[:, None, None], grid * axis[:, None], grid * axis, grid], dim=1)
    sums = functional.avg_pool3d(moments, 2, stride=1, divisor_override=1)
    points = sums[:, :3] / sums[:, 3:].clamp(min=1e-6) * (sums[:, 3:] >= 1e-6)
    return functional.pad(points, (1, 0) * 3).flatten(2).transpose(1, 2)


def plain_sampling(points: Tensor, features: Tensor) -> Tensor:
    size = features.shape[-1]
    vertices = (points * (size / 2) + size / 2).floor().long()[:, :, None] + _corners(points.device)
    inside = ((vertices >= 0) & (vertices < size)).all(-1, keepdim=True)
    rows = _flat(vertices.clamp(0, size - 1), size)
    return (
        features.permute(0, 2, 3, 4, 1).flatten(0, 3).index_select(0, rows.flatten()).unflatten(0, rows.shape) * inside
    )


def plain_knn(query: Tensor, reference: Tensor, k: int) -> Tensor:
    tables = (torch.cdist(part, reference) for part in query.split(2**28 // reference[..., 0].numel(), dim=1))
    return (
        torch.cat([t.min(2, keepdim=True).values if k == 1 else t.topk(k, largest=False).values for t in tables], 1)
        ** 2
    )


def plain_farthest(points: Tensor, count: int) -> Tensor:
    gaps = torch.full_like(points[..., 0], torch.inf)
    chosen = [points.new_zeros(len(points), 1, dtype=torch.int64)]
    for _ in range(count - 1):
        x, y, z = (points - points.take_along_dim(chosen[-1][..., None], dim=1)).square().unbind(-1)
        gaps = torch.minimum(gaps, x + y + z)
        chosen.append(gaps.argmax(1, keepdim=True))
    return torch.cat(chosen, dim=1)


def _corners(device: torch.device) -> Tensor:
    return torch.arange(8, device=device)[:, None] >> torch.arange(2, -1, -1, device=device) & 1


def _flat(vertices: Tensor, size: int) -> Tensor:
    x, y, z = vertices.unbind(-1)
    return ((torch.arange(len(vertices), device=x.device)[:, None, None] * size + x) * size + y) * size + z


def contests(device: torch.device, batch: int, sizes: tuple[int, ...]) -> Iterator[Contest]:
    def sphere(batch: int, count: int) -> Tensor:
        return 0.8 * functional.normalize(torch.randn(batch, count, 3, device=device), dim=2)

    torch.manual_seed(0)
    points = sphere(batch, 2048)
    features = torch.randn(batch, 32, 32, 32, 32, device=device).contiguous(memory_format=torch.channels_last_3d)
    for name, ours, plain, argument in (
        ("Gridding", partial(ops.gridding, size=64), partial(plain_gridding, size=64), points.clone()),
        ("Gridding Reverse", lambda grid: ops.gridding_reverse(grid)[0], plain_reverse, ops.gridding(points, 64)),
        ("Cubic Feature Sampling", partial(ops.cubic_sampling, points), partial(plain_sampling, points), features),
    ):
        yield f"{name}, batch of {batch}", partial(ours, argument), partial(plain, argument)
        outputs = ours(argument.requires_grad_()), plain(argument)
        weights = torch.randn(outputs[0].shape, device=device)
        first, second = (partial(_gradient, output, argument, weights) for output in outputs)
        yield f"{name}, backward", first, second
    for size in sizes:
        a, b = sphere(1, size), sphere(1, size)
        for k in (1, 16):
            yield f"{k} nearest, {size:,}", partial(_distances, a, b, k), partial(plain_knn, a, b, k)
        yield f"256 farthest points, {size:,}", partial(ops.farthest_points, a, 256), partial(plain_farthest, a, 256)


def _gradient(output: Tensor, argument: Tensor, weights: Tensor) -> Tensor:
    return torch.autograd.grad(output, argument, weights, retain_graph=True)[0]


def _distances(query: Tensor, reference: Tensor, k: int) -> Tensor:
    return ops.knn(query, reference, k).squared_distances


def time_on_gpu(call: Callable[[], Tensor]) -> Cost:
    """Return the best of up to ten runs, launch overhead included, and the most GPU memory that they added."""
    times: list[float] = []
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    while len(times) < 10 and sum(times[1:]) < 1 and sum(times) < 10:  # the first run may compile
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        call()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) / 1000)
    return Cost(min(times), (torch.cuda.max_memory_allocated() - before) / 1e6)


def main() -> int:
    if problem := cuda_problem():
        sys.exit(f"cannot use the GPU: {problem}")
    tests = Path(__file__).parent.parent / "tests" / "ops"
    pytest = [sys.executable, "-m", "pytest", "-q", str(tests), f"--confcutdir={tests}"]
    passed = {"kernel tests": subprocess.call([*pytest, "-k", "on_gpu"]) == 0}
    for tool in SANITIZERS:
        # Without torch's caching allocator, every tensor is an allocation whose bounds the sanitizer knows.
        sanitizer = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", f"--tool={tool}"]
        command = [*sanitizer, "--error-exitcode=1", *pytest, "-k", "on_gpu and self_check"]
        if shutil.which("compute-sanitizer"):
            passed[tool] = subprocess.call(command) == 0
        else:
            passed[f"{tool} (compute-sanitizer, part of the CUDA toolkit, is not on PATH)"] = False
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}\n\n{Row.HEADER}")
    for name, ours, plain in contests(torch.device("cuda"), 32, (2_000, 16_384, 100_000, 1_000_000)):
        print(Row(name, time_on_gpu(ours), "plain torch", time_on_gpu(plain), 0.5).markdown(), flush=True)
    print("", *(f"{'passed' if ok else 'FAILED'}: {name}" for name, ok in passed.items()), sep="\n")
    return int(not all(passed.values()))


if __name__ == "__main__":
    sys.exit(main())

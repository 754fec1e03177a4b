"""A fixed workload that reaches every CUDA kernel, for comparing a GPU with the CPU twins."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from pcctool.ops import checks, kdtree, search_cuda
from pcctool.ops.grids import cubic_sampling, gridding, gridding_reverse
from pcctool.ops.search import farthest_points, knn

MAP_OFFSET = 5e6  # where float32 would resolve only half a metre


def check_gpu() -> dict[str, bool]:
    """Say for each use of a kernel whether the GPU agrees with the CPU twin."""
    return agreement(run_workload(torch.device("cuda")), run_workload(torch.device("cpu")))


@torch.inference_mode(False)
def run_workload(device: torch.device) -> dict[str, Tensor]:
    """Return, on the CPU, one result for each kernel or use of a kernel. The inputs are the same on every device."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return (torch.rand(shape, generator=generator) * 2.2 - 1.1).to(device)

    results = {}

    def both_ways(name: str, operation: Callable[[Tensor], Tensor], argument: Tensor) -> None:
        output = results[name] = operation(argument.requires_grad_())
        (results[f"{name}, backward"],) = torch.autograd.grad(output, argument, uniform(*output.shape))

    small, large = uniform(2, 300, 3), uniform(1, search_cuda.SMALL_CLOUD + 1, 3)
    with torch.enable_grad():
        both_ways("Gridding", lambda points: gridding(points, 8), uniform(2, 300, 3))
        both_ways("Gridding Reverse", lambda grid: gridding_reverse(grid)[0], uniform(2, 8, 8, 8).relu())
        both_ways("Cubic Feature Sampling", lambda maps: cubic_sampling(small[:, :20], maps), uniform(2, 37, 4, 4, 4))
        blend = functools.partial(cubic_sampling, small[:, :20], weights=uniform(2, 20, 8))
        both_ways("Cubic Feature Sampling, weighted", blend, uniform(2, 37, 4, 4, 4))
    for size, cloud in (("small", small), ("large", large)):
        for k in (1, 16, 20):
            results[f"{k} nearest, {size} cloud"] = knn(uniform(len(cloud), 130, 3), cloud, k).indices
        results[f"Farthest points, {size} cloud"] = farthest_points(cloud, 20)
    results["Nearest, map coordinates"] = _search_arrays(small[0])
    return {name: result.detach().cpu() for name, result in results.items()}


def _search_arrays(cloud: Tensor) -> Tensor:
    points = cloud.cpu().double().numpy() + MAP_OFFSET
    if checks.uses_cuda_kernels(cloud):
        return torch.from_numpy(search_cuda.ArraySearch(points, cloud.device).search(points, 8)[1])
    return torch.from_numpy(kdtree.search(kdtree.build_tree(points, 8), points, 8)[1])


def agreement(results: dict[str, Tensor], twins: dict[str, Tensor]) -> dict[str, bool]:
    """Say for each result whether it matches its twin: indices exactly, values to 1e-5 of the largest."""
    return {
        name: torch.allclose(results[name], twin, rtol=0, atol=1e-5 * max(1.0, float(twin.abs().max())))
        if twin.is_floating_point()
        else torch.equal(results[name], twin)
        for name, twin in twins.items()
    }

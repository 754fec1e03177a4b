"""Neighbours, Chamfer distance and farthest points on the CPU, tree building included, beside other libraries."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy import spatial

from benchmarks.measure import Row, time_call
from benchmarks.scans import Workload, generated_scan
from pcctool import ops
from pcctool.open3d_bridge import import_open3d
from pcctool.ops.neighbours import median_spacing
from pcctool.runtime.threads import thread_count

LARGE = 5_000_000  # beyond this SciPy, the slowest peer, is left out
Calls = dict[str, Callable[[], object]]


def run(workload: Workload) -> Iterator[Row]:
    for calls in _contests(generated_scan(500).xyz).values():
        for warm_up in calls.values():
            warm_up()
    for label, cloud in workload.clouds():
        for work, calls in _contests(cloud.xyz).items():
            costs = {name: time_call(call) for name, call in calls.items() if name != "SciPy" or len(cloud) <= LARGE}
            ours = costs.pop("pcctool")
            yield Row(f"{work}, {label}", ours, "Open3D", costs["Open3D"], 0.5)
            if (best := min(costs, key=lambda name: costs[name].seconds)) != "Open3D":
                yield Row(f"{work}, {label}", ours, best, costs[best], 1, f"the best of {', '.join(costs)}")


def _contests(xyz: np.ndarray) -> dict[str, Calls]:
    """Every library gets its own type of input, ready made."""
    open3d = import_open3d()
    a = (xyz - xyz.mean(axis=0)).astype(np.float32)
    b = (a + np.random.default_rng(0).normal(0, median_spacing(a), a.shape)).astype(np.float32)
    ours_a, ours_b, theirs_a, theirs_b = torch.from_numpy(a), torch.from_numpy(b), *map(open3d.core.Tensor, (a, b))
    legacy, samples = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(a)), min(1024, len(a) // 4)

    def open3d_knn(query: object, reference: object, k: int) -> object:
        index = open3d.core.nns.NearestNeighborSearch(reference)
        index.knn_index()
        return index.knn_search(query, k)

    def scipy_knn(query: np.ndarray, reference: np.ndarray, k: int) -> object:
        return spatial.KDTree(reference, balanced_tree=False).query(query, k, workers=thread_count())

    farthest: Calls = {
        "pcctool": lambda: ops.farthest_points(ours_a, samples),
        "Open3D": lambda: legacy.farthest_point_down_sample(samples),
    }
    if find_spec("fpsample"):
        from fpsample import bucket_fps_kdline_sampling

        farthest["fpsample"] = lambda: bucket_fps_kdline_sampling(a, samples, h=5 if len(a) < 20_000 else 7)
    return {
        "16 nearest": {
            "pcctool": lambda: ops.knn(ours_a, ours_a, 16),
            "Open3D": lambda: open3d_knn(theirs_a, theirs_a, 16),
            "pykdtree": lambda: KDTree(a).query(a, 16),
            "SciPy": lambda: scipy_knn(a, a, 16),
        },
        "Chamfer": {
            "pcctool": lambda: ops.chamfer_distances(ours_a, ours_b),
            "Open3D": lambda: (open3d_knn(theirs_a, theirs_b, 1), open3d_knn(theirs_b, theirs_a, 1)),
            "pykdtree": lambda: (KDTree(a).query(b), KDTree(b).query(a)),
            "SciPy": lambda: (scipy_knn(a, b, 1), scipy_knn(b, a, 1)),
        },
        f"{samples:,} farthest points": farthest,
    }

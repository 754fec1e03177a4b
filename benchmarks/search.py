"""The neighbour search that commands run, in float64 on the CPU, tree building included, beside other libraries."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import spatial

from benchmarks.measure import Row, time_call
from benchmarks.scans import Workload
from pcctool.open3d_bridge import import_open3d
from pcctool.ops.neighbours import median_spacing, nearest
from pcctool.runtime.threads import thread_count

Search = Callable[[np.ndarray, np.ndarray, int], object]  # queries, the cloud, and how many neighbours


def run(workload: Workload) -> Iterator[Row]:
    for label, cloud in workload.clouds():
        yield from rows(cloud.xyz, label, every_peer=True)


def rows(xyz: np.ndarray, label: str, *, every_peer: bool) -> Iterator[Row]:
    """Time the search for a cloud's own neighbours, and for the nearest points to a noisy copy."""
    noisy = xyz + np.random.default_rng(0).normal(0, median_spacing(xyz), xyz.shape)
    for work, queries, k in (("16 neighbours", xyz, 16), ("Nearest point", noisy, 1)):
        costs = {}
        for name, search in {"pcctool": nearest, **_peers()}.items():
            search(queries[:100], xyz[:100], k)
            costs[name] = time_call(partial(search, queries, xyz, k))
        ours, peers = costs.pop("pcctool"), sorted(costs, key=lambda name: costs[name].seconds)
        note = "" if every_peer else f"the best of {', '.join(costs)}"
        for peer in peers if every_peer else peers[:1]:
            yield Row(f"{work}, {label}", ours, peer, costs[peer], 1, note)


def _peers() -> dict[str, Search]:
    core = import_open3d().core

    def open3d(queries: np.ndarray, cloud: np.ndarray, k: int) -> object:
        index = core.nns.NearestNeighborSearch(core.Tensor.from_numpy(cloud))
        index.knn_index()
        return index.knn_search(core.Tensor.from_numpy(queries), k)

    def scipy(queries: np.ndarray, cloud: np.ndarray, k: int) -> object:
        return spatial.KDTree(cloud, balanced_tree=False).query(queries, k, workers=thread_count())

    peers: dict[str, Search] = {"Open3D": open3d, "SciPy": scipy}
    if find_spec("pykdtree"):
        from pykdtree.kdtree import KDTree

        peers["pykdtree"] = lambda queries, cloud, k: KDTree(cloud).query(queries, k)
    return peers

"""Writing bounded mode: choosing a grid, and an octree or the order of the scan, whichever is smaller."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.columns.sensors import find_pixel_grids
from pcctool.compression.encoder.grids import Grid, candidate_grids
from pcctool.compression.encoder.modes.exact import las_scales
from pcctool.compression.encoder.modes.layouts import in_octree, in_order
from pcctool.compression.encoder.options import Coded, Options
from pcctool.compression.stream.schema import flat_columns, has_connections
from pcctool.compression.stream.tiles import in_parallel
from pcctool.ops.cells import group_rows

_SAMPLE_ROWS, _RUNS, _PATCHES = 6000, 3, 5
_PROBES, _MOST_CUBES = 1000, 32
_FINE_STEP = 16  # cells from one row to the next
_FAST_ORDER_GAIN = 0.8  # with --fast, the octree is quicker, so the order of the scan must win by this much


def encode_bounded(cloud: PointCloud, options: Options) -> Coded:
    """Encode a cloud. If points are to merge, it has finite coordinates and nothing else.

    The ways of doing so compete on a sample, and only the winner codes the whole cloud.
    """
    if len(ways := _ways(cloud, options)) == 1:
        return ways[0](cloud)
    sample = _runs_of_rows(cloud)
    trials = in_parallel(lambda way: way(sample), ways)
    sizes = [len(trial.body) for trial in trials]
    if options.fast:
        sizes[0] = int(sizes[0] * _FAST_ORDER_GAIN)
    best = int(np.argmin(sizes))
    return trials[best] if sample is cloud else ways[best](cloud)


def _ways(cloud: PointCloud, options: Options) -> list[Callable[[PointCloud], Coded]]:
    """Return the layouts and grids that are worth trying, the octree first if it is allowed."""
    xyz, exact = flat_columns(cloud)[:3], partial(in_order, grid=None, options=options)
    required = {axis: scale for axis, scale in las_scales(cloud.meta).items() if xyz[axis].dtype.kind == "f"}
    with np.errstate(all="ignore"):
        if not (grids := candidate_grids(xyz, options.bound, required) if len(cloud) else []):
            return [exact]
        ways: list[Callable[[PointCloud], Coded]] = [partial(in_order, grid=grids[0], options=options)]
        if not options.fast and _may_be_smaller_exact(xyz, grids[0], options.bound):
            ways.append(exact)
        if options.keep_order or has_connections(cloud):
            return ways
        grid = max(grids, key=lambda grid: grid.cell_volume) if options.fast else _best_grid(xyz, grids, options.bound)
        if options.fast and _is_scattered(xyz, grid, options.bound):
            return ways
    return [partial(in_octree, grid=grid, options=options), *ways]


def _may_be_smaller_exact(xyz: list[np.ndarray], grid: Grid, bound: float) -> bool:
    """Tell whether the scan is a range image, or the grid so fine that the scan's own digits may be coarser."""
    middle = [column[len(column) // 2 :][:_SAMPLE_ROWS] for column in xyz]
    steps = np.abs(np.diff(grid.place([column[:_PROBES] for column in middle], bound)[0], axis=0)).max(axis=1)
    return not len(steps) or np.median(steps) > _FINE_STEP or bool(find_pixel_grids(middle))


def _is_scattered(xyz: list[np.ndarray], grid: Grid, bound: float) -> bool:
    """Tell whether the grid is so fine that the fast octree would need a tile for every few points."""
    from pcctool.compression.stream.fast.octree import KEY_DEPTH

    cells = grid.place([column[:: len(column) // _PROBES + 1] for column in xyz], bound)[0]
    return len(group_rows(cells >> KEY_DEPTH)) > _MOST_CUBES


def _runs_of_rows(cloud: PointCloud) -> PointCloud:
    """Return a few stretches of the scan or, if those would be much of it, the cloud itself."""
    length = (_SAMPLE_ROWS + len(cloud) // 100) // _RUNS
    if len(cloud) < 2 * _RUNS * length:
        return cloud
    middles = (2 * np.arange(_RUNS) + 1) * len(cloud) // (2 * _RUNS)
    return cloud.take((middles[:, None] + np.arange(length) - length // 2).ravel())


def _best_grid(xyz: list[np.ndarray], grids: list[Grid], bound: float) -> Grid:
    """Return the grid on which a few patches of the scan take the fewest bytes."""
    if len(grids) == 1:
        return grids[0]
    finite = np.flatnonzero(np.isfinite(xyz[0]) & np.isfinite(xyz[1]) & np.isfinite(xyz[2]))
    size, chosen = int(np.clip(len(finite) // 100, 300, 4000)), np.zeros(len(xyz[0]), bool)
    for seed in finite[len(finite) // (2 * _PATCHES) :: len(finite) // _PATCHES + 1]:
        squares = np.zeros(len(chosen), np.float32)
        for column in xyz:
            squares += (np.subtract(column, column[seed], dtype=np.float64) / bound).astype(np.float32) ** 2
        squares[squares == 0] = np.inf
        chosen[np.argpartition(squares, min(size, len(squares) - 1))[:size]] = True
    sample = PointCloud({axis: column[chosen] for axis, column in zip(AXES, xyz, strict=True)})
    sizes = in_parallel(
        lambda each: len(in_octree(sample, each, Options(max_error=bound, geometry_only=True)).body), grids
    )
    return grids[int(np.argmin(sizes))]

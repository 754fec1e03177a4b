"""Writing bounded mode: choosing a grid, and an octree or the order of the scan, whichever is smaller."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.encoder.columns.table import write_table
from pcctool.compression.encoder.grids import Grid, candidate_grids
from pcctool.compression.encoder.modes.exact import las_scales, write_extras, write_in_order
from pcctool.compression.encoder.options import Coded, Options
from pcctool.compression.encoder.verification import check_bound
from pcctool.compression.stream.checksum import checksum_of, cloud_checksum, extra_arrays
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.container import BOUNDED, Header
from pcctool.compression.stream.modes.bounded import IN_ORDER, OCTREE
from pcctool.compression.stream.schema import Schema, flat_columns, has_connections
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer
from pcctool.ops.cells import group_rows

_SAMPLE_ROWS, _PATCHES = 6000, 5


def encode_bounded(cloud: PointCloud, options: Options) -> Coded:
    """Encode a cloud. If points are to merge, it has finite coordinates and nothing else."""
    bound, merge = float(options.max_error or 0), options.merges
    xyz = flat_columns(cloud)[:3]
    required = {axis: scale for axis, scale in las_scales(cloud.meta).items() if xyz[axis].dtype.kind == "f"}
    with np.errstate(all="ignore"):
        grids = candidate_grids(xyz, bound, required) if len(cloud) else []
        if not grids or options.keep_order or has_connections(cloud):
            return _in_order(cloud, grids[0] if grids else None, bound, merge)
        best = _in_octree(cloud, _best_grid(xyz, grids, bound), bound, merge)
        sample = cloud.take(np.arange(len(cloud))[len(cloud) // 3 :][: _SAMPLE_ROWS + len(cloud) // 100])
        for on in (grids[0], None):  # a range image can be smaller exact than on any grid
            if len(_in_order(sample, on, bound, merge).body) / len(sample) < 1.25 * len(best.body) / len(cloud):
                best = min(best, _in_order(cloud, on, bound, merge), key=lambda coded: len(coded.body))
        return best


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
    sizes = in_parallel(lambda each: len(_in_octree(sample, each, bound, True).body), grids)
    return grids[int(np.argmin(sizes))]


def _in_order(cloud: PointCloud, on: Grid | None, bound: float, merge: bool) -> Coded:
    xyz, rows, error = flat_columns(cloud)[:3], np.arange(len(cloud)), 0.0
    if on is not None:
        cells, fits, error = on.place(xyz, bound)
        centres = on.centres(cells, [column.dtype for column in xyz])
        del cells
        xyz = [np.where(fits, centre, column) for centre, column in zip(centres, xyz, strict=True)]
    moved = replace(cloud, fields=cloud.fields | dict(zip(AXES, xyz, strict=True)))
    if merge and len(cloud):
        kept, rows = _first_of_each(xyz)
        moved = moved.take(kept) if len(kept) < len(cloud) else moved
    writer = Writer().uint(IN_ORDER)
    write_in_order(writer, moved, dict(enumerate(on.axes)) if on else None)
    header = Header(BOUNDED, len(moved), len(cloud), Schema.of(moved), max_error=bound, checksum=cloud_checksum(moved))
    return Coded(header, writer.getvalue(), partial(check_bound, cloud, rows=rows, bound=bound, merged=merge), error)


def _first_of_each(xyz: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at which points first appear, and each row's place among them."""
    from pcctool.compression.stream.columns.repeats import number_distinct

    firsts, places = number_distinct(to_bits(xyz[0]))
    for column in xyz[1:]:
        firsts, places = number_distinct(places.astype(np.int64) << 32 | number_distinct(to_bits(column))[1])
    return firsts, places


def _in_octree(cloud: PointCloud, on: Grid, bound: float, merge: bool) -> Coded:
    from pcctool.compression.encoder.columns.fields import encode_fields
    from pcctool.compression.encoder.octree import encode_cells

    columns = flat_columns(cloud)
    with np.errstate(all="ignore"):  # each thread has its own setting
        cells, fits, error = on.place(columns[:3], bound)
    strays = np.flatnonzero(~fits)
    cells = cells[fits] if len(strays) else cells
    first = np.array([cells[:, axis].min() & ~1 if len(cells) else 0 for axis in range(3)])  # even, to keep parity
    cells -= first
    groups = group_rows(cells)
    cells, cell_of = cells.take(groups.first, axis=0), groups.of_row
    del groups
    origin = np.array([axis.positions(np.zeros(1))[0] for axis in on.axes]) - first
    tree, order = encode_cells(cells, sensor=origin, body_centred=on.body_centred)
    rank = _inverted(order)[cell_of]
    del cell_of
    writer = Writer().uint(OCTREE)
    for axis in on.axes:
        axis.write(writer)
    writer.sint(first[0]).sint(first[1]).sint(first[2]).uint(len(cells) if merge else len(rank)).blob(tree)
    if merge:
        rows, points = np.empty(len(cloud), np.int64), len(cells) + len(strays)
        rows[fits], rows[strays] = rank, np.arange(len(cells), points)
        writer.blob(b"")
        cells, others, extras = cells.take(order, axis=0), [], cloud.take(np.arange(0))
    else:
        repeats, sources = np.bincount(rank), np.flatnonzero(fits)[np.argsort(rank, kind="stable")]
        del rank
        writer.raw(pack(repeats) if len(cells) < len(sources) else b"")
        cells = cells.take(np.repeat(order, repeats), axis=0)
        writer.blob(encode_fields(others := [column[sources] for column in columns[3:]], cells))
        sources = np.concatenate([sources, strays])
        rows, points = _inverted(sources), len(cloud)
        extras = replace(cloud, lists={name: column.take(sources) for name, column in cloud.lists.items()})
    extras = replace(extras, meta=cloud.meta_for(points))
    write_table(writer, [column[strays] for column in columns], has_xyz=True)
    write_extras(writer, extras)
    placed = on.centres(cells + first, [column.dtype for column in columns[:3]]) + others
    decoded = (part for pair in zip(placed, columns, strict=True) for part in (pair[0], pair[1][strays]))
    checksum = checksum_of([*decoded, *extra_arrays(extras)])
    header = Header(BOUNDED, points, len(cloud), Schema.of(extras), max_error=bound, checksum=checksum)
    return Coded(header, writer.getvalue(), partial(check_bound, cloud, rows=rows, bound=bound, merged=merge), error)


def _inverted(permutation: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse

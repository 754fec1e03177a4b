"""The two layouts of bounded mode: the points in their own order, or their cells in an octree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.encoder.columns.table import write_table
from pcctool.compression.encoder.grids import Grid
from pcctool.compression.encoder.modes.exact import write_extras, write_in_order
from pcctool.compression.encoder.options import Coded, Options
from pcctool.compression.encoder.verification import check_bound
from pcctool.compression.stream.checksum import checksum_of, cloud_checksum, extra_arrays
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.container import BOUNDED, Header
from pcctool.compression.stream.modes.bounded import IN_ORDER, OCTREE
from pcctool.compression.stream.schema import Schema, flat_columns
from pcctool.compression.stream.wire import Writer
from pcctool.ops.cells import Groups, group_rows


def in_order(cloud: PointCloud, grid: Grid | None, options: Options) -> Coded:
    """Encode the points where they are in the cloud, moved to the grid or, with none, exact."""
    xyz, error = flat_columns(cloud)[:3], 0.0
    if grid is not None:
        cells, fits, error = grid.place(xyz, options.bound)
        with np.errstate(all="ignore"):
            centres = grid.centres(cells, [column.dtype for column in xyz])
        del cells
        xyz = [np.where(fits, centre, column) for centre, column in zip(centres, xyz, strict=True)]
    moved, rows = replace(cloud, fields=cloud.fields | dict(zip(AXES, xyz, strict=True))), np.arange(len(cloud))
    if options.merges and len(cloud):
        kept, rows = _first_of_each(xyz)
        moved = moved.take(kept) if len(kept) < len(cloud) else moved
    writer = Writer().uint(IN_ORDER)
    write_in_order(writer, moved, options.fast, dict(enumerate(grid.axes)) if grid else None)
    header = _header(Schema.of(moved), len(moved), cloud_checksum(moved), options)
    return Coded(header, writer.getvalue(), lambda decoded: check_bound(cloud, decoded, rows, options), error)


def in_octree(cloud: PointCloud, grid: Grid, options: Options) -> Coded:
    """Encode the points that fit the grid by their cells, and after them the others, the strays, exactly."""
    columns = flat_columns(cloud)
    cells, fits, error = grid.place(columns[:3], options.bound)
    strays = np.flatnonzero(~fits)
    cells = cells[fits] if len(strays) else cells
    first = np.array([column.min() & ~1 if len(cells) else 0 for column in cells.T])  # even, to keep parity
    for column, start in zip(cells.T, first, strict=True):
        column -= start
    tree, groups = _code_cells(cells, grid, first, options.fast)
    kept = groups.first if options.merges else groups.order  # of the points that fit, in the order of decoding
    repeats, merged = groups.counts if len(groups) < len(kept) else None, groups if options.merges else None
    del groups
    for column in cells.T:  # in place, as a large cloud has no room for a copy
        column[: len(kept)] = column[kept]
    cells, sources = cells[: len(kept)], np.flatnonzero(fits)[kept] if len(strays) else kept
    others = [column.take(sources) for column in columns[3:]]
    writer = Writer().uint(OCTREE)
    for axis in grid.axes:
        axis.write(writer)
    writer.sint(first[0]).sint(first[1]).sint(first[2]).uint(len(cells)).blob(tree)
    _write_contents(writer, repeats, others, cells, options.fast)
    write_table(writer, [column[strays] for column in columns], has_xyz=True, fast=options.fast)

    points, sources = len(cells) + len(strays), np.concatenate([sources, strays]) if len(strays) else sources
    lists = {name: column.take(sources) for name, column in cloud.lists.items()}
    extras = replace(cloud, lists=lists, meta=cloud.meta_for(points))
    write_extras(writer, extras, options.fast)
    checksum = checksum_of(chain(_decoded_parts(grid, cells, first, others, columns, strays), extra_arrays(extras)))

    def check(decoded: PointCloud) -> None:
        rows = np.empty(len(cloud), np.int64)
        if merged is not None:
            rows[fits] = merged.of_row
        rows[sources] = np.arange(points)
        check_bound(cloud, decoded, rows, options)

    return Coded(_header(Schema.of(extras), points, checksum, options), writer.getvalue(), check, error)


def _header(schema: Schema, points: int, checksum: int, options: Options) -> Header:
    return Header(BOUNDED, points, points, schema, max_error=options.bound, fast=options.fast, checksum=checksum)


def _first_of_each(xyz: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at which points first appear, and each row's place among them."""
    from pcctool.compression.stream.columns.repeats import number_distinct

    columns, hashes = [to_bits(column) for column in xyz], np.zeros(len(xyz[0]), np.int64)
    for column in columns:
        hashes = ((hashes ^ hashes >> 29) + column) * 0x2545F4914F6CDD1D
    firsts, places = number_distinct(hashes)
    if len(firsts) < len(places) and all(np.array_equal(bits.take(firsts).take(places), bits) for bits in columns):
        return firsts, places
    return np.arange(len(places)), np.arange(len(places))  # all differ, or two hashes collide and none merge


def _code_cells(cells: np.ndarray, grid: Grid, first: np.ndarray, fast: bool) -> tuple[bytes, Groups]:
    """Return the octree, and the rows in each of its cells, in the order of decoding."""
    if fast:
        from pcctool.compression.encoder.fast.octree import encode_fast_cells

        return encode_fast_cells(cells, grid.body_centred)
    from pcctool.compression.encoder.octree import encode_cells

    groups, sensor = group_rows(cells), np.array([axis.positions(np.zeros(1))[0] for axis in grid.axes]) - first
    distinct, cell_of = cells.take(groups.first, axis=0), groups.of_row
    del groups
    tree, order = encode_cells(distinct, sensor=sensor, body_centred=grid.body_centred)
    del distinct
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return tree, group_rows(rank[cell_of])


def _write_contents(
    writer: Writer, repeats: np.ndarray | None, others: list[np.ndarray], cells: np.ndarray, fast: bool
) -> None:
    """Append how many points each cell has, unless all have one, and then the points' other columns."""
    if fast:
        write_table(writer, [] if repeats is None else [repeats], fast=True)
        write_table(writer, others, fast=True)
    else:
        from pcctool.compression.encoder.columns.fields import encode_fields

        writer.raw(b"" if repeats is None else pack(repeats)).blob(encode_fields(others, cells))


def _decoded_parts(
    grid: Grid,
    cells: np.ndarray,
    first: np.ndarray,
    others: list[np.ndarray],
    columns: list[np.ndarray],
    strays: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yield the values of each flat column as they will decode: those in cells, and then the strays'."""
    for index, column in enumerate(columns):
        with np.errstate(all="ignore"):
            placed = (
                others[index - 3]
                if index >= 3
                else grid.axes[index].values(cells[:, index] + first[index], column.dtype)
            )
        yield from (placed, column[strays])

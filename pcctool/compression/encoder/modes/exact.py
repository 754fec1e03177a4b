"""Writing exact mode, and the lists and faces of every mode."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.compression.encoder.columns.table import write_table
from pcctool.compression.encoder.options import Coded, Options
from pcctool.compression.encoder.verification import check_same
from pcctool.compression.stream.checksum import cloud_checksum
from pcctool.compression.stream.columns.scales import LINEAR, Scale
from pcctool.compression.stream.container import EXACT, Header
from pcctool.compression.stream.schema import Schema, flat_columns, spread
from pcctool.compression.stream.tiles import in_parallel
from pcctool.compression.stream.wire import Writer


def encode_exact(cloud: PointCloud, options: Options) -> Coded:
    """Encode every bit of a cloud."""
    writer = Writer()
    jobs: list[Callable[[], Any]] = [lambda: write_in_order(writer, cloud, options.fast), lambda: cloud_checksum(cloud)]
    checksum = in_parallel(lambda job: job(), jobs)[1]
    header = Header(EXACT, len(cloud), len(cloud), Schema.of(cloud), fast=options.fast, checksum=checksum)
    return Coded(header, writer.getvalue(), partial(check_same, cloud))


def write_in_order(writer: Writer, cloud: PointCloud, fast: bool, known: Mapping[int, Scale] | None = None) -> None:
    """Append the cloud's values. `known` gives the scales that its coordinates are likely to lie on."""
    height, width = cloud.meta.organised or (1, 0)
    stride = width if height > 1 else 0
    write_table(
        writer, flat_columns(cloud), has_xyz=True, stride=stride, known=known or las_scales(cloud.meta), fast=fast
    )
    write_extras(writer, cloud, fast)


def las_scales(meta: Metadata) -> dict[int, Scale]:
    """Return the scale of each axis of a LAS file, or nothing for other files."""
    pairs = zip(meta.las.scale, meta.las.offset, strict=True) if meta.las else ()
    return {axis: Scale(LINEAR, step=float(step), offset=float(offset)) for axis, (step, offset) in enumerate(pairs)}


def write_extras(writer: Writer, cloud: PointCloud, fast: bool = False) -> None:
    """Append the points' lists and the other elements."""
    groups: list[Mapping[str, np.ndarray | Ragged]] = [cloud.lists, *cloud.meta.elements.values()]
    for group in groups:
        write_table(writer, spread(group.values()), fast=fast)
        for column in group.values():
            if isinstance(column, Ragged):
                write_table(writer, [column.values], fast=fast)

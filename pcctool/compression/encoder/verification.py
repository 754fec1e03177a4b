"""Checking a decoded cloud against what its mode promises."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pcctool.cloud import AXES, PointCloud, Ragged
from pcctool.compression.encoder.grids import distances
from pcctool.compression.encoder.options import Options
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.schema import Schema, has_connections
from pcctool.errors import PcctoolError


def check_same(source: PointCloud, decoded: PointCloud) -> None:
    """Raise unless the clouds agree in every bit."""
    if Schema.of(source).to_bytes() != Schema.of(decoded).to_bytes():
        raise broken("the fields or the metadata differ")
    for (name, ours), (_, theirs) in zip(_arrays(source), _arrays(decoded), strict=True):
        if not np.array_equal(to_bits(ours), to_bits(theirs)):
            raise broken(f"the values of {name!r} differ")


def check_bound(source: PointCloud, decoded: PointCloud, rows: np.ndarray, options: Options) -> None:
    """Raise unless decoded point `rows[i]` is source point i, moved by at most the bound, and there are no others."""
    bound, merged = options.bound, options.merges
    uses = np.bincount(rows, minlength=len(decoded))
    if len(rows) != len(source) or len(uses) > len(decoded) or not (uses >= 1 if merged else uses == 1).all():
        raise broken("points were lost or added")
    matched = decoded.take(rows)
    ours, theirs = ([cloud.fields[axis] for axis in AXES] for cloud in (source, matched))
    unmoved = np.logical_and.reduce([to_bits(a) == to_bits(b) for a, b in zip(ours, theirs, strict=True)])
    with np.errstate(all="ignore"):
        if not (unmoved | (distances(ours, theirs, bound) <= 1)).all():
            raise broken(f"a point moved by more than {bound:g}")
    restored = PointCloud(matched.fields | dict(zip(AXES, ours, strict=True)), decoded.meta, matched.lists)
    if not has_connections(source):  # the order was free to change, and the layout with it
        source, restored = (replace(cloud, meta=cloud.meta_for(len(cloud))) for cloud in (source, restored))
    check_same(source, restored)


def _arrays(cloud: PointCloud) -> Iterator[tuple[str, np.ndarray]]:
    groups: list[Mapping[str, np.ndarray | Ragged]] = [cloud.fields, cloud.lists, *cloud.meta.elements.values()]
    for group in groups:
        for name, column in group.items():
            for array in (column.lengths, column.values) if isinstance(column, Ragged) else (column,):
                yield name, array


def broken(cause: str) -> PcctoolError:
    """Return the error for a stream that fails its check."""
    return PcctoolError(f"verification failed: {cause}; this is a fault in pcctool or the machine, so keep the source")

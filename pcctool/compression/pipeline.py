"""Encoding and decoding a cloud in any mode. Each mode is imported when it is used, as some start Numba."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcctool.cloud import AXES, PointCloud, as_cloud
from pcctool.compression.encoder import verification
from pcctool.compression.encoder.modes.bounded import encode_bounded
from pcctool.compression.encoder.modes.exact import write_in_order
from pcctool.compression.stream import container
from pcctool.compression.stream.container import BOUNDED, EXACT, Header
from pcctool.compression.stream.modes.bounded import read_bounded
from pcctool.compression.stream.modes.exact import read_in_order
from pcctool.compression.stream.schema import Schema
from pcctool.compression.stream.wire import Writer
from pcctool.errors import PcctoolError, UsageError
from pcctool.ops.resampling import fit_count
from pcctool.runtime.memory import memory_limit

Weights = str | os.PathLike[str] | None
_ZIP_MAGIC = b"PK\x03\x04"


@dataclass(frozen=True)
class Options:
    """How to encode; see `encode`."""

    quality: int | None = None
    max_error: float | None = None
    geometry_only: bool = False
    weights: Path | None = None
    verify: bool = False

    def __post_init__(self) -> None:
        if self.quality is not None and self.max_error is not None:
            raise UsageError("--quality and --max-error are different modes; give one of them")
        if self.quality not in (None, 1, 2, 3, 4, 5):
            raise UsageError(f"--quality must be from 1 to 5, not {self.quality}")
        if self.max_error is not None and not 0 < self.max_error < math.inf:
            raise UsageError(f"--max-error must be a distance above 0, not {self.max_error}; leave it out to be exact")
        if self.weights is not None and self.quality is None:
            raise UsageError("--weights are D-PCC's, which only --quality uses; add --quality or leave them out")


@dataclass(frozen=True)
class Encoded:
    """A stream, and how far it is from its source."""

    data: bytes
    points: int
    error: float  # the greatest with `max_error`, D1 RMS with `quality`


def encode(
    cloud: Any,
    *,
    quality: int | None = None,
    max_error: float | None = None,
    geometry_only: bool = False,
    weights: Weights = None,
    device: str = "auto",
    verify: bool = False,
) -> bytes:
    """Compress a PointCloud, an Open3D cloud or an (N, 3) array. With no option, nothing is lost.

    `max_error` moves no point farther than that distance and keeps the other fields exact; the order may change.
    `quality`, 1 to 5, gives far smaller streams by D-PCC, with the bundled `weights` unless others are named.
    `geometry_only` leaves out all fields but x, y and z; with `max_error`, points that share a cell then merge.
    `verify` decodes the stream and checks it. Streams are coded on the CPU, so `device` never changes them.
    """
    check_device(device)
    return encode_cloud(as_cloud(cloud), Options(quality, max_error, geometry_only, _path(weights), verify)).data


def encode_cloud(cloud: PointCloud, options: Options) -> Encoded:
    """Compress a cloud, and report the error reached."""
    count, cloud = len(cloud), _part_to_keep(cloud, options)
    schema, expected, error = Schema.of(cloud), cloud, 0.0
    if options.max_error is not None:
        body, schema, points, rows, error = encode_bounded(cloud, float(options.max_error), options.geometry_only)
        header = Header(BOUNDED, points, count, schema, max_error=options.max_error)
    elif options.quality is not None:
        from pcctool.compression.encoder.modes.quality import encode_quality

        header, body, expected, error = encode_quality(cloud, int(options.quality), options.weights)
    else:
        write_in_order(writer := Writer(), cloud)
        header, body = Header(EXACT, count, count, schema), writer.getvalue()
    data = container.wrap(replace(header, source_points=count), body)
    if options.verify and options.max_error is not None:
        verification.check_bound(cloud, decode(data), rows, options.max_error, options.geometry_only)
    elif options.verify:
        verification.check_same(expected, decode(data, weights=options.weights))
    return Encoded(data, header.points, error)


def decode(data: bytes, *, points: int | None = None, weights: Weights = None, device: str = "auto") -> PointCloud:
    """Return the cloud in a stream, thinned or repeated to `points` points if that is given.

    `weights` are needed only if the stream was made with other D-PCC weights than the bundled ones. The bytes of an
    .npz of latents from D-PCC's authors' code decode too, on `device`, given their checkpoint as `weights`.
    """
    data = bytes(data)
    if points is not None and points < 1:
        raise UsageError(f"--points must be at least 1, not {points}")
    if data.startswith(_ZIP_MAGIC):
        from pcctool.compression.paper.latents import decode_latents

        return decode_latents(data, _path(weights), points, device)
    check_device(device)
    header, reader = container.unwrap(data)
    _check_memory(header.schema.decoded_size(max(header.points, points or 0)))
    if header.mode == EXACT:
        cloud = read_in_order(reader, header.schema, header.points)
    elif header.mode == BOUNDED:
        cloud = read_bounded(reader, header.schema, header.points)
    else:
        from pcctool.compression.stream.modes.quality import read_quality

        cloud = read_quality(reader, header, _path(weights))
    return cloud if points is None else _with_count(cloud, points)


def check_device(device: str) -> None:
    """Raise if the device is unknown, or is a GPU that cannot be used."""
    if device not in ("auto", "cpu"):
        from pcctool.ops.device import resolve_device

        resolve_device(device)


def _path(weights: Weights) -> Path | None:
    return None if weights is None else Path(weights)


def _part_to_keep(cloud: PointCloud, options: Options) -> PointCloud:
    """Leave out what the options give up. Where points are replaced, that includes faces and rows with no position."""
    if options.geometry_only:
        cloud = PointCloud({name: column for name, column in cloud.fields.items() if name in AXES}, cloud.meta)
    if options.quality is None and not (options.geometry_only and options.max_error is not None):
        return cloud
    cloud = replace(cloud, meta=replace(cloud.meta_for(len(cloud)), elements={}))
    return cloud if (finite := cloud.finite).all() else cloud.take(np.flatnonzero(finite))


def _check_memory(needed: int) -> None:
    memory = memory_limit()
    if needed > memory:
        raise PcctoolError(
            f"the decoded cloud would take {needed / 1e9:,.0f} GB and this process may have {memory / 1e9:,.0f}; "
            "unless the stream is forged or --points is too high, decode it on a larger machine"
        )


def _with_count(cloud: PointCloud, points: int) -> PointCloud:
    finite = np.flatnonzero(cloud.finite)
    if not len(finite):
        raise PcctoolError("the stream has no points to choose from; leave out --points")
    return replace(cloud, meta=cloud.meta_for(points)).take(finite[fit_count(cloud.xyz[finite], points)])

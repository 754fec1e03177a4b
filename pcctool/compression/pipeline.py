"""Encoding and decoding a cloud in any mode. Only the modes that need Numba start it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcctool.cloud import AXES, PointCloud, as_cloud
from pcctool.compression.encoder.modes.bounded import encode_bounded
from pcctool.compression.encoder.modes.exact import encode_exact
from pcctool.compression.encoder.options import Coded, FieldReport, Options
from pcctool.compression.stream import container
from pcctool.compression.stream.decoder import read_cloud
from pcctool.compression.stream.schema import Schema
from pcctool.errors import PcctoolError, UsageError
from pcctool.ops.device import choose_device, use_device
from pcctool.ops.resampling import fit_count
from pcctool.runtime.memory import memory_limit

Weights = str | os.PathLike[str] | None
_SEARCH_SECONDS = 2e-6  # a point, for all the searches of a lossy encoding
_ZIP_MAGIC = b"PK\x03\x04"


@dataclass(frozen=True)
class Encoded:
    """A stream, and how far it is from its source."""

    data: bytes
    points: int
    error: float  # the greatest with `max_error`, D1 RMS with `quality`
    decoded: PointCloud | None  # only if it was verified
    reports: tuple[FieldReport, ...] = ()  # with `quality`, the geometry first


def encode(
    cloud: Any,
    *,
    quality: int | None = None,
    max_error: float | None = None,
    geometry_only: bool = False,
    keep_order: bool = False,
    exact_fields: bool = False,
    fast: bool = False,
    weights: Weights = None,
    device: str = "auto",
    verify: bool = False,
) -> bytes:
    """Compress a PointCloud, an Open3D cloud or an (N, 3) array. With no option, nothing is lost.

    `max_error` moves no point farther than that distance and keeps the other fields exact; the order may change,
    unless `keep_order` is set.
    `quality`, 1 to 5, gives far smaller streams by D-PCC, with the bundled `weights` unless others are named. Colour,
    intensity and normals are then lossy too, unless `exact_fields` gives each point the values of the nearest original.
    `geometry_only` leaves out all fields but x, y and z; with `max_error` alone, points that share a cell then merge.
    `fast`, for the exact and `max_error` modes, takes a small part of the time for some more bytes.
    `verify` decodes the stream and checks it.
    `device` runs the neighbour searches of `quality`. It changes no byte of the stream.
    """
    options = Options(
        quality=quality,
        max_error=max_error,
        geometry_only=geometry_only,
        keep_order=keep_order,
        exact_fields=exact_fields,
        fast=fast,
        weights=_path(weights),
        device=device,
        verify=verify,
    )
    return encode_cloud(as_cloud(cloud), options).data


def encode_cloud(cloud: PointCloud, options: Options, archive: bytes = b"") -> Encoded:
    """Compress a cloud, and report the error reached. `archive` is stored as it is, for `stored_archive`."""
    kept = _part_to_keep(cloud, options)
    Schema.of(kept)  # refuses what no stream holds, before any work
    with use_device(options.device, cpu_seconds=len(cloud) * _SEARCH_SECONDS if options.quality else 0):
        coded = _mode(options)(kept, options)
    data = container.wrap(replace(coded.header, source_points=len(cloud), archive=archive), coded.body)
    decoded = decode(data, weights=options.weights) if options.verify else None
    if decoded is not None:
        coded.check(decoded)
    return Encoded(data, coded.header.points, coded.error, decoded, coded.reports)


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
    choose_device(device, cpu_seconds=0)  # refuses a wrong one, though streams decode on the CPU
    header, body = container.unwrap(data)
    _check_memory(header.schema.decoded_size(max(header.points, points or 0)))
    cloud = read_cloud(header, body, _path(weights))
    return cloud if points is None else _with_count(cloud, points)


def _mode(options: Options) -> Callable[[PointCloud, Options], Coded]:
    if options.quality is None:
        return encode_exact if options.max_error is None else encode_bounded
    from pcctool.compression.encoder.modes.quality import encode_quality

    return encode_quality


def _path(weights: Weights) -> Path | None:
    return None if weights is None else Path(weights)


def _part_to_keep(cloud: PointCloud, options: Options) -> PointCloud:
    """Leave out what the options give up."""
    if options.geometry_only:
        cloud = PointCloud(
            {name: column for name, column in cloud.fields.items() if name in AXES}, replace(cloud.meta, words={})
        )
    if not options.replaces_points:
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

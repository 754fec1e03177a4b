"""Append new points to a cloud, leaving the measured ones exactly as they are."""

import numpy as np

from pcctool.cloud import AXES, PointCloud, Ragged
from pcctool.completion.prepare.frame import cell_means
from pcctool.completion.scenes.targets import Target
from pcctool.completion.surface.points import Surface, one_per_cell, outward_normals
from pcctool.compression.stream.rounding import as_stored, nearest_of_type
from pcctool.ops.neighbours import distinct_rows, nearest


def merged(
    cloud: PointCloud, xyz: np.ndarray, targets: list[Target], surfaces: list[Surface], *, numbered: bool
) -> PointCloud:
    """Return `cloud`, whose coordinates are `xyz`, followed by each target's new surface."""
    parts = list(zip(targets, surfaces, strict=True))
    additions = [_new_fields(cloud, xyz, t.trusted, surface.points) for t, surface in parts if len(surface.points)]
    fields = {name: np.concatenate([own, *(new[name] for new in additions)]) for name, own in cloud.fields.items()}
    measured, added = len(cloud), len(fields["x"]) - len(cloud)

    _flag(fields, "generated", np.zeros(measured, np.uint8), np.ones(added, np.uint8))
    confidence = np.concatenate([[], *(surface.confidence for surface in surfaces)], dtype=np.float32)
    _flag(fields, "confidence", np.ones(measured, np.float32), confidence)
    if numbered:
        numbers = np.zeros(measured, np.int32)
        for target in targets:
            numbers[target.rows] = target.number
        new = [np.full(len(surface.points), target.number, np.int32) for target, surface in parts]
        fields[_free_name(fields, "object_id")] = np.concatenate([numbers, *new])

    lists = {name: Ragged(np.pad(own.lengths, (0, added)), own.values) for name, own in cloud.lists.items()}
    return PointCloud(fields, cloud.meta_for(measured + added) if added else cloud.meta, lists)


def without_repeats(cloud: PointCloud, surface: Surface) -> Surface:
    """Keep one of the new points that the cloud's coordinate types, such as integers, cannot tell apart."""
    return surface.take(distinct_rows(np.stack(_as_stored(cloud, surface.points), axis=1, dtype=np.float64)))


def _as_stored(cloud: PointCloud, points: np.ndarray) -> list[np.ndarray]:
    return as_stored(points, [cloud.fields[axis].dtype for axis in AXES], cloud.meta)


def _new_fields(cloud: PointCloud, xyz: np.ndarray, trusted: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
    """Give new points their coordinates, their own normals, and every other field of the nearest measured point."""
    measured = xyz[trusted]
    source = trusted[nearest(points, measured)[1][:, 0]]
    fields = {name: column[source] for name, column in cloud.fields.items()}
    computed = dict(zip(AXES, _as_stored(cloud, points), strict=True))
    if cloud.meta.las and "synthetic" in fields:  # how LAS tools know a point that was not measured
        computed["synthetic"] = np.ones(len(points))
    if names := cloud.normal_names:
        given = np.column_stack([cloud.fields[name][trusted] for name in names]).astype(np.float64)
        computed |= zip(names, _normals(points, measured, given).T, strict=True)
    return fields | {name: nearest_of_type(values, fields[name].dtype) for name, values in computed.items()}


def _normals(points: np.ndarray, measured: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return normals for new points that face out, unless most of those `given` with the scan face in."""
    size = np.linalg.norm(np.ptp(measured, axis=0))
    whole = np.concatenate([points, cell_means(measured, size / 150)])
    probes = one_per_cell(measured, size / 40)
    normals = outward_normals(np.concatenate([points, measured[probes]]), whole)
    given = np.nan_to_num(given[probes], posinf=0, neginf=0)
    lengths = np.linalg.norm(given, axis=1)
    length = np.median(lengths) if np.median(lengths) > 2 else 1  # integer normals are scaled to their type
    inward = np.einsum("nd,nd->", normals[len(points) :], given) < -0.4 * lengths.sum()
    return normals[: len(points)] * (-length if inward else length)


def _flag(fields: dict[str, np.ndarray], name: str, measured: np.ndarray, new: np.ndarray) -> None:
    """Add a field. One of that name that the scan has keeps its values, and takes those of new points if it can."""
    own = fields.get(name)
    if own is not None and own.ndim == 1 and np.can_cast(new.dtype, own.dtype):
        own[len(measured) :] = new
    else:
        fields[_free_name(fields, name)] = np.concatenate([measured, new])


def _free_name(fields: dict[str, np.ndarray], name: str) -> str:
    return next(free for free in [name, *(f"{name}_{n}" for n in range(2, len(fields) + 2))] if free not in fields)

"""Append new points to a cloud, leaving the measured ones exactly as they are."""

from collections.abc import Sequence

import numpy as np

from pcctool.cloud import AXES, COLOUR, PointCloud, Ragged
from pcctool.completion.flags import Fields, Flags, free_name
from pcctool.completion.prepare.normals import orientation
from pcctool.completion.scenes.target import Target
from pcctool.completion.surface.colours import blended
from pcctool.completion.surface.points import NewPoints, outward_normals
from pcctool.compression.stream.rounding import as_stored, nearest_of_type
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import distinct_rows, nearest

_FACING_IN = -0.4  # the mean agreement between the scan's normals and outward ones, below which they face in


def merged(cloud: PointCloud, flags: Flags, parts: Sequence[tuple[Target, NewPoints]], *, numbered: bool) -> PointCloud:
    """Return `cloud` followed by each target's new points."""
    additions = [_new_fields(cloud, target, new) for target, new in parts if len(new.points)]
    fields = {name: np.concatenate([own, *(new[name] for new in additions)]) for name, own in cloud.fields.items()}
    measured, added = len(cloud), len(fields["x"]) - len(cloud)

    fields.setdefault(flags.generated, np.pad(flags.earlier, (0, added)).astype(np.uint8))[measured:] = 1
    confidence = np.concatenate([[], *(new.confidence for _, new in parts)])
    fields.setdefault(flags.confidence, np.ones(measured + added, np.float32))[measured:] = confidence
    if numbered:
        numbers = np.zeros(measured, np.int32)
        for target, _ in parts:
            numbers[target.rows] = target.number
        new_numbers = [np.full(len(new.points), target.number, np.int32) for target, new in parts]
        fields[free_name(fields, "object_id")] = np.concatenate([numbers, *new_numbers])

    lists = {name: Ragged(np.pad(own.lengths, (0, added)), own.values) for name, own in cloud.lists.items()}
    return PointCloud(fields, cloud.meta_for(measured + added) if added else cloud.meta, lists)


def without_repeats(cloud: PointCloud, new: NewPoints) -> NewPoints:
    """Keep one of the new points that the cloud's coordinate types, such as integers, cannot tell apart."""
    return new.take(distinct_rows(np.stack(_as_stored(cloud, new.points), axis=1, dtype=np.float64)))


def colours_of(cloud: PointCloud, rows: np.ndarray) -> np.ndarray | None:
    """Return the colours (N, 3) of some rows as the cloud stores them, if it has any."""
    if not all(
        name in cloud.fields and cloud.fields[name].ndim == 1 and name not in cloud.meta.words for name in COLOUR
    ):
        return None
    return np.nan_to_num(np.column_stack([cloud.fields[name][rows] for name in COLOUR]), posinf=0, neginf=0)


def _as_stored(cloud: PointCloud, points: np.ndarray) -> list[np.ndarray]:
    return as_stored(points, [cloud.fields[axis].dtype for axis in AXES], cloud.meta)


def _new_fields(cloud: PointCloud, target: Target, new: NewPoints) -> Fields:
    """Give new points their coordinates, normals and colour, and every other field of the nearest measured point."""
    computed = dict(zip(AXES, _as_stored(cloud, new.points), strict=True))
    if cloud.meta.las and "synthetic" in cloud.fields:  # how LAS tools know a point that was not measured
        computed["synthetic"] = np.ones(len(new.points))
    if names := cloud.normal_names:
        given = np.column_stack([cloud.fields[name][target.shown] for name in names]).astype(np.float64)
        computed |= zip(names, _normals(new, target, np.nan_to_num(given, posinf=0, neginf=0)).T, strict=True)
    fields = {}
    if cloud.fields.keys() - computed.keys():
        gaps, closest = (column[:, 0] for column in nearest(new.points, target.scan.points))
        fields = {name: column[target.shown[closest]] for name, column in cloud.fields.items()}
        if (colours := colours_of(cloud, target.shown)) is not None:
            computed |= zip(COLOUR, blended(new.points, gaps, target.scan.points, colours).T, strict=True)
    return fields | {name: nearest_of_type(values, cloud.fields[name].dtype) for name, values in computed.items()}


def _normals(new: NewPoints, target: Target, given: np.ndarray) -> np.ndarray:
    """Return normals for new points that face out, unless those `given` with the scan face in."""
    measured, normals = target.scan.points, new.normals
    if normals is None:
        cells = group_by_cell(measured, np.linalg.norm(np.ptp(measured, axis=0)) / 150)
        normals = outward_normals(new.points, np.concatenate([new.points, cells.means(measured)]))
    lengths = np.linalg.norm(given, axis=1)
    length = np.median(lengths) if np.median(lengths) > 2 else 1  # integer normals are scaled to their type
    if target.scan.normals is None:
        inward = orientation(measured, given / length) < 0
    else:
        inward = np.einsum("nd,nd->", target.scan.normals, given) < _FACING_IN * lengths.sum()
    return normals * (-length if inward else length)

"""From a cloud to a completed cloud or a closed mesh."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcctool.cloud import PointCloud, as_cloud
from pcctool.completion import objects
from pcctool.completion.flags import Flags, find_flags
from pcctool.completion.models import Prediction, load_completer
from pcctool.completion.objects import Completed
from pcctool.completion.options import Options, label_list
from pcctool.completion.paper.pose import Pose
from pcctool.completion.placement import COMPACT
from pcctool.completion.scenes.search import Kind, find_objects
from pcctool.completion.scenes.target import LeftAlone, Source, Target
from pcctool.completion.surface.closed import ClosedSurface
from pcctool.completion.surface.field import Field
from pcctool.completion.surface.merge import merged, without_repeats
from pcctool.completion.surface.points import NewPoints, resampled
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.batches import refuse_batch
from pcctool.formats.boxes import Box
from pcctool.ops.device import current_device, use_device


class Request(NamedTuple):
    cloud: PointCloud
    boxes: Sequence[Box] | None = None
    mesh: bool = False


class Completion(NamedTuple):
    content: Any  # a PointCloud, or an Open3D mesh
    parts: dict[int, Any]  # the same for each completed object, if they are to be split
    kind: Kind
    outcomes: list[Completed | LeftAlone]


class _Job(NamedTuple):
    request: Request
    source: Source
    flags: Flags
    generated: np.ndarray  # (M, 3) points that an earlier completion added
    kind: Kind
    found: list[Target | LeftAlone]


def complete(
    cloud: Any,
    *,
    mesh: bool = False,
    weights: str | Path | None = None,
    points: int | None = None,
    seed: int = 0,
    min_confidence: float = 0.0,
    boxes: Sequence[Box] | None = None,
    scene: bool | None = None,
    label: str | None = None,
    only: str | Sequence[str] = (),
    up: str | None = None,
    pose: Pose | None = None,
    new_only: bool = False,
    split: bool = False,
    device: str = "auto",
) -> Any:
    """Return a scan (a PointCloud, an Open3D cloud or an (N, 3) array) followed by the surface that it lacks.

    The field `generated` is 1 for the new points, and `confidence` is the chance that true surface lies within 1% of
    the object's diagonal of each. `points` asks for that many new points, and `new_only` for no others. With `mesh`
    the result is a closed `open3d.geometry.TriangleMesh`, and with `split` a dict of results by `object_id`.

    `boxes` say where the objects are, and `only` chooses among their labels; otherwise `scene` says whether to look
    for objects, and by default that is recognised. `label` ("car") and `up` ("z") are hints. `weights` is a file
    from `pcctool train grnet`, or a checkpoint of the authors or of PoinTr, for which `pose` tells how it stands.
    """
    if up and pose and pose.up:
        raise UsageError("give the up axis once, in `up` or in `pose`")
    pose = replace(pose or Pose(), up=up) if up else pose or Pose()
    options = Options(
        weights, points, seed, min_confidence, scene, pose, label, label_list(only), new_only, split, device
    )
    (completion,) = complete_together([Request(as_cloud(cloud), boxes, mesh)], options)
    return completion.parts if split else completion.content


def complete_together(requests: Sequence[Request], options: Options) -> list[Completion]:
    """Complete several clouds, whose objects share the network's batches."""
    seconds = math.inf if options.long_run else sum(COMPACT.seconds * len(r.boxes or [r]) for r in requests)
    with use_device(options.device, seconds) as device:
        jobs = [_prepare(request, options) for request in requests]
        scans = [found.scan for job in jobs for found in job.found if isinstance(found, Target)]
        predictions = load_completer(options.weights, options.pose, device)(scans)
        return [_finish(job, predictions, options) for job in jobs]


def _prepare(request: Request, options: Options) -> _Job:
    options.check(boxes=request.boxes is not None, mesh=request.mesh)
    refuse_batch(request.cloud)
    xyz, flags = request.cloud.xyz, find_flags(request.cloud.fields)
    generated = xyz[flags.earlier]
    xyz[flags.earlier] = np.nan
    source = Source(request.cloud, xyz)
    return _Job(request, source, flags, generated, *find_objects(source, request.boxes, options))


def _finish(job: _Job, predictions: Iterator[Prediction], options: Options) -> Completion:
    """Take the job's predictions, and make its result."""
    rng = np.random.default_rng(options.seed)
    outcomes = [_outcome(job, each, next(predictions), rng) if isinstance(each, Target) else each for each in job.found]
    done = {index: _admitted(job, each, options) for index, each in enumerate(outcomes) if isinstance(each, Completed)}
    if options.points is not None:
        done = dict(zip(done, _sharing(options.points, list(done.values()), rng), strict=True))
    content, parts = (_meshes if job.request.mesh else _clouds)(job, list(done.values()), options)
    return Completion(content, parts, job.kind, [done.get(index, each) for index, each in enumerate(outcomes)])


def _outcome(job: _Job, target: Target, prediction: Prediction, rng: np.random.Generator) -> Completed | LeftAlone:
    mesh = job.request.mesh
    if isinstance(prediction, NewPoints):
        if not mesh:
            return objects.from_points(target, prediction)
        (prediction,) = load_completer(None, Pose(), current_device())([objects.with_points(target.scan, prediction)])
    assert isinstance(prediction, Field)
    measured = objects.measured_points(job.source, target, job.generated, objects.lattice_corners(prediction))
    surface = ClosedSurface(prediction, target.scan, measured, for_mesh=mesh)
    new = surface.new_points(target.spacings, rng)
    return objects.from_field(target, surface, new, mesh=mesh)


def _admitted(job: _Job, done: Completed, options: Options) -> Completed:
    sure = done.new.take(done.new.confidence >= options.min_confidence)
    return done._replace(new=without_repeats(job.request.cloud, sure))


def _sharing(total: int, done: list[Completed], rng: np.random.Generator) -> list[Completed]:
    """Resample the new points to `total` in all, keeping each object's share."""
    ends = np.cumsum([0, *(len(each.new.points) for each in done)])
    if total and not ends[-1]:
        raise PcctoolError("no missing surface was found to put --points on; omit it, or lower --min-confidence")
    counts = np.diff(ends * total // max(ends[-1], 1))
    return [each._replace(new=resampled(each.new, int(count), rng)) for each, count in zip(done, counts, strict=True)]


def _clouds(job: _Job, done: list[Completed], options: Options) -> tuple[PointCloud, dict[int, PointCloud]]:
    cloud = job.request.cloud
    whole = merged(cloud, job.flags, [(each.target, each.new) for each in done], numbered=job.kind != "object")
    parts, start = {}, len(cloud)
    for target, new, *_ in done if options.split else ():
        added = np.arange(start, start := start + len(new.points))
        parts[target.number] = whole.take(added if options.new_only else np.concatenate([target.rows, added]))
    return whole.take(np.arange(len(cloud), len(whole))) if options.new_only else whole, parts


def _meshes(job: _Job, done: list[Completed], options: Options) -> tuple[Any, dict[int, Any]]:
    from pcctool.completion.surface.export import as_open3d, coloured

    meshes = {target.number: coloured(mesh, job.request.cloud, target.shown) for target, _, mesh, _ in done if mesh}
    if not meshes:
        remedy = (
            "pass --object to take the scan as one, or give --boxes"
            if job.kind == "scene"
            else "see why with --json and a cloud as output"
        )
        raise PcctoolError(f"no object was completed, so there is no mesh; {remedy}")
    return as_open3d(list(meshes.values())), {
        number: as_open3d([mesh]) for number, mesh in meshes.items() if options.split
    }

"""From a cloud to a completed cloud."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pcctool.bundled import bundled_weights
from pcctool.cloud import PointCloud, as_cloud
from pcctool.completion.compact.version1.inference import CompactCompleter
from pcctool.completion.compact.weights import is_safetensors, load_compact
from pcctool.completion.paper.inference import PosedCompleter
from pcctool.completion.paper.pose import Pose
from pcctool.completion.placement import COMPACT
from pcctool.completion.scan import Completer
from pcctool.completion.scenes.targets import Kind, Target, find_targets
from pcctool.completion.surface.merge import merged, without_repeats
from pcctool.completion.surface.points import Surface, resampled
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.boxes import Box
from pcctool.ops.device import resolve_device

MOST_NEW_POINTS = 10_000_000


@dataclass(frozen=True)
class Options:
    """How to complete; see `complete`."""

    weights: str | Path | None = None
    points: int | None = None
    seed: int = 0
    min_confidence: float = 0.0
    scene: bool | None = None
    pose: Pose | None = None
    device: str = "auto"
    long_run: bool = False  # so many scans follow that "auto" should take a GPU for any of them


class Completion(NamedTuple):
    cloud: PointCloud
    kind: Kind
    objects: int  # how many were completed


class _Job(NamedTuple):
    cloud: PointCloud
    xyz: np.ndarray
    rng: np.random.Generator
    kind: Kind
    targets: list[Target]


def complete(
    cloud: Any,
    *,
    weights: str | Path | None = None,
    points: int | None = None,
    seed: int = 0,
    min_confidence: float = 0.0,
    boxes: Sequence[Box] | None = None,
    scene: bool | None = None,
    pose: Pose | None = None,
    device: str = "auto",
) -> PointCloud:
    """Return a scan (a PointCloud, an Open3D cloud or an (N, 3) array) followed by the surface that it lacks.

    The field `generated` is 1 for the new points, and `confidence` is the chance that true surface lies within 1% of
    the object's diagonal of each. `points` asks for that many new points. `boxes` say where the objects are; otherwise
    `scene` says whether to look for them, and by default that is recognised. `weights` is a file written by
    `pcctool train grnet`, or a checkpoint of the authors or of PoinTr, for which `pose` tells how the object stands.
    """
    options = Options(weights, points, seed, min_confidence, scene, pose, device)
    return complete_together([(as_cloud(cloud), boxes)], options)[0].cloud


def complete_together(scans: Sequence[tuple[PointCloud, Sequence[Box] | None]], options: Options) -> list[Completion]:
    """Complete clouds, each with its boxes if it has any. Their objects share the network's batches."""
    jobs = [_prepare(cloud, boxes, options) for cloud, boxes in scans]
    objects = [target.scan for job in jobs for target in job.targets]
    device = resolve_device(options.device, math.inf if options.long_run else len(objects) * COMPACT.seconds)
    path = Path(options.weights or bundled_weights("grnet.safetensors"))
    try:
        surfaces = _load(path, path.stat().st_mtime_ns, options.pose or Pose(), device)(objects)
        return [_finish(job, surfaces, options) for job in jobs]
    except torch.OutOfMemoryError as error:
        raise PcctoolError("the GPU is out of memory; pass --jobs 1 or --device cpu") from error


def _prepare(cloud: PointCloud, boxes: Sequence[Box] | None, options: Options) -> _Job:
    if boxes is not None and options.scene is not None:
        raise UsageError("--boxes already says where the objects are; omit --scene and --object")
    if boxes is not None and options.pose not in (None, Pose()):
        raise UsageError("--boxes already says how the objects stand; omit --up, --front and --frame")
    if not (0 <= options.min_confidence <= 1 and 0 <= (options.points or 0) <= MOST_NEW_POINTS and options.seed >= 0):
        raise UsageError(f"--min-confidence runs from 0 to 1, --points from 0 to {MOST_NEW_POINTS:,}, --seed from 0")
    xyz, rng = cloud.xyz, np.random.default_rng(options.seed)
    return _Job(cloud, xyz, rng, *find_targets(xyz, boxes, options.scene, rng))


def _finish(job: _Job, found: Iterator[Surface], options: Options) -> Completion:
    """Take the job's surfaces from `found`, and add them to its cloud."""
    cloud, xyz, rng, kind, targets = job
    surfaces = [without_repeats(cloud, target.admitted(next(found), options.min_confidence)) for target in targets]
    if options.points is not None:
        surfaces = _sharing(options.points, surfaces, rng)
    return Completion(merged(cloud, xyz, targets, surfaces, numbered=kind != "object"), kind, len(targets))


@functools.lru_cache(maxsize=1)
def _load(path: Path, _modified: int, pose: Pose, device: torch.device) -> Completer:
    if is_safetensors(path):
        return CompactCompleter(load_compact(path, device), COMPACT.gpu_batch if device.type == "cuda" else 1)
    from pcctool.completion.paper.checkpoints import load_original

    return PosedCompleter(load_original(path, device).predict, pose)


def _sharing(total: int, surfaces: list[Surface], rng: np.random.Generator) -> list[Surface]:
    """Resample the surfaces to `total` points in all, keeping their shares."""
    ends = np.cumsum([0, *(len(surface.points) for surface in surfaces)])
    if total and not ends[-1]:
        raise PcctoolError("no missing surface was found to put --points on; omit it, or lower --min-confidence")
    counts = np.diff(ends * total // max(ends[-1], 1))
    return [resampled(surface, int(count), rng) for surface, count in zip(surfaces, counts, strict=True)]

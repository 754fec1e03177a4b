"""The networks that `complete` can run, behind one interface."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pcctool.bundled import BOXED_GRNET, GRNET, readable_weights
from pcctool.completion.compact.inference import CompactCompleter
from pcctool.completion.compact.network import CompactGRNet
from pcctool.completion.compact.weights import is_safetensors, load_compact
from pcctool.completion.paper.pose import Pose
from pcctool.completion.placement import COMPACT
from pcctool.completion.scan import Scan
from pcctool.completion.surface.field import Field
from pcctool.completion.surface.points import NewPoints

_MOST_RETURNS = 20_000  # points of one object; the general network makes more of a denser scan

Prediction = Field | NewPoints  # the shipped network predicts a solid; the paper's and version 1 weights, points


class Completer(Protocol):
    def __call__(self, scans: Sequence[Scan]) -> Iterator[Prediction]: ...


def load_completer(weights: str | Path | None, pose: Pose, device: str) -> Completer:
    """A user's network completes all scans, unless it is for labelled boxes: then the shipped one takes the rest."""
    if weights:
        own = _loaded(weights, GRNET, pose, device)
        if not (isinstance(own, CompactCompleter) and own.model.architecture.boxed):
            return own

    def complete(scans: Sequence[Scan]) -> Iterator[Prediction]:
        boxed = [_is_boxed_road_user(scan) for scan in scans]
        predictions = {}
        for kind in set(boxed):
            network = _loaded(weights, BOXED_GRNET, pose, device) if kind else _loaded(None, GRNET, pose, device)
            predictions[kind] = network([scan for scan, its in zip(scans, boxed, strict=True) if its == kind])
        return (next(predictions[kind]) for kind in boxed)

    return complete


def _is_boxed_road_user(scan: Scan) -> bool:
    """Tell whether a scan is as sparse as a LiDAR's, and its box and label show how it stands."""
    box, label = scan.hints.box, scan.hints.label
    if not (box and label) or len(scan.points) > _MOST_RETURNS:
        return False
    return label == "pedestrian" or bool(box.size[0] >= box.size[1])


def _loaded(weights: str | Path | None, bundled: str, pose: Pose, device: str) -> Completer:
    path = readable_weights(weights, bundled)
    return _load(path, path.stat().st_mtime_ns, pose, device)


@functools.lru_cache(maxsize=3)  # the user's, and the two that ship
def _load(path: Path, _modified: int, pose: Pose, device: str) -> Completer:
    if not is_safetensors(path):
        from pcctool.completion.paper.checkpoints import load_original
        from pcctool.completion.paper.inference import PosedCompleter

        return PosedCompleter(load_original(path, device).predict, pose)
    model, batch_size = load_compact(path, device), COMPACT.gpu_batch if device == "cuda" else 1
    if isinstance(model, CompactGRNet):
        return CompactCompleter(model, batch_size)
    from pcctool.completion.compact.version1.inference import PointCompleter

    return PointCompleter(model, batch_size)

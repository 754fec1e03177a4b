"""The networks that `complete` can run, behind one interface."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pcctool.bundled import readable_weights
from pcctool.completion.compact.inference import CompactCompleter
from pcctool.completion.compact.network import CompactGRNet
from pcctool.completion.compact.weights import is_safetensors, load_compact
from pcctool.completion.paper.pose import Pose
from pcctool.completion.placement import COMPACT
from pcctool.completion.scan import Scan
from pcctool.completion.surface.field import Field
from pcctool.completion.surface.points import NewPoints

Prediction = Field | NewPoints  # the shipped network predicts a solid; the paper's and version 1 weights, points


class Completer(Protocol):
    def __call__(self, scans: Sequence[Scan]) -> Iterator[Prediction]: ...


def load_completer(weights: str | Path | None, pose: Pose, device: str) -> Completer:
    path = readable_weights(weights, "grnet.safetensors")
    return _load(path, path.stat().st_mtime_ns, pose, device)


@functools.lru_cache(maxsize=2)  # the user's, and the shipped one that closes its points into a mesh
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

"""What the caller asks of the encoder, and what a mode hands back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pcctool.cloud import PointCloud
from pcctool.compression.stream.container import Header
from pcctool.errors import UsageError


@dataclass(frozen=True)
class Options:
    """How to encode; see `pcctool.encode`."""

    quality: int | None = None
    max_error: float | None = None
    geometry_only: bool = False
    weights: Path | None = None
    verify: bool = False
    keep_order: bool = False
    exact_fields: bool = False
    fast: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.quality is not None and self.max_error is not None:
            raise UsageError("--quality and --max-error are different modes; give one of them")
        if self.quality not in (None, 1, 2, 3, 4, 5):
            raise UsageError(f"--quality must be from 1 to 5, not {self.quality}")
        if self.max_error is not None and not 0 < self.max_error < math.inf:
            raise UsageError(f"--max-error must be a distance above 0, not {self.max_error}; leave it out to be exact")
        if self.quality is not None and self.fast:
            raise UsageError("--quality has no --fast; use it alone or with --max-error")
        if self.quality is not None and self.keep_order:
            raise UsageError("--quality replaces the points, so it has no --keep-order; use --max-error")
        if self.exact_fields and self.geometry_only:
            raise UsageError("--geometry-only leaves out the fields that --exact-fields keeps; give one of them")
        if self.weights is not None and self.quality is None:
            raise UsageError("--weights are D-PCC's, which only --quality uses; add --quality or leave them out")

    @property
    def bound(self) -> float:
        """How far a point may move, unless `quality` replaces it."""
        return float(self.max_error or 0)

    @property
    def merges(self) -> bool:
        """Whether points that share a cell become one."""
        return self.max_error is not None and self.geometry_only and not self.keep_order

    @property
    def replaces_points(self) -> bool:
        """Whether the decoded points are others than the source's, so that faces and rows with no position go."""
        return self.quality is not None or self.merges


class FieldReport(NamedTuple):
    """What one field cost and how near it came. The geometry, a colour and a normal each count as one."""

    names: tuple[str, ...]
    bytes: int
    psnr: float | None = None  # of a continuous field, unless it has no error
    copying_psnr: float | None = None  # had each point copied the nearest original's value
    bound: float | None = None  # of a time stamp, in its own unit


class Coded(NamedTuple):
    """A cloud in one mode."""

    header: Header
    body: bytes
    check: Callable[[PointCloud], None]  # raises unless the decoded cloud keeps the mode's promise
    error: float = 0.0  # the greatest with `max_error`, D1 RMS with `quality`
    reports: tuple[FieldReport, ...] = ()  # with `quality`, the geometry first

"""How to complete: the options of `pcctool.complete`, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcctool.completion.paper.pose import Pose
from pcctool.errors import UsageError

MOST_NEW_POINTS = 10_000_000


@dataclass(frozen=True)
class Options:
    weights: str | Path | None = None
    points: int | None = None
    seed: int = 0
    min_confidence: float = 0.0
    scene: bool | None = None
    pose: Pose = Pose()  # noqa: RUF009
    label: str | None = None
    only: Sequence[str] = ()
    new_only: bool = False
    split: bool = False
    device: str = "auto"
    long_run: bool = False  # so many scans follow that "auto" should take a GPU for any of them

    def __post_init__(self) -> None:
        if not (0 <= self.min_confidence <= 1 and 0 <= (self.points or 0) <= MOST_NEW_POINTS and self.seed >= 0):
            raise UsageError(
                f"--min-confidence runs from 0 to 1, --points from 0 to {MOST_NEW_POINTS:,}, --seed from 0"
            )

    def check(self, *, boxes: bool, mesh: bool) -> None:
        """Refuse options that contradict what comes with a scan, or what is wanted of it."""
        if boxes and self.scene is not None:
            raise UsageError("--boxes already says where the objects are; omit --scene and --object")
        if boxes and self.pose != Pose():
            raise UsageError("--boxes already says how the objects stand; omit --up, --front and --frame")
        if self.only and self.scene is False:
            raise UsageError("--only chooses among boxes or the road users of a sweep; omit it or --object")
        if mesh and (self.points is not None or self.min_confidence or self.new_only):
            raise UsageError("a mesh is always whole; --points, --min-confidence and --new-only are for clouds")

    @property
    def up(self) -> np.ndarray | None:
        return self.pose.up_vector if self.pose.up else None


def label_list(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip())

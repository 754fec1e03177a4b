"""pcctool complete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pcctool.batch import Command, Input, Result
from pcctool.cli.shared import Device, DeviceName, file_command
from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud
    from pcctool.completion.pipeline import Completion
    from pcctool.formats.boxes import Box

_SCENES, _POSE = "Scenes", "Checkpoints of the authors and of PoinTr"


@file_command(writes_clouds=True)
def complete(
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="From `pcctool train grnet`, the authors or PoinTr."),
    ] = None,
    points: Annotated[int | None, typer.Option(min=0, metavar="N", help="Add exactly this many points.")] = None,
    min_confidence: Annotated[float, typer.Option(min=0, max=1, help="Leave out new points rated below this.")] = 0.0,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same bytes.")] = 0,
    device: Device = DeviceName.auto,
    boxes: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            help="Complete what is in these boxes: JSON, KITTI labels or corners. A folder has a file per scan.",
            rich_help_panel=_SCENES,
        ),
    ] = None,
    calib: Annotated[
        Path | None,
        typer.Option(exists=True, help="KITTI calibration: a file, or a folder of them.", rich_help_panel=_SCENES),
    ] = None,
    scene: Annotated[
        bool | None,
        typer.Option(
            "--scene/--object",
            help="Find the objects among ground and walls, or take the scan as one. Recognised by default.",
            rich_help_panel=_SCENES,
            show_default=False,
        ),
    ] = None,
    up: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Such as y or -z; z by default.", rich_help_panel=_POSE)
    ] = None,
    front: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Along the object's length by default.", rich_help_panel=_POSE)
    ] = None,
    frame: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="What the weights expect: pcn, unit-sphere (ShapeNet-55), or as-is if the scan is already so.",
            rich_help_panel=_POSE,
        ),
    ] = "pcn",
) -> Command:
    """Add the surface that a scan lacks. The scan's own points come first, unchanged.

    Examples:

    pcctool complete scan.ply

    pcctool complete scans/ -o completed/ --min-confidence 0.5

    pcctool complete velodyne/ -o cars/ --boxes label_2/ --calib calib/
    """
    from pcctool.completion.paper.pose import Pose

    if calib and not boxes:
        raise UsageError("--calib belongs to KITTI labels; give them with --boxes")
    options: dict[str, Any] = {
        "weights": weights and weights.absolute(),
        "points": points,
        "seed": seed,
        "scene": scene,
    }
    options |= {"min_confidence": min_confidence, "pose": Pose(up, front, frame), "device": device.value}
    task = _Task(boxes and boxes.absolute(), calib and calib.absolute(), options)
    return Command(task, marker=".completed", adds_fields=True, least_bytes=200_000, fitted=task.fitted)


@dataclass(frozen=True)
class _Task:
    boxes: Path | None
    calib: Path | None
    options: dict[str, Any]

    def __call__(self, source: "Input[PointCloud]") -> Result:
        return self.together([source])[0]

    def fitted(self, command: Command, scans: int, cores: int) -> Command:
        """Have a few workers send batches to the GPU, if it was asked for or repays its start over the whole run."""
        from pcctool.completion.placement import COMPACT, FULL_SIZE

        device, weights = self.options["device"], self.options["weights"]
        demand = FULL_SIZE if weights and weights.suffix.lower() != ".safetensors" else COMPACT
        if device == "cpu" or (device == "auto" and not demand.gpu_repays(scans, cores)):
            return command
        task, size = replace(self, options=self.options | {"long_run": True}), demand.gpu_batch
        return replace(command, task=task, together=task.together, group_size=size, max_workers=demand.gpu_workers)

    def together(self, sources: "Sequence[Input[PointCloud]]") -> list[Result]:
        from pcctool.completion.pipeline import Options, complete_together

        scans = [(source.content, self._boxes_of(source.path)) for source in sources]
        completions = complete_together(scans, Options(**self.options))
        return [self._result(*scan, completion) for scan, completion in zip(scans, completions, strict=True)]

    def _boxes_of(self, scan: Path | None) -> "list[Box] | None":
        from pcctool.formats.boxes import read_boxes

        return (
            read_boxes(_file_for(scan, self.boxes), self.calib and _file_for(scan, self.calib)) if self.boxes else None
        )

    def _result(self, scan: "PointCloud", boxes: "list[Box] | None", completion: "Completion") -> Result:
        cloud, kind, objects = completion
        added = len(cloud) - len(scan)
        summary = f"{len(scan):,} points kept, {added:,} added"
        if boxes is not None:
            summary += f" in {objects} of {len(boxes)} boxes" + ", the rest holding too few" * (objects < len(boxes))
        elif kind == "scene":
            summary += f" to {objects} objects of a scene" + " (--object takes it as one)" * (not self.options["scene"])
        return Result(cloud, summary, {"points": len(cloud), "generated": added, "kind": kind, "objects": objects})


def _file_for(scan: Path | None, place: Path) -> Path:
    """Return `place`, or if it is a folder, its file that is named after the scan."""
    if not place.is_dir():
        return place
    if scan is None:
        raise UsageError(f"standard input has no name to look up in {place}; name one file there")
    found = [file for suffix in (".txt", ".json") if (file := place / (scan.stem + suffix)).is_file()]
    if len(found) != 1:
        raise PcctoolError(f"{place} should hold exactly one of {scan.stem}.txt and {scan.stem}.json")
    return found[0]

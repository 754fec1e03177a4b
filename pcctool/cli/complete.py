"""pcctool complete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool.batch import Command, Input, Result
from pcctool.cli.shared import Device, DeviceName, file_command
from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud
    from pcctool.completion.options import Options
    from pcctool.completion.pipeline import Completion, Request
    from pcctool.formats.boxes import Box

_SCENES, _POSE = "Scenes", "Checkpoints of the authors and of PoinTr"


@file_command(writes_clouds=True)
def complete(
    mesh: Annotated[
        bool, typer.Option("--mesh", help="Write a closed mesh; STL, OBJ and GLB outputs imply it.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the object is: car, truck, bicycle or pedestrian.")
    ] = None,
    up: Annotated[str | None, typer.Option(metavar="AXIS", help="Which way is up, such as z or -y.")] = None,
    new_only: Annotated[bool, typer.Option("--new-only", help="Write the new points alone.")] = False,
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
    only: Annotated[
        str,
        typer.Option(
            metavar="LABEL,...",
            help="Complete only the objects with these labels.",
            rich_help_panel=_SCENES,
            show_default=False,
        ),
    ] = "",
    split: Annotated[
        bool, typer.Option("--split", help="Also write each object to a file of its own.", rich_help_panel=_SCENES)
    ] = False,
    scene: Annotated[
        bool | None,
        typer.Option(
            "--scene/--object",
            help="Find the objects among ground and walls, or take the scan as one. Recognised by default.",
            rich_help_panel=_SCENES,
            show_default=False,
        ),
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

    pcctool complete scan.ply -o model.stl

    pcctool complete scans/ -o completed/ --min-confidence 0.5

    pcctool complete velodyne/ -o cars/ --boxes label_2/ --calib calib/ --only car
    """
    from pcctool.completion.options import Options, label_list
    from pcctool.completion.paper.pose import Pose

    if calib and not boxes:
        raise UsageError("--calib belongs to KITTI labels; give them with --boxes")
    pose, labels, weights = Pose(up, front, frame), label_list(only), weights and weights.absolute()
    options = Options(weights, points, seed, min_confidence, scene, pose, label, labels, new_only, split, device.value)
    options.check(boxes=boxes is not None, mesh=mesh)
    task = _Task(boxes and boxes.absolute(), calib and calib.absolute(), options)
    return Command(
        task,
        marker=".completed",
        adds_fields=True,
        meshes="always" if mesh else "by format",
        splits=split,
        least_bytes=200_000,
        fitted=_fitted,
    )


@dataclass(frozen=True)
class _Task:
    boxes: Path | None
    calib: Path | None
    options: "Options"

    def __call__(self, source: "Input[PointCloud]") -> Result:
        return self.together([source])[0]

    def together(self, sources: "Sequence[Input[PointCloud]]") -> list[Result]:
        from pcctool.completion.pipeline import Request, complete_together

        requests = [Request(source.content, self._boxes_of(source.path), source.wants_mesh) for source in sources]
        return list(map(self._result, requests, complete_together(requests, self.options)))

    def _boxes_of(self, scan: Path | None) -> "list[Box] | None":
        from pcctool.formats.boxes import read_boxes

        return (
            read_boxes(_file_for(scan, self.boxes), self.calib and _file_for(scan, self.calib)) if self.boxes else None
        )

    def _result(self, request: "Request", completion: "Completion") -> Result:
        from pcctool.completion.report import overview

        content, facts = completion.content, overview(completion.outcomes)
        facts["kind"] = completion.kind
        if request.mesh:
            del facts["generated"]
            facts = {"vertices": len(content.vertices), "triangles": len(content.triangles)} | facts
            summary = f"a closed mesh of {len(content.triangles):,} triangles"
        elif not len(content):
            raise PcctoolError("no point was added, so --new-only has nothing to write")
        else:
            facts = {"points": len(content)} | facts
            summary = f"{len(content) - facts['generated']:,} points kept, {facts['generated']:,} added"
        share = f"{facts['objects']} of {len(completion.outcomes)}"
        summary += {"object": "", "boxes": f" in {share} boxes", "scene": f" for {share} things"}[completion.kind]
        if facts["confidence"] is not None:
            summary += f", mean confidence {facts['confidence']:.2f}"
        if completion.kind == "scene" and not (self.options.scene or self.options.only):
            summary += " (a scene; --object takes it as one object)"
        return Result(content, summary, facts, completion.parts, self._notes())

    def _notes(self) -> tuple[str, ...]:
        from pcctool.completion.compact.weights import is_safetensors

        weights, pose = self.options.weights, self.options.pose
        unused = (pose.front or pose.frame != "pcn") and (weights is None or is_safetensors(Path(weights)))
        return ("--front and --frame are for the full-size GRNet; these weights need neither",) if unused else ()


def _fitted(command: Command, scans: int, cores: int) -> Command:
    """Have a few workers send batches to the GPU, if the run is one for it."""
    from pcctool.completion.placement import gpu_demand

    assert isinstance(command.task, _Task)
    demand = gpu_demand(command.task.options, scans, cores)
    if demand is None:
        return command
    task = replace(command.task, options=replace(command.task.options, long_run=True))
    return replace(
        command, task=task, together=task.together, group_size=demand.gpu_batch, max_workers=demand.gpu_workers
    )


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

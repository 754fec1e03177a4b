"""What a file command gives the batch runner, and what it gets back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pcctool.formats.catalogue import FORMATS, MESH_ONLY, ColumnNames, WriteOptions

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud


@dataclass(frozen=True)
class Input[Content]:
    """One input, already read: a PointCloud, or bytes if the command reads streams."""

    content: Content
    path: Path | None  # None for standard input
    size: int  # bytes of the file
    wants_mesh: bool = False  # whether its output is to be a mesh
    archive: bytes = b""  # what the file has besides its cloud, if the command asks for it


@dataclass(frozen=True)
class Result:
    """What a task made of one input."""

    content: PointCloud | bytes | Any  # or an Open3D TriangleMesh, if the input wants one
    summary: str  # ends the line "INPUT -> OUTPUT: "
    facts: dict[str, Any] = field(default_factory=dict)  # plain values for the --json line
    parts: Mapping[int, Any] = field(default_factory=dict)  # further contents: 3 makes scan.3.ply beside scan.ply
    notes: tuple[str, ...] = ()  # warnings
    archive: bytes = b""  # of the cloud's source, which is then written byte for byte unless options say otherwise


def unchanged(source: Input[PointCloud]) -> Result:
    """The task of `convert`. It is here so that its workers need not import the command line."""
    return Result(source.content, f"{len(source.content):,} points", {"points": len(source.content)})


@dataclass(frozen=True)
class StreamReader:
    """How a command that reads streams finds them and names their outputs. Both are given a regular file."""

    recognises: Callable[[Path], bool]  # whether a file found in a folder is an input
    source_format: Callable[[Path], str | None]  # the format that was encoded


@dataclass(frozen=True)
class Command:
    """A task and the way its outputs are named.

    The task is pickled once per worker and then called for each input, so a model that it caches loads once.
    It raises PcctoolError to fail one input and UsageError to stop the run.
    """

    task: Callable[[Input[Any]], Result]
    streams: StreamReader | None = None  # None: the inputs are clouds
    stream_suffix: str | None = None  # of the outputs, such as ".pcc"; None: the outputs are clouds
    marker: str = ""  # ".completed" makes scan.completed.ply of scan.ply
    adds_fields: bool = False  # if so, PLY is the default for inputs whose format has fixed columns
    meshes: Literal["never", "by format", "always"] = "never"  # "by format": for STL, OBJ and GLB outputs
    columns: ColumnNames = None  # of inputs that do not name theirs
    archives: bool = False  # whether inputs come with their archives
    check_existing: Callable[[Input[Any], bytes], str] | None = None  # raises unless --skip-existing may keep these
    splits: bool = False  # whether results may have parts
    bytes_per_worker: int = 1 << 20  # the least input for which starting one more worker pays
    least_bytes: int = 0  # a smaller input takes as long as one of this size
    max_workers: int | None = None  # a cap on the default of --jobs
    together: Callable[[Sequence[Input[Any]]], Sequence[Result]] | None = None  # the task on several inputs at once
    group_size: int = 1  # the most inputs that `together` is given; if it raises, each gets `task`
    fitted: Callable[[Command, int, int], Command] | None = None  # adapts it to a local run of so many inputs and cores

    def workers_repaid(self, units: Sequence[Unit]) -> int:
        """Return how many workers have enough to do to repay starting them."""
        return sum(max(unit.size, self.least_bytes) for unit in units) // self.bytes_per_worker

    def default_format(self, source_format: str | None) -> str:
        """Return the format of an output cloud when neither --to nor -o gives one."""
        if self.meshes == "always" or source_format is None or source_format not in FORMATS:
            return "ply"
        return "ply" if self.adds_fields and FORMATS[source_format].fixed_columns else source_format

    def makes_mesh(self, format: str | None) -> bool:
        """Tell whether an output in this format is a mesh."""
        return self.meshes == "always" or (self.meshes == "by format" and format in MESH_ONLY)

    def check_format(self, format: str, options: WriteOptions) -> None:
        """Raise UsageError unless the outputs can be written in this format with these options."""
        (options.mesh_encoding_for if self.makes_mesh(format) else options.encoding_for)(format)


@dataclass(frozen=True)
class Settings:
    """The options that all file commands share."""

    output: str | None = None
    force: bool = False
    skip_existing: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    to: str | None = None
    write: WriteOptions = field(default_factory=WriteOptions)


@dataclass(frozen=True, slots=True)
class Unit:
    """One input and its planned output. "-" is standard input or output."""

    source: str
    target: str
    format: str | None  # None: that of the cloud
    size: int
    overwrite: bool
    rerun: bool = False  # a worker may have written the output and died before it could say so
    existing: bool = False  # the output is there, and is only to be checked

    def part(self, number: int) -> str:
        """Return the name of one part of the output."""
        path = Path(self.target)
        return str(path.with_name(f"{path.stem}.{number}{path.suffix}"))


def whole_of(name: str) -> str | None:
    """Return the output of which a file would be a part, if it is named like one."""
    match = re.fullmatch(r"(?s)(.+)\.\d+(\.[^./\\]+)?", name)
    return match and match[1] + (match[2] or "")


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one input ended."""

    source: str
    target: str | None
    status: Literal["done", "skipped", "left out", "failed", "misused"]  # "misused" stops the run
    message: str
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

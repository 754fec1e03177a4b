"""What a file command gives the batch runner, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pcctool.formats import FORMATS, WriteOptions

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud

Content = TypeVar("Content")


@dataclass(frozen=True)
class Input(Generic[Content]):
    """One input, already read: a PointCloud, or bytes if the command reads streams."""

    content: Content
    path: Path | None  # None for standard input
    size: int  # bytes of the file


@dataclass(frozen=True)
class Result:
    """What a task made of one input."""

    content: PointCloud | bytes
    summary: str  # ends the line "INPUT -> OUTPUT: "
    facts: dict[str, Any] = field(default_factory=dict)  # plain values for the --json line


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
        if source_format not in FORMATS or (self.adds_fields and FORMATS[source_format].fixed_columns):
            return "ply"
        return source_format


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


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one input ended."""

    source: str
    target: str | None
    status: Literal["done", "skipped", "failed", "misused"]  # "misused" stops the run
    message: str
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

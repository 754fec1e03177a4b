"""pcctool compare."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pcctool.cli.compare_tables import Record, category_rows, file_rows, pair_rows, print_table
from pcctool.cli.geometry import Vertices, read_geometry
from pcctool.cli.inputs import ColumnsOption
from pcctool.cli.report import print_json, say
from pcctool.cli.shared import DeviceName
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.catalogue import is_stream_file

if TYPE_CHECKING:
    from pcctool.comparison.pairs import Pair
    from pcctool.datasets import Source

_DATASETS = "Data sets"


def _distance(help: str) -> Any:
    return typer.Option(metavar="DISTANCE", help=help, show_default=False)


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The reference: a cloud, mesh, stream, folder or data set.")],
    b: Annotated[str | None, typer.Argument(metavar="B", help="What is measured against it.")] = None,
    threshold: Annotated[float | None, _distance("For the F-score; 1% of A's diagonal, or 0.01 on ShapeNet.")] = None,
    peak: Annotated[float | None, _distance("For PSNR; by default the longest side of A.")] = None,
    density_radius: Annotated[float | None, _distance("By default 4 times A's point spacing.")] = None,
    vertices: Vertices = False,
    columns: ColumnsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each pair.")] = False,
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For streams that were encoded with them, or for --complete."),
    ] = None,
    device: Annotated[DeviceName, typer.Option(help="Where neighbours are searched for.")] = DeviceName.auto,
    complete: Annotated[
        bool, typer.Option("--complete", help="In place of B, complete A's partial scans.", rich_help_panel=_DATASETS)
    ] = False,
    by_category: Annotated[
        bool | None,
        typer.Option(
            "--by-category/--by-file",
            help="What a row of the table is; by default a category, for data sets.",
            rich_help_panel=_DATASETS,
            show_default=False,
        ),
    ] = None,
) -> None:
    """Measure how close B is to A: Chamfer, F-score, Hausdorff, D1 and D2 PSNR, density and colour.

    Examples:

    pcctool compare scan.ply scan.pcc

    pcctool compare truth/ completed/ --threshold 0.01 --json

    pcctool compare ShapeNetCompletion/test --complete --weights GRNet-ShapeNet.pth
    """
    from pcctool.comparison import check_distances
    from pcctool.comparison.pairs import pair_up, pair_views
    from pcctool.ops.device import choose_device

    if complete == (b is not None):
        raise UsageError("give either B, which is measured against A, or --complete if A is a data set (see --help)")
    check_distances(threshold=threshold, peak=peak, density_radius=density_radius)
    choose_device(device.value, cpu_seconds=0)  # a GPU that cannot be used is one error, and not one for each pair
    pairing = pair_views(a) if b is None else pair_up(a, b)
    for remark in pairing.remarks:
        say(f"warning: {remark}")
    by_category = pairing.by_category if by_category is None else by_category
    brief = by_category and not as_json
    judge = _Judge(threshold, peak, density_radius, device.value, weights, columns, vertices, brief)
    if complete:
        from pcctool.comparison.completers import completer

        judge = replace(judge, completer=completer(weights, device.value, len(pairing.pairs)))

    results = []
    for pair in _with_progress(pairing.pairs, shown=not as_json):
        record = judge.record(pair)
        if record["status"] == "done":
            results.append(record)
        else:
            say(f"error: {record['error']}")
        if as_json:
            print_json(record)
    if results and not as_json:
        if by_category:
            print_table(category_rows(results))
        else:
            print_table(
                file_rows(results, b or a) if pairing.by_category or Path(a).is_dir() else pair_rows(results[0])
            )
    raise typer.Exit(int(len(results) < len(pairing.pairs)))


@dataclass(frozen=True)
class _Judge:
    threshold: float | None
    peak: float | None
    density_radius: float | None
    device: str
    weights: Path | None
    columns: str | None
    vertices: bool
    brief: bool  # only the figures of the table by category are wanted
    completer: Callable[[Any], Any] | None = None

    def record(self, pair: "Pair") -> Record:
        """Return the JSON line of a pair, whether or not it can be measured."""
        record: Record = {"reference": pair.reference and str(pair.reference), "input": pair.other and str(pair.other)}
        record |= {"category": pair.category} if pair.category else {}
        try:
            if pair.reference is None or pair.other is None:
                raise PcctoolError(pair.problem)
            return record | {"status": "done"} | self._figures(pair.reference, pair.other, pair.threshold)
        except UsageError:
            raise
        except PcctoolError as error:
            return record | {"status": "failed", "error": str(error)}

    def _figures(self, reference: "Source", other: "Source", usual_threshold: float | None) -> Record:
        from pcctool import comparison

        a, b = self._read(reference, other)
        threshold = self.threshold or usual_threshold
        try:
            b = self.completer(b) if self.completer else b
            if self.brief:
                return comparison.completion_scores(a, b, threshold, self.device)
            lengths = {"threshold": threshold, "peak": self.peak, "density_radius": self.density_radius}
            return asdict(comparison.compare(a, b, **lengths, device=self.device))
        except PcctoolError as error:
            raise type(error)(f"{other}: {error}") from error

    def _read(self, *sources: "Source") -> list[Any]:
        """A stream codes points, so a PLY file with faces is compared with its stream by its vertices."""
        vertices = self.vertices or self.completer is not None
        paths = [Path(source.path) for source in sources]
        if any(path.suffix.lower() == ".ply" for path in paths):
            vertices |= any(os.access(path, os.R_OK) and path.is_file() and is_stream_file(path) for path in paths)
        return [
            read_geometry(source.path, self.weights, self.columns, vertices=vertices)
            if source.row is None
            else source.read()
            for source in sources
        ]


def _with_progress(pairs: "list[Pair]", shown: bool) -> "Iterable[Pair]":
    if not (shown and len(pairs) > 1 and sys.stderr.isatty()):
        return pairs
    from rich.console import Console
    from rich.progress import track

    return track(pairs, "", console=Console(stderr=True), transient=True)

"""pcctool compare."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from pcctool.batch.pairs import Pair, pair_folders
from pcctool.cli.inputs import StreamWeights, read_any
from pcctool.cli.report import print_json, printable, say
from pcctool.errors import PcctoolError, UsageError

_ROWS = {  # each figure's name, and its meaning
    "chamfer_l1": ("Chamfer L1", "mean distance, averaged over both directions"),
    "chamfer_l2": ("Chamfer L2", "mean squared distance, summed over both directions"),
    "hausdorff": ("Hausdorff", "largest distance"),
    "f_score": ("F-score", "within {threshold:.4g}: precision {precision:.4f}, recall {recall:.4f}"),
    "d1_psnr": ("D1 PSNR", "dB, point to point: RMS {d1_rms:.4g}, peak {peak:.6g}"),
    "d2_psnr": ("D2 PSNR", "dB, point to plane: RMS {d2_rms:.4g}"),
    "density": ("Density", "within {density_radius:.4g}; counts alone {density_counts:.4f}"),
    "colour_rms": ("Colour", "RMS of 255; luma PSNR {luma_psnr:.2f} dB"),
}


def _distance(help: str) -> Any:
    return typer.Option(metavar="DISTANCE", help=help, show_default=False)


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The reference: a cloud, a stream or a folder.")],
    b: Annotated[str, typer.Argument(metavar="B", help="What is measured against it.")],
    threshold: Annotated[float | None, _distance("For the F-score; by default 1% of A's diagonal.")] = None,
    peak: Annotated[float | None, _distance("For PSNR; by default the longest side of A.")] = None,
    density_radius: Annotated[float | None, _distance("By default 4 times A's point spacing.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each pair.")] = False,
    weights: StreamWeights = None,
) -> None:
    """Measure how close B is to A: Chamfer, F-score, Hausdorff, D1 and D2 PSNR, density and colour.

    Examples:

    pcctool compare scan.ply scan.pcc

    pcctool compare truth/ completed/ --threshold 0.01 --json
    """
    from pcctool import comparison

    folders = [name != "-" and Path(name).is_dir() for name in (a, b)]
    if a == b == "-" or (folders[0] != folders[1] and Path(a).exists() and Path(b).exists()):
        raise UsageError("compare takes two files or two folders, and standard input only once")
    results, failed = [], False
    for reference, other, problem in pair_folders(a, b) if all(folders) else [Pair(a, b)]:
        record: dict[str, Any] = {"reference": reference, "input": other, "status": "done"}
        try:
            if reference is None or other is None:
                raise PcctoolError(problem)
            clouds = read_any(reference, weights), read_any(other, weights)
            record |= asdict(comparison.compare(*clouds, threshold=threshold, peak=peak, density_radius=density_radius))
            results.append(record)
        except UsageError:
            raise
        except PcctoolError as error:
            say(f"error: {error}")
            record, failed = record | {"status": "failed", "error": str(error)}, True
        if as_json:
            print_json(record)
    if results and not as_json:
        _print_table(_folder_rows(results, b) if all(folders) else _pair_rows(results[0]))
    raise typer.Exit(int(failed))


def _pair_rows(result: dict[str, Any]) -> list[list[str]]:
    return [
        ["Points", f"{result['points']:,}", f"against {result['reference_points']:,} in the reference"],
        *(
            [name, f"{result[key]:.5g}", meaning.format(**result)]
            for key, (name, meaning) in _ROWS.items()
            if result[key] is not None
        ),
    ]


def _folder_rows(results: list[dict[str, Any]], folder: str) -> list[list[str]]:
    columns = [["File", *(str(Path(result["input"]).relative_to(folder)) for result in results), "Mean"]]
    for key, (name, _) in _ROWS.items():
        if known := [result[key] for result in results if result[key] is not None]:
            values = [*(result[key] for result in results), fmean(known)]
            columns.append([name, *("-" if value is None else f"{value:.4g}" for value in values)])
    return [list(row) for row in zip(*columns, strict=True)]


def _print_table(rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=10_000).print(table)  # figures are never cut to fit

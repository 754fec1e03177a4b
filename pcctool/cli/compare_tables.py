"""The tables that `pcctool compare` prints, from the records of its JSON lines."""

from pathlib import Path
from statistics import fmean
from typing import Any

from pcctool.cli.report import printable

Record = dict[str, Any]
Rows = list[list[str]]

_FIGURES = {  # each figure's name, and its meaning
    "chamfer_l1": ("Chamfer L1", "mean distance, averaged over both directions"),
    "chamfer_l2": ("Chamfer L2", "mean squared distance, summed over both directions"),
    "hausdorff": ("Hausdorff", "largest distance"),
    "f_score": ("F-score", "within {threshold:.4g}: precision {precision:.4f}, recall {recall:.4f}"),
    "d1_psnr": ("D1 PSNR", "dB, point to point: RMS {d1_rms:.4g}, peak {peak:.6g}"),
    "d2_psnr": ("D2 PSNR", "dB, point to plane: RMS {d2_rms:.4g}"),
    "density": ("Density", "within {density_radius:.4g}; counts alone {density_counts:.4f}"),
    "colour_rms": ("Colour", "RMS of 255; luma PSNR {luma_psnr:.2f} dB"),
}
_PAPERS_SCALES = {"chamfer_l1": 1e3, "chamfer_l2": 1e4, "f_score": 1}
_ON_MESH = " spread over the mesh"


def pair_rows(result: Record) -> Rows:
    """A row for each figure of one pair."""
    reference = f"against {result['reference_points']:,}"
    reference += f"{_ON_MESH} of the reference" if result["reference_is_mesh"] else " in the reference"
    return [
        ["Points", f"{result['points']:,}", f"{_ON_MESH}, {reference}".strip() if result["is_mesh"] else reference],
        *(
            [name, f"{result[key]:.5g}", meaning.format(**result)]
            for key, (name, meaning) in _FIGURES.items()
            if result[key] is not None
        ),
    ]


def file_rows(results: list[Record], folder: str) -> Rows:
    """A row for each pair, named by its path below the folder, and their mean."""
    names = (Path(result["input"]) for result in results)
    columns = [["File", *(str(n.relative_to(folder) if n.is_relative_to(folder) else n) for n in names), "Mean"]]
    for key, (name, _) in _FIGURES.items():
        if known := [result[key] for result in results if result[key] is not None]:
            values = [*(result[key] for result in results), fmean(known)]
            columns.append([name, *("-" if value is None else f"{value:.4g}" for value in values)])
    return [list(row) for row in zip(*columns, strict=True)]


def category_rows(results: list[Record]) -> Rows:
    """The table of the papers on completion. They average over pairs or over categories, so it has both if need be."""
    groups: dict[str, list[Record]] = {}
    for result in results:
        groups.setdefault(result.get("category", ""), []).append(result)
    thresholds = {result["threshold"] for result in results}
    within = f"{thresholds.pop():.4g}" if len(thresholds) == 1 else "1%"
    means = [{key: fmean(result[key] for result in group) for key in _PAPERS_SCALES} for group in groups.values()]
    rows = [["Category", "Pairs", "CD-L1 x 10^3", "CD-L2 x 10^4", f"F-score at {within}"]]
    if list(groups) != [""]:
        rows += [_mean_row(name or "-", group) for name, group in groups.items()]
    if len({len(group) for group in groups.values()}) > 1:
        rows.append(["Mean of categories", "", *_mean_row("", means)[2:]])
    return [*rows, _mean_row("Overall", results)]


def print_table(rows: Rows) -> None:
    """Print aligned columns. Figures are never cut to fit the terminal."""
    from rich.cells import cell_len

    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def _mean_row(name: str, results: list[Record]) -> list[str]:
    means = (fmean(result[key] for result in results) * scale for key, scale in _PAPERS_SCALES.items())
    return [name, f"{len(results):,}", *(f"{mean:.3f}" for mean in means)]

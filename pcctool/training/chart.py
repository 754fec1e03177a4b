"""The picture that a training run ends with: its curves above a few results."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pcctool.cloud import PointCloud
from pcctool.training.validation import Completed, Trial, Validation
from pcctool.viewing.picture import INK, picture

_PANEL, _PLOT_HEIGHT, _TEXT = 280, 300, 13
_COLUMNS = ("scan", "starting weights", "kept weights", "truth")
_LINE, _MARK, _RULE = (40, 110, 200), (230, 120, 30), (225, 228, 232)
_TICKS = 4
_NOTHING = np.empty((0, 3))


def run_picture(validation: Validation, kept: Trial) -> Image.Image:
    scores = np.array([(score.step, 1000 * score.chamfer_l1) for score in validation.scores])
    title = f"CD-L1 x 1000: start {scores[0, 1]:.2f}, kept {1000 * kept.score.chamfer_l1:.2f}"
    mark = np.array([kept.score.step, 1000 * kept.score.chamfer_l1])
    rows = [[_plot(validation.loss_curve(), "training loss"), _plot(scores, title, mark)]]
    for case, *results in zip(validation.cases, validation.start.shown, kept.shown, strict=False):
        clouds = [Completed(case.scan.points, _NOTHING), *results, Completed(case.whole, _NOTHING)]
        rows.append([picture(list(map(_cloud, clouds)), _COLUMNS, angles=[(-60, 25)], up="y", size=_PANEL)])
    width = _PANEL * len(_COLUMNS)
    sheet, top = Image.new("RGB", (width, sum(row[0].height for row in rows)), "white"), 0
    for row in rows:
        for column, image in enumerate(row):
            sheet.paste(image, ((width * (2 * column + 1) // len(row) - image.width) // 2, top))
        top += row[0].height
    return sheet


def _cloud(result: Completed) -> PointCloud:
    generated = np.repeat(np.array([0, 1], np.uint8), [len(result.kept), len(result.new)])
    return PointCloud.from_xyz(np.concatenate(result), generated=generated)


def _plot(curve: np.ndarray, title: str, mark: np.ndarray | None = None) -> Image.Image:
    """Draw rows of a step and a positive value, the latter on a logarithmic scale, and ring the row `mark`."""
    image = Image.new("RGB", (_PANEL * len(_COLUMNS) // 2, _PLOT_HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_TEXT)
    left, right, top, bottom = 5 * _TEXT, image.width - 2 * _TEXT, 3 * _TEXT, image.height - 3 * _TEXT
    last, low, high = curve[-1, 0], max(curve[:, 1].min(), 1e-12) / 1.02, max(curve[:, 1].max(), 1e-12) * 1.02

    def pixel(step: float, value: float) -> tuple[float, float]:
        height = np.log(max(value, low) / low) / np.log(high / low)
        return left + (right - left) * step / last, bottom + (top - bottom) * height

    for value in np.geomspace(low, high, _TICKS + 1):
        draw.line([pixel(0, value), pixel(last, value)], _RULE)
        draw.text((left - _TEXT / 2, pixel(0, value)[1]), f"{value:.3g}", INK, font, anchor="rm")
    for step in np.unique(np.linspace(0, last, _TICKS + 1).round()):
        draw.text((pixel(step, low)[0], bottom + _TEXT), f"{step:,.0f}", INK, font, anchor="mm")
    draw.text(((left + right) / 2, 1.5 * _TEXT), title, INK, font, anchor="mm")
    draw.text(((left + right) / 2, bottom + 2.2 * _TEXT), "step", INK, font, anchor="mm")
    draw.line([pixel(*row) for row in (curve[0], *curve)], _LINE, 2)
    if mark is not None:
        x, y = pixel(*mark)
        draw.ellipse([x - 5, y - 5, x + 5, y + 5], outline=_MARK, width=2)
    return image

"""One picture of several clouds from several angles, with their names and a legend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pcctool.cloud import axis_direction
from pcctool.comparison.geometry import Geometry, Mesh, cloud_in, geometry_of
from pcctool.errors import UsageError
from pcctool.viewing.mesh_render import LitMesh
from pcctool.viewing.paint import Paint, paint, ramp
from pcctool.viewing.render import Camera, LitCloud, Sky, view_axes

ANGLES = ((-60.0, 25.0), (60.0, 25.0), (180.0, 25.0))
MOST_POINTS = 400_000  # more than a panel can show
MOST_PIXELS = 80_000_000
INK = (60, 64, 72)


def picture(
    clouds: Sequence[Any],
    names: Sequence[str] = (),
    *,
    colour: str | None = None,
    reference: Any = None,
    angles: Sequence[tuple[float, float]] = ANGLES,
    up: str = "z",
    size: int = 480,
) -> Image.Image:
    """Draw clouds and meshes side by side, with a row for each (azimuth, elevation); a single one's share one row.

    `size` is the longer side of a panel in pixels. Clouds that occupy the same space are drawn at one scale.
    """
    if not 0 < len(clouds) * len(angles) * size**2 <= MOST_PIXELS:
        raise UsageError(f"a picture holds 1 to {MOST_PIXELS:,} pixels; lower --size, or give fewer files or angles")
    upright, views = upright_axes(up), [view_axes(*angle) for angle in angles]
    shown = [_thinned(geometry_of(cloud)) for cloud in clouds]
    colouring = paint([cloud_in(each) for each in shown], colour, None if reference is None else geometry_of(reference))
    points = [cloud_in(each).xyz @ upright.T for each in shown]
    cores = [own if isinstance(each, Mesh) else _without_strays(own) for each, own in zip(shown, points, strict=True)]
    panels = []
    for each, own, colours, frame in zip(shown, points, colouring.colours, _frames(cores), strict=True):
        centre = (frame.min(axis=0) + frame.max(axis=0)) / 2
        reach = float(np.linalg.norm(frame - centre, axis=1).max()) or 1.0
        sky = Sky(centre, reach)
        lit = LitMesh(own, each.triangles, colours, sky) if isinstance(each, Mesh) else LitCloud(own, colours, sky)
        panels.append([Image.fromarray(lit.draw(camera)) for camera in _cameras(frame, reach, views, size)])
    return _sheet(panels, names, colouring, size)


def upright_axes(up: str) -> np.ndarray:
    """Return the rotation that turns the named axis, such as "y" or "-z", into +z."""
    top = axis_direction(up)
    across = np.roll(np.abs(top), 1)
    return np.stack([across, np.cross(top, across), top])


def _thinned(cloud: Geometry) -> Geometry:
    if isinstance(cloud, Mesh) or len(cloud) <= MOST_POINTS:
        return cloud
    return cloud.take(np.sort(np.random.default_rng(0).choice(len(cloud), MOST_POINTS, replace=False)))


def _without_strays(points: np.ndarray) -> np.ndarray:
    low, high = np.percentile(points, (1, 99), axis=0, method="nearest")
    margin = 0.25 * (high - low).max()
    return points[((points >= low - margin) & (points <= high + margin)).all(axis=1)]


def _frames(cores: list[np.ndarray]) -> list[np.ndarray]:
    """Return for each cloud the points that its panels must hold: its own, and the others' if they overlap."""
    together = np.concatenate(cores)
    overlap = (np.max([core.min(axis=0) for core in cores], 0) <= np.min([core.max(axis=0) for core in cores], 0)).all()
    comparable = np.ptp(together, axis=0).max() <= 4 * min(np.ptp(core, axis=0).max() for core in cores)
    return [together] * len(cores) if overlap and comparable else cores


def _cameras(frame: np.ndarray, reach: float, views: list[np.ndarray], size: int) -> list[Camera]:
    bounds = np.array([(turned.min(axis=0), turned.max(axis=0)) for turned in (frame @ axes.T for axes in views)])
    spans = (bounds[:, 1, :2] - bounds[:, 0, :2]).max(axis=0) + 0.16 * reach
    scale = size / spans.max()
    width, height = np.maximum(np.rint(spans * scale), size // 2).astype(int).tolist()
    return [
        Camera(axes, box.mean(axis=0) @ axes, scale, width, height) for axes, box in zip(views, bounds, strict=True)
    ]


def _sheet(panels: list[list[Image.Image]], names: Sequence[str], colouring: Paint, size: int) -> Image.Image:
    text = max(11, size // 28)
    font = ImageFont.load_default(text)
    columns = panels if len(panels) > 1 else [[panel] for panel in panels[0]]
    width, height = (max(column[0].size[axis] for column in columns) for axis in range(2))
    top, legend = 2 * text * bool(names), _legend(colouring, font, text)
    sheet_width = max(width * len(columns), legend.width)
    sheet = Image.new("RGB", (sheet_width, top + height * len(columns[0]) + legend.height), "white")
    share = sheet_width // len(columns)
    for across, column in enumerate(columns):
        for down, panel in enumerate(column):
            left = across * share + (share - panel.width) // 2
            sheet.paste(panel, (left, top + down * height + (height - panel.height) // 2))
    for across, name in enumerate(names):
        room = sheet_width / len(panels)
        while len(name) > 4 and font.getlength(name) > room - text:
            name = "..." + name[4:]
        ImageDraw.Draw(sheet).text(((across + 0.5) * room, 1.2 * text), name, INK, font, anchor="mm")
    sheet.paste(legend, ((sheet_width - legend.width) // 2, sheet.height - legend.height))
    return sheet


def span_labels(low: float, high: float) -> tuple[str, str]:
    """Print a ramp's ends with enough digits to tell them apart, as map coordinates and time stamps need."""
    digits = 4 + int(np.log10(max(abs(low), abs(high), high - low) / (high - low))) if high > low else 4
    return f"{low:.{digits}g}", f"{high:.{digits}g}"


def _legend(colouring: Paint, font: Any, text: int) -> Image.Image:
    items: list[str | Image.Image] = [colouring.title + "  "] if colouring.title else []
    for label, colour in colouring.swatches.items():
        items += [Image.new("RGB", (text, text), colour), label + "  "]
    if colouring.span:
        bar = Image.fromarray(np.tile(ramp(np.linspace(0, 1, 10 * text)).astype(np.uint8), (text, 1, 1)))
        low, high = span_labels(*colouring.span)
        items += [low, bar, high]
    widths = [text // 2 + (round(font.getlength(item)) if isinstance(item, str) else item.width) for item in items]
    legend = Image.new("RGB", (sum(widths) + text // 2, 2 * text * bool(items)), "white")
    for item, left in zip(items, np.cumsum([text // 2, *widths]).tolist(), strict=False):
        if isinstance(item, str):
            ImageDraw.Draw(legend).text((left, text), item, INK, font, anchor="lm")
        else:
            legend.paste(item, (left, text // 2))
    return legend

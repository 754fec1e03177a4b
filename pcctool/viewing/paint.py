"""Which colour each point gets, and the legend that says so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.comparison.geometry import Geometry, colours_of
from pcctool.comparison.surfaces import surface_of
from pcctool.errors import PcctoolError
from pcctool.formats.names import resolve

Colour = tuple[int, int, int]
MEASURED, GENERATED, UNKNOWN = (104, 156, 222), (255, 164, 64), (190, 190, 190)
CLASSES = [MEASURED, GENERATED, (96, 190, 120), (232, 96, 96), (170, 130, 220), (236, 214, 84), (84, 204, 208)]
CLASSES += [(240, 150, 196), (160, 116, 84), (170, 206, 84), (70, 92, 170), (130, 140, 140)]
RAMP = np.array([(72, 52, 140), (56, 122, 184), (48, 178, 158), (150, 214, 84), (255, 228, 56)])


@dataclass(frozen=True)
class Paint:
    colours: list[np.ndarray]  # (N, 3) sRGB from 0 to 255, for each cloud
    title: str = ""
    swatches: dict[str, Colour] = field(default_factory=dict)
    span: tuple[float, float] | None = None  # the values at the ends of the ramp


def paint(clouds: Sequence[PointCloud], colour: str | None = None, reference: Geometry | None = None) -> Paint:
    """Colour clouds on one scale: by distance to a reference, by a field, or by their own colours ("rgb").

    With neither, generated points stand out from measured ones if there are any, and otherwise own colours show.
    """
    if reference is not None:
        surface = surface_of(reference)
        distances = [np.linalg.norm(cloud.xyz - surface.closest(cloud.xyz).points, axis=1) for cloud in clouds]
        return _by_ramp(distances, "distance to the reference", low=0.0)
    if colour in (None, "generated") and any("generated" in cloud.fields for cloud in clouds):
        flags = [cloud.fields.get("generated", np.zeros(len(cloud))).reshape(len(cloud), -1)[:, :1] for cloud in clouds]
        colours = [np.where(flag, GENERATED, MEASURED) for flag in flags]
        return Paint(colours, swatches={"measured": MEASURED, "generated": GENERATED})
    if colour is None or colour.lower() in ("rgb", "colour", "color"):
        own = [colours_of(cloud) for cloud in clouds]
        if colour and all(each is None for each in own):
            raise _no_field(colour, clouds)
        pairs = zip(clouds, own, strict=True)
        return Paint([np.tile(MEASURED, (len(cloud), 1)) if each is None else each for cloud, each in pairs])
    return _by_field(clouds, colour)


def ramp(shares: np.ndarray) -> np.ndarray:
    """Return (N, 3) colours for values from 0 to 1."""
    return np.stack([np.interp(shares, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T], axis=1)


def _by_field(clouds: Sequence[PointCloud], name: str) -> Paint:
    columns = [cloud.fields[found[0]] if len(found := resolve(name, cloud.fields)) == 1 else None for cloud in clouds]
    present = [column for column in columns if column is not None]
    if not present:
        raise _no_field(name, clouds)
    if any(column.ndim > 1 for column in present):
        raise PcctoolError(f"the field {name!r} has several values for each point; choose one that has a single value")
    pairs = zip(clouds, columns, strict=True)
    values = [np.full(len(cloud), np.nan) if column is None else column.astype(np.float64) for cloud, column in pairs]
    classes = np.unique(np.concatenate(present))
    if classes.dtype.kind == "f" or len(classes) > len(CLASSES):
        return _by_ramp(values, name)
    palette = np.array([*CLASSES[: len(classes)], UNKNOWN])  # NaN sorts last
    swatches = dict(zip(map(str, classes), CLASSES, strict=False))
    return Paint([palette[np.searchsorted(classes, each)] for each in values], name, swatches)


def _by_ramp(values: list[np.ndarray], title: str, low: float | None = None) -> Paint:
    finite = np.concatenate([each[np.isfinite(each)] for each in values])
    first, last = np.percentile(finite, (1, 99)) if len(finite) else (0, 0)
    if first == last and len(finite):  # the few values that differ are what there is to see
        first, last = finite.min(), finite.max()
    first = first if low is None else low
    colours = [
        np.where(np.isnan(each)[:, None], UNKNOWN, ramp((each - first) / (last - first or 1))) for each in values
    ]
    return Paint(colours, title, span=(float(first), float(last)))


def _no_field(name: str, clouds: Sequence[PointCloud]) -> PcctoolError:
    known = dict.fromkeys(field for cloud in clouds for field in cloud.fields)
    return PcctoolError(f"there is no field {name!r} to colour by; choose from {', '.join(known)}")

"""The names under which formats and programs know the same field, and colour at different depths."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from pcctool.cloud import COLOUR, NORMAL_NAMES
from pcctool.formats.columns import Columns

_COLOURS = (COLOUR, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("rf", "gf", "bf"))
_NORMALS = (*NORMAL_NAMES, ("normalx", "normaly", "normalz"))
_INTENSITY = (("intensity",), ("scalar_intensity",), ("reflectance",), ("remission",))
_CLASSIFICATION = (("classification",), ("scalar_classification",))
# LAS dimensions. PDAL has GpsTime for gps_time, and CloudCompare "Gps Time" or scalar_Gps_Time.
_LAS: tuple[str, ...] = (
    "intensity",
    "classification",
    "return_number",
    "number_of_returns",
    "scan_direction_flag",
    "edge_of_flight_line",
)
_LAS += ("synthetic", "key_point", "withheld", "overlap", "scanner_channel", "scan_angle_rank", "user_data")
_LAS += ("point_source_id", "gps_time", "nir")
_LAS_BY_LETTERS = {name.replace("_", ""): name for name in _LAS} | {
    "scandirection": "scan_direction_flag",
    "flightlineedge": "edge_of_flight_line",
    "syntheticflag": "synthetic",
    "keypointflag": "key_point",
    "withheldflag": "withheld",
    "overlapflag": "overlap",
    "scanchannel": "scanner_channel",
    "infrared": "nir",
    "nearinfrared": "nir",
}
_GROUPS = {"rgb": _COLOURS, "colour": _COLOURS, "color": _COLOURS, "normals": _NORMALS, "normal": _NORMALS}


def usual_names(names: Collection[str], format: str) -> dict[str, str]:
    """Return the renamings, old to new, that give fields the names which readers of the format look for."""
    wanted: list[tuple[Sequence[str], Sequence[Sequence[str]]]] = [
        (COLOUR, _COLOURS),
        (NORMAL_NAMES[format == "pcd"], _NORMALS),
    ]
    if format in ("las", "laz", "bin", "pts"):  # these have one slot for it
        wanted += [(spellings[0], spellings) for spellings in (_INTENSITY, _CLASSIFICATION)]
    renamed: dict[str, str] = {}
    for usual, spellings in wanted:
        if not set(usual) & set(names) and (present := _find(names, spellings)):
            renamed.update(zip(present, usual, strict=True))
    for name in sorted(names) if format in ("las", "laz") else ():
        standard = _LAS_BY_LETTERS.get(re.sub("^scalar_|[ _-]", "", name.lower()))
        if standard and standard not in {*names, *renamed.values()}:
            renamed[name] = standard
    return renamed


def resolve(asked: str, names: Collection[str]) -> list[str]:
    """Return the fields that a name in --fields stands for: itself, in another case or spelling, or a group."""
    if asked in names:
        return [asked]
    asked = asked.lower()
    if same := _find(names, [(asked,)]):
        return same
    if asked == "rgba":
        return _find(names, [(*COLOUR, "alpha")])
    if asked in _GROUPS:
        return _find(names, _GROUPS[asked])
    for spellings in (_COLOURS, _NORMALS, _INTENSITY, _CLASSIFICATION):
        for spelling in spellings:
            if asked in spelling and (present := _find(names, spellings)):
                return [present[spelling.index(asked)]]
    return []


def _find(names: Collection[str], spellings: Sequence[Sequence[str]]) -> list[str]:
    lowered = {name.lower(): name for name in sorted(names)}
    return next(([lowered[part] for part in each] for each in spellings if set(each) <= lowered.keys()), [])


def has_colour(fields: Columns) -> bool:
    """Tell whether there is one red, green and blue value per point."""
    return all(name in fields and fields[name].ndim == 1 for name in COLOUR)


def rescale(channels: Sequence[np.ndarray], dtype: type[np.uint8] | type[np.uint16]) -> list[np.ndarray]:
    """Return channels for display at the full range of `dtype`. Their own range is 1, 255 or 65535, by their values."""
    with np.errstate(over="ignore"):
        channels = [np.nan_to_num(c.astype(np.float32)) if c.dtype.kind == "f" else c for c in channels]
    top = max(float(channel.max(initial=0)) for channel in channels)
    # Filters and interpolation leave floats a little above 1, and on a scale of 255 they would all be black.
    full = 1 if top < 2 and channels[0].dtype.kind == "f" else 255 if top <= 255 else 65535
    factor = np.float32(np.iinfo(dtype).max / full)
    return [np.rint(channel.astype(np.float32).clip(0, full) * factor).astype(dtype) for channel in channels]

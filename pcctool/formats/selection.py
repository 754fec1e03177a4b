"""Before a write: make the changes that were asked for, and refuse the losses that were not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcctool.cloud import AXES, COLOUR, PointCloud, default_names
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import FORMATS, WriteOptions
from pcctool.formats.names import has_colour, rescale, resolve, usual_names
from pcctool.formats.notes import is_notable
from pcctool.formats.words import words_of

_METADATA = {
    "comments": "comments",
    "obj_info": "obj_info",
    "viewpoint": "viewpoint",
    "organised": "organised layout",
    "elements": "camera or other small elements",
    "las": "LAS scale and CRS",
}
_NUMBERED_WORDS = ("ply", "pcd", "las", "laz")
_NOTED_LAS = ("ply", "pcd", "txt", "xyz")  # these carry a LAS header in their comments
_LARGEST_NOTED_LAS = 8 << 20  # bytes


def select(cloud: PointCloud, format: str, options: WriteOptions) -> tuple[PointCloud, list[str]]:
    """Return the cloud as it is to be written, and remarks on what that leaves out."""
    remarks: list[str] = []
    if cloud.meta.organised and math.prod(cloud.meta.organised) != len(cloud):
        raise PcctoolError(f"the layout {cloud.meta.organised} does not fit {len(cloud):,} points; set it to None")
    if options.fields is not None:
        cloud = _keep_fields(cloud, options.fields)
    if format != "ply":
        cloud = _without_lists(cloud, format, options.fields is not None, remarks)
    if cloud.meta.words:
        cloud = replace(cloud, meta=replace(cloud.meta, words=words_of(cloud)))
    if cloud.meta.las and format in _NOTED_LAS and len(cloud.meta.las.template) > _LARGEST_NOTED_LAS:
        cloud = _without_large_records(cloud, format, options.fields is not None, remarks)
    converted = format != cloud.meta.format and {format, cloud.meta.format} != {"las", "laz"}
    if converted:
        renamed = usual_names(cloud.fields.keys() - cloud.meta.words.keys(), format)
        renamed = {old: new for old, new in renamed.items() if new not in cloud.meta.words}
        cloud = replace(cloud, fields={renamed.get(name, name): column for name, column in cloud.fields.items()})
    if options.drop_invalid:
        cloud = _drop_invalid(cloud, remarks)
    if options.float32:
        cloud = _to_float32(cloud, remarks)
    if options.rgb8 and has_colour(cloud.fields):
        octets = rescale([cloud.fields[name] for name in COLOUR], np.uint8)
        cloud = replace(cloud, fields=cloud.fields | dict(zip(COLOUR, octets, strict=True)))
    if not cloud.finite.any():
        raise PcctoolError("the cloud has no point with finite coordinates, so there is nothing to write")
    if format in _NUMBERED_WORDS and cloud.meta.words:
        remarks.append(f"{', '.join(cloud.meta.words)} holds numbers for its words, which the header lists for pcctool")
    if format == "ply" and converted and has_colour(cloud.fields) and cloud.fields["red"].dtype != np.uint8:
        remarks.append(f"its colour is {cloud.fields['red'].dtype}, which many viewers misread; --rgb8 gives 8 bits")
    if not FORMATS[format].holds_metadata:
        remarks += metadata_remarks(cloud, format)
    return cloud, remarks


def metadata_remarks(cloud: PointCloud, format: str) -> list[str]:
    """Return a remark on the metadata that a file of bare numbers leaves out, if there is any."""
    lost = [
        words for key, words in _METADATA.items() if getattr(cloud.meta, key) and (format, key) != ("npy", "organised")
    ]
    return [f"left out of the {format.upper()} file: {', '.join(lost)}; PLY and PCD keep all metadata"] if lost else []


def with_intensity(cloud: PointCloud) -> PointCloud:
    """Return the cloud with a lone fourth column that has no name taken as intensity."""
    if list(cloud.fields) != default_names(4):
        return cloud
    return replace(cloud, fields=dict(zip((*AXES, "intensity"), cloud.fields.values(), strict=True)))


def refuse_fields(cloud: PointCloud, format: str, held: Sequence[str], remedy: str = "write PLY or PCD") -> None:
    """Raise if the cloud has fields besides those that the format holds, which are single numbers."""
    held = [name for name in held if np.ndim(cloud.fields.get(name, 0)) == 1 and name not in cloud.meta.words]
    if lost := [name for name in cloud.fields if name not in held]:
        kept = ",".join(held)
        raise PcctoolError(
            f"{format.upper()} cannot hold {', '.join(lost)}; leave that out with --fields {kept}, or {remedy}"
        )


def _keep_fields(cloud: PointCloud, asked: Sequence[str]) -> PointCloud:
    names = [*cloud.fields, *cloud.lists]
    kept = []
    for name in asked:
        if not (found := resolve(name, names)):
            raise PcctoolError(f"there is no field {name}; --fields can name {', '.join(names)}")
        kept += found
    return PointCloud(
        {name: cloud.fields[name] for name in kept if name in cloud.fields},
        cloud.meta,
        {name: cloud.lists[name] for name in kept if name in cloud.lists},
    )


def _without_lists(cloud: PointCloud, format: str, allowed: bool, remarks: list[str]) -> PointCloud:
    small = {name: element for name, element in cloud.meta.elements.items() if is_notable(element)}
    large = [f"the {name} element" for name in cloud.meta.elements if name not in small]
    if cloud.lists or (large and not allowed):
        lost = ", ".join([*large, *(f"the list {name}" for name in cloud.lists)])
        raise PcctoolError(
            f"{format.upper()} cannot hold {lost}; keep only the points with --fields {','.join(cloud.fields)}, "
            "or write PLY"
        )
    remarks += [f"left out of the {format.upper()} file: {element}" for element in large]
    return replace(cloud, meta=replace(cloud.meta, elements=small))


def _without_large_records(cloud: PointCloud, format: str, allowed: bool, remarks: list[str]) -> PointCloud:
    from pcctool.formats.las.template import without_large_records

    assert cloud.meta.las
    if not allowed:
        raise PcctoolError(
            f"{format.upper()} cannot hold its LAS waveforms or other large records; keep only the points with "
            f"--fields {','.join(cloud.fields)}, or write LAS or LAZ"
        )
    remarks.append(f"left out of the {format.upper()} file: LAS waveforms or other large records")
    return replace(cloud, meta=replace(cloud.meta, las=without_large_records(cloud.meta.las)))


def _drop_invalid(cloud: PointCloud, remarks: list[str]) -> PointCloud:
    rows = np.flatnonzero(cloud.finite)
    if len(rows) == len(cloud):
        return cloud
    meta = cloud.meta_for(len(rows))
    if not all(map(is_notable, meta.elements.values())):
        raise PcctoolError("its faces refer to points by position, so none can be dropped; leave out --drop-invalid")
    remarks.append(f"left out {len(cloud) - len(rows):,} points with NaN or infinite coordinates")
    return replace(cloud.take(rows), meta=meta)


def _to_float32(cloud: PointCloud, remarks: list[str]) -> PointCloud:
    with np.errstate(over="ignore"):
        rounded = replace(cloud, fields=cloud.fields | {axis: cloud.fields[axis].astype(np.float32) for axis in AXES})
    finite = cloud.finite
    squares = sum(np.subtract(rounded.fields[a][finite], cloud.fields[a][finite], dtype=np.float64) ** 2 for a in AXES)
    error = float(np.sqrt(np.max(squares, initial=0)))
    if error == np.inf:
        raise PcctoolError("its coordinates are too large for float32; leave out --float32")
    if error:
        remarks.append(f"--float32 moved points by up to {error:.3g}")
    return rounded

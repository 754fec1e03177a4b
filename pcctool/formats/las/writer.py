"""From a cloud to a LAS or LAZ file. Fields with no standard place become extra dimensions."""

from collections.abc import Collection
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import notes
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import Columns, cast_exactly, pack
from pcctool.formats.las import container, copc, template
from pcctool.formats.las.dimensions import DEFAULTS, EXTRA_BYTES, MAX_EXTRA, RAW_AXES, Dimensions, Extra
from pcctool.formats.las.lattice import Lattice, fit
from pcctool.formats.las.parts import LasFile
from pcctool.formats.names import has_colour, rescale

_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats
_SCAN_ANGLE_STEP = 0.006  # degrees, in point formats from 6


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write with the source's header and records if it had them, and as LAS 1.4 otherwise."""
    if invalid := len(cloud) - np.count_nonzero(cloud.finite):
        raise PcctoolError(
            f"LAS cannot hold the {invalid:,} points with NaN or infinite coordinates; "
            "leave them out with --drop-invalid, or write PLY or PCD"
        )
    file = template.from_template(cloud.meta.las) if cloud.meta.las else _new_file(cloud)
    source, lattice = (
        Dimensions.of(file) if cloud.meta.las else Dimensions(file.point_format),
        fit(cloud, options.las_scale),
    )
    gains_colour = has_colour(cloud.fields) and all(extra.name not in COLOUR for extra in source.extra)
    point_format = _WITH_COLOUR.get(file.point_format, file.point_format) if gains_colour else file.point_format
    rest = {name: column for name, column in cloud.fields.items() if name not in AXES}
    standard, noted = _take_standard(rest, Dimensions(point_format), cloud.meta.words)
    kept = Dimensions(point_format, tuple(extra for extra in source.extra if extra.name in rest))
    kept, declared = _take_declared(rest, kept)
    remarks = _note_coordinates(cloud, lattice, options, rest, noted)
    added, noted["fields"] = notes.flatten(rest, notes.SMALL_TYPES, reserved=kept.taken_names, limit=31)
    dimensions = replace(kept, extra=(*kept.extra, *(Extra.new(name, c.dtype) for name, c in added.items())))
    natural = [*AXES, *(name for name in dimensions.standard if name in cloud.fields), *declared, *added]
    noted["order"] = list(cloud.fields) if list(cloud.fields) != natural else []

    raw = dict(zip(RAW_AXES, lattice.steps, strict=True)) | standard | declared | added
    points = pack({name: raw[name] for name in dimensions.dtype.names or ()})
    file = replace(file, points=points.view(np.uint8)).with_fields(
        minor=max(file.fields["minor"], 2 * (point_format != file.point_format)),
        point_format=point_format,
        point_size=points.itemsize,
        scale=lattice.scale,
        offset=lattice.offset,
    )
    indexed = file.find(copc.INFO) is not None
    if dimensions != source or not template.has_its_points(file):
        file = _with_counts(_with_extra(file.without(copc.USER_ID), dimensions), points, dimensions, lattice)
    if indexed and not (format == "laz" and copc.chunk_counts(file)):
        file = file.without(copc.USER_ID)
        remarks.append("left out: the COPC index, which fits only the same points in LAZ")
    file = template.with_comments(file, notes.to_comments(cloud.meta, noted, native=["las"]))
    stream.writelines(container.serialise(file, compress=format == "laz"))
    return remarks


def _new_file(cloud: PointCloud) -> LasFile:
    return template.new_file(8 if "nir" in cloud.fields else 6)


def _with_extra(file: LasFile, dimensions: Dimensions) -> LasFile:
    if len(dimensions.extra) > MAX_EXTRA:
        raise PcctoolError(
            f"LAS holds at most {MAX_EXTRA} extra fields; choose some with --fields, or write PLY or PCD"
        )
    if not dimensions.extra:
        return replace(file, records=tuple(record for record in file.records if record.key != EXTRA_BYTES))
    return file.with_record(replace(dimensions, extra=tuple(map(Extra.without_range, dimensions.extra))).record)


def _with_counts(file: LasFile, points: np.ndarray, dimensions: Dimensions, lattice: Lattice) -> LasFile:
    """Return the file with the counts and bounds of its points in the header."""
    byte, mask, _ = dimensions.bits["return_number"]
    by_return = np.bincount(points[byte] & mask, minlength=16)[1:]
    ends = np.array([(steps.min(), steps.max()) for steps in lattice.steps]) * lattice.scale[:, None]
    legacy = (dimensions.point_format < 6 or bool(file.fields["legacy_count"])) and len(points) < 2**32
    return file.with_fields(
        legacy_count=len(points) * legacy,
        legacy_counts_by_return=by_return[:5] * legacy,
        count=len(points),
        counts_by_return=by_return,
        bounds=np.sort(ends + lattice.offset[:, None])[:, ::-1],
    )


def _take_standard(fields: Columns, dimensions: Dimensions, words: Collection[str]) -> tuple[Columns, notes.Notes]:
    """Move out of `fields` those that fit a standard dimension. Returns the record's columns, and notes."""
    noted: notes.Notes = {"types": {}, "unused": [], "previews": []}
    shown: Columns = {}  # for colour and intensity of another depth, which also stay in `fields` if this is inexact
    coloured = has_colour(fields) and COLOUR[0] in dimensions.standard
    if coloured and all(fields[name].dtype == np.uint8 for name in COLOUR):
        fields |= {name: fields[name].astype(np.uint16) * 257 for name in COLOUR}
        noted["octets"] = True
    elif coloured and any(fields[name].dtype.kind == "f" for name in COLOUR):
        shown |= zip(COLOUR, rescale([fields[name] for name in COLOUR], np.uint16), strict=True)
    if (
        "scan_angle" in dimensions.standard
        and "scan_angle" not in fields
        and np.ndim(fields.get("scan_angle_rank", 0)) == 1
    ):
        shown["scan_angle"] = np.rint(
            np.nan_to_num(fields["scan_angle_rank"].astype(float)).clip(-180, 180) / _SCAN_ANGLE_STEP
        ).astype(np.int16)
    bits, layout = dimensions.bits, dimensions.dtype
    record: Columns = {}
    for name in dimensions.standard:
        byte, mask, shift = bits.get(name, (name, None, 0))
        field = None if name in words else fields.get(name)
        value = (
            cast_exactly(field, layout[byte]) if field is not None and field.ndim == 1 and name not in shown else None
        )
        if field is not None and value is not None and (mask is None or value.max() <= mask >> shift):
            if fields.pop(name).dtype != value.dtype:
                noted["types"][name] = field.dtype.name
        else:
            if name == "intensity" and field is not None and field.ndim == 1:
                (shown[name],) = rescale([field], np.uint16)
            value = shown.get(name, np.array(DEFAULTS.get(name, 0), layout[byte]))
            noted["previews" if name in shown else "unused"].append(name)
        record[byte] = value if mask is None else record.get(byte, np.uint8(0)) | value << shift
    return record, noted


def _take_declared(fields: Columns, dimensions: Dimensions) -> tuple[Dimensions, Columns]:
    """Move out of `fields` those that still fit the source's extra dimensions. Returns these, and their values."""
    stored = {extra.name: extra.stored(fields[extra.name]) for extra in dimensions.extra}
    values = {name: raw for name, raw in stored.items() if raw is not None and name not in dimensions.standard}
    for name in values:
        del fields[name]
    return replace(dimensions, extra=tuple(extra for extra in dimensions.extra if extra.name in values)), values


def _note_coordinates(
    cloud: PointCloud, lattice: Lattice, options: WriteOptions, rest: Columns, noted: notes.Notes
) -> list[str]:
    """Add what brings the coordinates back from the lattice to `noted` and `rest`. Returns remarks."""
    if lattice.exact:
        noted["axes"] = {axis: cloud.fields[axis].dtype.name for axis in AXES if cloud.fields[axis].dtype != np.float64}
        noted["decimals"] = [] if lattice.decimals is None else [lattice.decimals]
        return []
    error = np.sqrt(np.max(sum((lattice.position(at) - cloud.fields[axis]) ** 2 for at, axis in enumerate(AXES))))
    if options.las_scale is not None:
        return [f"--las-scale moved points by up to {error:.3g}"] if error else []
    noted["exact"] = {axis: f"{axis}_exact" for axis in AXES}
    while cloud.fields.keys() & set(noted["exact"].values()):
        noted["exact"] = {axis: f"{name}_" for axis, name in noted["exact"].items()}
    rest |= {name: cloud.fields[axis] for axis, name in noted["exact"].items()}
    return [
        f"the points lie on no LAS lattice: other programs see them within {error:.3g}, and the exact values are in "
        "extra fields; for a smaller file, round them with --las-scale"
    ]

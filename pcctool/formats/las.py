"""LAS and LAZ, through laspy and lazrs. Fields with no standard place become extra bytes."""

from typing import Any, BinaryIO

import laspy
import numpy as np

from pcctool.cloud import AXES, COLOUR, LasHeader, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import las_header, notes
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import Columns, cast_exactly, pack, unpack
from pcctool.formats.las_counts import check_count
from pcctool.formats.las_lattice import Lattice, fit, in_type
from pcctool.formats.names import has_colour, rescale

_RAW_AXES = ("X", "Y", "Z")
_POINTS_PER_READ = 1_000_000
_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # point formats
_MAX_EXTRA = 341  # as many descriptions as fit one record
_DEFAULTS = {"return_number": 1, "number_of_returns": 1}  # 0 for the other dimensions


def read(stream: BinaryIO, format: str) -> PointCloud:
    """Read float64 coordinates and every dimension of the point format."""
    start = stream.read(100)
    stream.seek(0)
    with las_header.las_errors():
        las_header.check_records(stream)
        reader = laspy.LasReader(stream, closefd=False)
        header = reader.header
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise PcctoolError("its header has a scale or offset that is zero or not a number; export the file again")
        check_count(stream, header)
        parts = [_columns(points, header) for points in reader.chunk_iterator(_POINTS_PER_READ)]
        comments = las_header.take_comments(header)
        template = bytes(las_header.serialise(header, start))
    if not parts:
        raise PcctoolError("it holds no points; export the scan again")
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    las = LasHeader(tuple(header.scales.tolist()), tuple(header.offsets.tolist()), template)
    with las_header.las_errors():
        _undo_las_notes(columns, notes.parse(comments)[1], las)
    encoding = "compressed" if header.are_points_compressed else "binary"
    return notes.restore(columns, Metadata(format, encoding, tuple(comments), las=las))


def _columns(points: laspy.ScaleAwarePointRecord, header: laspy.LasHeader) -> Columns:
    raw = unpack(points.array)
    columns = {axis: raw[axis.upper()] * header.scales[at] + header.offsets[at] for at, axis in enumerate(AXES)}
    bits = _bit_fields(header.point_format)
    for dimension in header.point_format.dimensions:
        name = dimension.name
        if name in bits:
            byte, mask, shift = bits[name]
            columns[name] = (raw[byte] & mask) >> shift
        elif name not in _RAW_AXES:
            columns[f"extra_{name}" if name in AXES else name] = _scaled(raw[name], dimension)
    return columns


def _bit_fields(point_format: laspy.PointFormat) -> dict[str, tuple[str, int, int]]:
    """Return, for each dimension that is part of a byte, that byte's name, the mask and the shift."""
    composed = laspy.point.dims.COMPOSED_FIELDS[point_format.id]
    return {
        part.name: (byte, part.mask, (part.mask & -part.mask).bit_length() - 1)
        for byte, parts in composed.items()
        for part in parts
    }


def _scaled(raw: np.ndarray, dimension: Any) -> np.ndarray:
    if dimension.scales is None and dimension.offsets is None:
        return raw
    return raw * _or(dimension.scales, 1.0) + _or(dimension.offsets, 0.0)


def _or(value: np.ndarray | None, default: float) -> np.ndarray | float:
    return default if value is None else value


def _undo_las_notes(columns: Columns, noted: notes.Notes, las: LasHeader) -> None:
    """Take back what `write` did to fit LAS, where no other program has changed those values since."""
    for name in noted.get("unused", ()):
        if name in columns and (columns[name] == _DEFAULTS.get(name, 0)).all():
            del columns[name]
    if noted.get("octets") and has_colour(columns) and not any((columns[name] % 257).any() for name in COLOUR):
        columns |= {name: (columns[name] // 257).astype(np.uint8) for name in COLOUR}
    for axis, scale in zip(AXES, las.scale, strict=True):
        exact, position = noted.get("exact", {}).get(axis), columns[axis]
        if exact in columns:
            source = columns[exact]
        elif axis in noted.get("axes", ()):
            source = in_type(position, notes.number_type(noted["axes"][axis]))
        else:
            source = np.round(position, *noted["decimals"]) if "decimals" in noted else position
        if source is not position and (np.abs(source - position) <= abs(scale)).all():
            columns[axis] = source
            columns.pop(exact, None)


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write with the source's header if it had one, and as LAS 1.4 otherwise."""
    if invalid := len(cloud) - np.count_nonzero(cloud.finite):
        raise PcctoolError(
            f"LAS cannot hold the {invalid:,} points with NaN or infinite coordinates; "
            "leave them out with --drop-invalid, or write PLY or PCD"
        )
    header, lattice = _header(cloud), fit(cloud, options.las_scale)
    header.scales, header.offsets = lattice.scale, lattice.offset
    rest = {name: column for name, column in cloud.fields.items() if name not in AXES}
    standard, noted = _take_standard(rest, header.point_format)
    extra = _take_declared(rest, header)
    remarks = _note_coordinates(cloud, lattice, options, rest, noted)
    taken = [*AXES, *header.point_format.dimension_names, *header.point_format.dtype().names]
    added, noted["fields"] = notes.flatten(rest, notes.SMALL_TYPES, reserved=taken, limit=31)
    if len(extra) + len(added) > _MAX_EXTRA:
        raise PcctoolError(
            f"LAS holds at most {_MAX_EXTRA} extra fields; choose some with --fields, or write PLY or PCD"
        )
    _declare(header, added)
    natural = [*AXES, *(name for name in header.point_format.dimension_names if name in cloud.fields)]
    noted["order"] = list(cloud.fields) if list(cloud.fields) != natural else []
    las_header.add_comments(header, notes.to_comments(cloud.meta, noted, native=["las"]))

    raw = dict(zip(_RAW_AXES, lattice.steps, strict=True)) | standard | extra | added
    layout = header.point_format.dtype()
    points = laspy.PackedPointRecord(pack({name: raw[name] for name in layout.names}).view(layout), header.point_format)
    template = cloud.meta.las.template if cloud.meta.las else None
    stream.write(las_header.serialise(header, template, points, compress=format == "laz"))
    return remarks


def _header(cloud: PointCloud) -> laspy.LasHeader:
    if cloud.meta.las:
        header = las_header.from_template(cloud.meta.las.template)
    else:
        header = laspy.LasHeader(version="1.4", point_format=8 if "nir" in cloud.fields else 6)
        header.generating_software = "pcctool"
        header.global_encoding.wkt = True  # the standard demands it of these point formats
    if has_colour(cloud.fields) and header.point_format.id in _WITH_COLOUR:
        point_format = laspy.PointFormat(_WITH_COLOUR[header.point_format.id])
        header.set_version_and_point_format(max(header.version, laspy.header.Version(1, 2)), point_format)
    return header


def _take_standard(fields: Columns, point_format: laspy.PointFormat) -> tuple[Columns, notes.Notes]:
    """Move out of `fields` those that fit a standard dimension. Returns the record's columns, and notes."""
    noted: notes.Notes = {"types": {}, "unused": [], "previews": []}
    shown: Columns = {}  # for colour and intensity of another depth, which also stay in `fields` if this is inexact
    if has_colour(fields) and all(fields[name].dtype == np.uint8 for name in COLOUR):
        fields |= {name: fields[name].astype(np.uint16) * 257 for name in COLOUR}
        noted["octets"] = True
    elif has_colour(fields) and any(fields[name].dtype.kind == "f" for name in COLOUR):
        shown |= zip(COLOUR, rescale([fields[name] for name in COLOUR], np.uint16), strict=True)
    bits, layout = _bit_fields(point_format), point_format.dtype()
    record: Columns = {}
    for name in list(point_format.standard_dimension_names)[len(AXES) :]:
        byte, mask, shift = bits.get(name, (name, None, 0))
        field = fields.get(name)
        value = (
            cast_exactly(field, layout[byte]) if field is not None and field.ndim == 1 and name not in shown else None
        )
        if field is not None and value is not None and (mask is None or value.max() <= mask >> shift):
            if fields.pop(name).dtype != value.dtype:
                noted["types"][name] = field.dtype.name
        else:
            if name == "intensity" and field is not None and field.ndim == 1:
                (shown[name],) = rescale([field], np.uint16)
            value = shown.get(name, np.array(_DEFAULTS.get(name, 0), layout[byte]))
            noted["previews" if name in shown else "unused"].append(name)
        record[byte] = value if mask is None else record.get(byte, np.uint8(0)) | value << shift
    return record, noted


def _take_declared(fields: Columns, header: laspy.LasHeader) -> Columns:
    """Move out of `fields` those that still fit the source's extra dimensions; the header forgets the others."""
    kept = {}
    for dimension in list(header.point_format.extra_dimensions):
        field, raw = fields.get(dimension.name), None
        if field is not None and field.shape[1:] == dimension.dtype.shape:
            with np.errstate(all="ignore"):
                raw = field
                if dimension.scales is not None or dimension.offsets is not None:
                    raw = (field - _or(dimension.offsets, 0.0)) / _or(dimension.scales, 1.0)
                    raw = raw if dimension.dtype.base.kind == "f" else np.rint(raw)
                raw = raw.astype(dimension.dtype.base)
            back = _scaled(raw, dimension)
            if back.dtype == field.dtype and np.array_equal(back, field, equal_nan=True):
                kept[dimension.name] = raw
                del fields[dimension.name]
                continue
        header.point_format.remove_extra_dimension(dimension.name)
    return kept


def _declare(header: laspy.LasHeader, added: Columns) -> None:
    """Describe new extra dimensions, keeping the old ones' descriptions (laspy would drop their no-data values)."""
    old = {
        each.format_name(): each for record in header.vlrs.get("ExtraBytesVlr") for each in record.extra_bytes_structs
    }
    header.add_extra_dims([laspy.ExtraBytesParams(name, column.dtype) for name, column in added.items()])
    for record in header.vlrs.get("ExtraBytesVlr"):
        described = record.extra_bytes_structs
        described[:] = [new if new.format_name() in added else old.get(new.format_name(), new) for new in described]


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

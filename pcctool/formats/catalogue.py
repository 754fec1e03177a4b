"""Which formats there are, how a file's format is known, and the options for writing. Needs no NumPy."""

import codecs
import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from pcctool.errors import PcctoolError, UsageError

STREAM_MAGIC = b"\x89PCC"
SKIPPED = "_"  # in --columns

ColumnNames = tuple[str, ...] | None  # from `column_names`


@dataclass(frozen=True)
class Format:
    """What the rest of the package needs to know of a format without loading it."""

    module: str  # has read(stream, format, names) and, if it has encodings, write(cloud, stream, format, options)
    encodings: tuple[str, ...]  # the default first
    holds_metadata: bool = False
    fixed_columns: bool = False


FORMATS = {
    "ply": Format("pcctool.formats.ply", ("binary", "ascii", "big-endian"), holds_metadata=True),
    "pcd": Format("pcctool.formats.pcd", ("binary", "ascii", "compressed"), holds_metadata=True),
    "las": Format("pcctool.formats.las", ("binary",), holds_metadata=True),
    "laz": Format("pcctool.formats.las", ("compressed",), holds_metadata=True),
    "xyz": Format("pcctool.formats.text", ("ascii",), holds_metadata=True),
    "txt": Format("pcctool.formats.text", ("ascii",), holds_metadata=True),
    "csv": Format("pcctool.formats.text", ("ascii",)),
    "pts": Format("pcctool.formats.text", ("ascii",), fixed_columns=True),
    "bin": Format("pcctool.formats.kitti", ("binary", "plain"), fixed_columns=True),
    "npy": Format("pcctool.formats.npy", ("binary", "plain")),
}
READABLE = FORMATS | {name: Format(f"pcctool.formats.{name}", ()) for name in ("npz", "e57", "ptx")}
NPZ_POINTS = ("points", "xyz", "positions", "vertices", "coords", "pc", "point_cloud", "pointcloud")  # arrays' names
MESH_ONLY = {"stl": "binary", "obj": "ascii", "glb": "binary"}  # and the encoding of each
MESH_FORMATS = (*MESH_ONLY, "ply")
_KNOWN = ", ".join(FORMATS)
_OTHER_SUFFIXES = {"asc": "txt", "tsv": "txt"}

_SIGNATURES = {
    "ply": rb"\s*(?i:ply)[ \t]*[\r\n]",
    "pcd": rb"(?:\s*#[^\n]*\n)*\s*(?i:VERSION\s+[\d.]+\s*\n(?:\s*#[^\n]*\n)*\s*)?(?:FIELDS|COLUMNS)\s",
    "las": rb"LASF",
    "npy": rb"\x93NUMPY",
    "npz": rb"(?s)PK\x03\x04.{26}[^\0]{0,200}?\.npy",
    "e57": rb"ASTM-E57",
    "ptx": rb"\s*(?:\d+[ \t]*[\r\n]\s*){2}(?:(?:\S+[ \t]+){2}\S+[ \t]*[\r\n]\s*){4}(?:\S+[ \t]+){3}\S",
}
_FOREIGN = {
    re.escape(STREAM_MAGIC): "it is a compressed stream; run `pcctool decode` on it",
    rb"version https://git-lfs": "it is a Git LFS pointer, not the data; run `git lfs pull` in its repository",
    rb"\s*<(?i:!doctype|html|\?xml)": "it is a web page or XML, not a point cloud; download the file again",
    rb"PK\x03\x04": "it is a ZIP archive or a spreadsheet; unpack it, or save the points as .csv",
    rb"\s*(?i:n(?:cols|rows)\s+\d+\s+n(?:cols|rows)\s|north:\s*\S+\s+south:|DSAA\s)": (
        "it is a raster of heights, not a table of points; make one with `gdal_translate -of XYZ`"
    ),
    rb"\x1f\x8b\x08[\x00-\x1f]|\xfd7zXZ|\x28\xb5\x2f\xfd": "it is packed with gzip, xz or zstd; unpack it first",
    rb"C?N?OFF\s*\d|glTF|solid\b.*\s+facet\b|(?m:(?:.*\n)*?v(?:[ \t]+[-+.\d]\S*){3})": (
        "it is an OFF, glTF, STL or OBJ mesh; export it as PLY, which keeps its faces too"
    ),
}
_NAMED_ROW = (
    rb'(?m)^[^\s,;|]+(?:[ \t,;|"]+[-+]?\d+[.,]\d+){3}(?:[ \t,;|"]+[^\W\d].*)?[ \t,;|"]*$'  # P1,1.5,2.5,3.5,TREE
)
_ROW_OF_NUMBERS = rb'(?m)^[ \t"]*(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?[ \t,;|"]+){2}[-+]?[\d.]'
_AXIS_NAMES = rb"(?im)^\W*(?:\w+\W+)*?x\W+y\W+z\b|\beasting\b.*\bnorthing\b|\bnorthing\b.*\beasting\b"


@dataclass(frozen=True)
class WriteOptions:
    """How a cloud is written. All but `encoding` ask for a loss."""

    encoding: str | None = None  # "ascii", "binary", "compressed", "big-endian" or "plain"
    fields: Sequence[str] | None = None  # keep only these; also allows leaving out faces that the format cannot hold
    float32: bool = False  # round float64 coordinates to float32
    las_scale: float | None = None  # round coordinates to this step in LAS and LAZ
    drop_invalid: bool = False  # leave out points with NaN or infinite coordinates
    rgb8: bool = False  # round colour to 8 bits

    def __post_init__(self) -> None:
        if self.fields is not None and not {"x", "y", "z"} <= {name.lower() for name in self.fields}:
            raise UsageError("--fields must include x, y and z, as in --fields x,y,z,intensity")
        if self.las_scale is not None and not 0 < self.las_scale < math.inf:
            raise UsageError("--las-scale must be a positive distance, such as 0.001")

    def encoding_for(self, format: str, source_encoding: str | None = None) -> str:
        """Return the encoding to write the format in, after checking that the options suit it."""
        if format in MESH_ONLY:
            raise UsageError(f"{format.upper()} holds a mesh, not a cloud; `pcctool complete` makes meshes")
        if format not in FORMATS:
            raise UsageError(f"there is no format {format!r}; choose one of {_KNOWN}")
        if self.las_scale is not None and format not in ("las", "laz"):
            raise UsageError(f"--las-scale does not apply to {format.upper()}; leave it out, or write LAS or LAZ")
        offered = FORMATS[format].encodings
        if self.encoding is None:
            return "compressed" if source_encoding == "compressed" and "compressed" in offered else offered[0]
        if self.encoding not in offered:
            raise UsageError(f"{format.upper()} has no {self.encoding} encoding; use {' or '.join(offered)}")
        return self.encoding

    def mesh_encoding_for(self, format: str) -> str:
        """Return the encoding to write a mesh in, after checking that the format and the options suit one."""
        if format not in MESH_FORMATS:
            raise UsageError(f"{format.upper()} cannot hold a mesh; choose one of {', '.join(MESH_FORMATS)}")
        if self.fields is not None or self.las_scale is not None:
            raise UsageError("--fields and --las-scale apply to clouds; leave them out for a mesh")
        if format in MESH_ONLY and self.encoding not in (None, MESH_ONLY[format]):
            raise UsageError(f"{format.upper()} is written as {MESH_ONLY[format]}; leave out --encoding")
        return MESH_ONLY.get(format) or self.encoding_for(format)


def column_names(names: str | Sequence[str] | None) -> ColumnNames:
    """Check the names of --columns, given as a list or with commas between them."""
    if names is None:
        return None
    stripped = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    columns = tuple(name.lower() if name.lower() in ("x", "y", "z") else name for name in stripped)
    kept = [name for name in columns if name != SKIPPED]
    if not {"x", "y", "z"} <= set(kept) or len(set(kept)) < len(kept) or "" in kept:
        raise UsageError("--columns must name x, y and z, and no column twice, as in --columns id,y,x,z,_")
    return columns


def format_of(name: str) -> str | None:
    """Return the format that a file name's suffix stands for, in any letter case."""
    suffix = PurePath(name).suffix[1:].lower()
    return suffix if suffix in READABLE else _OTHER_SUFFIXES.get(suffix)


def mesh_format_of(name: str) -> str | None:
    """Return the format that a file name's suffix stands for, if it holds nothing but meshes."""
    suffix = PurePath(name).suffix[1:].lower()
    return suffix if suffix in MESH_ONLY else None


def output_format(name: str, asked: str | None) -> str:
    """Return the format in which to write the named file, which must not contradict its suffix."""
    implied = format_of(name) or mesh_format_of(name)
    format = asked or implied
    if implied in READABLE.keys() - FORMATS.keys():
        raise UsageError(f"{implied} is read but not written; end the name {name} in one of {_KNOWN}")
    if format is None or format not in (*FORMATS, *MESH_ONLY):
        raise UsageError(f"cannot tell the format for {name}; end the name in one of {_KNOWN}, or give --to")
    if implied not in (None, "txt", format):
        raise UsageError(f"the name {name} says {implied} but --to says {format}; make them agree")
    return format


def detect(head: bytes, name: str) -> str:
    """Return the format of a file from its first bytes and its name, or say what it is instead."""
    head = head.removeprefix(codecs.BOM_UTF8)
    if not head:
        raise PcctoolError("the file is empty; copy or export it again")
    named = format_of(name)
    for format, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return "laz" if format == "las" and head[104:105] >= b"\x80" else format
    for signature, cause in _FOREIGN.items():
        if re.match(signature, head):
            raise PcctoolError(cause)
    if named == "bin":
        return named
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PcctoolError("it is UTF-16 text; save it as UTF-8")
    if named in ("ply", "las", "laz", "npy", "npz", "e57"):
        raise PcctoolError(f"it does not start as a {named.upper()} file does; export it again, or correct its suffix")
    if named:
        return named
    if b"\0" not in head and re.search(_ROW_OF_NUMBERS, head):
        return "xyz"
    if not PurePath(name).suffix and _is_like_a_sweep(head):
        return "bin"
    raise PcctoolError(
        f"its format is not one of {', '.join(READABLE)}; export it as one of those, or correct its suffix"
    )


def _is_like_a_sweep(head: bytes) -> bool:
    """Tell whether bytes from a pipe, which have no suffix to say so, are float32 values of a LiDAR's range."""
    values = struct.unpack_from(f"<{len(head) // 4}f", head)
    return not head.isascii() and all(value == 0 or 1e-20 < abs(value) < 1e6 for value in values)


def is_stream_file(path: Path) -> bool:
    """Tell whether a file starts as a compressed stream does, whatever its name."""
    with path.open("rb") as stream:
        return stream.read(len(STREAM_MAGIC)) == STREAM_MAGIC


def is_cloud_file(path: Path) -> bool:
    """Tell whether a file met in a folder is meant as a cloud: notes, label tables and streams share their suffixes."""
    format = format_of(path.name)
    if format == "bin":
        return not is_stream_file(path)
    if format == "npz":
        return _has_points_array(path)
    if format not in ("txt", "csv"):
        return format is not None
    with path.open("rb") as stream:
        head = stream.read(4096).removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    head = head.replace(b"\0", b"")  # UTF-16 tables count, so that they are reported
    return any(re.search(pattern, head) for pattern in (_ROW_OF_NUMBERS, _NAMED_ROW, _AXIS_NAMES))


def _has_points_array(path: Path) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.lower().removesuffix(".npy") for name in archive.namelist()}
    except zipfile.BadZipFile:
        return True  # so that it is reported
    return bool(names & {*NPZ_POINTS, "arr_0"}) or names >= {"x", "y", "z"}

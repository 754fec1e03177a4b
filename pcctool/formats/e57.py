"""ASTM E57, through the libE57Format binding in pye57, whose own reader keeps only some fields, at fixed types."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import ColumnNames
from pcctool.formats.columns import Columns, path_of
from pcctool.formats.stations import Station, join

_POINTS_PER_READ = 1 << 18
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NAMES = dict(zip(("colorRed", "colorGreen", "colorBlue"), COLOUR, strict=True))
_NAMES |= zip(("nor:normalX", "nor:normalY", "nor:normalZ"), NORMAL_NAMES[0], strict=True)
_NAMES |= {"rowIndex": "row", "columnIndex": "column"}


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read every field of every station. Rays with no return are left out, and so are the file's photographs."""
    try:
        from pye57 import libe57
    except ImportError as error:
        raise PcctoolError("reading E57 needs pye57; run: pip install 'pcctool[e57]'") from error
    try:
        with _named(stream) as path, closing(libe57.ImageFile(path, "r")) as file:
            root = file.root()
            stations = [_read_station(libe57, file, scan) for scan in root["data3D"]]
            crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
    except (libe57.E57Exception, UnicodeDecodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise PcctoolError(f"its E57 data is damaged or truncated ({cause}); copy or export the file again") from error
    return join(stations, format, (f"crs {crs}",) if crs else ())


@contextmanager
def _named(stream: BinaryIO) -> Iterator[str]:
    """Give a path with the stream's bytes, as the library opens files itself."""
    if path := path_of(stream):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pcctool-") as folder:
        with Path(folder, "scan.e57").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield copy.name


def _read_station(libe57: ModuleType, file: Any, scan: Any) -> Station:
    fields = _read_fields(libe57, file, scan["points"])
    if set(_CARTESIAN) <= fields.keys():
        xyz, state = [fields.pop(name).astype(np.float64) for name in _CARTESIAN], "cartesianInvalidState"
    elif set(_SPHERICAL) <= fields.keys():
        distance, azimuth, elevation = (fields.pop(name).astype(np.float64) for name in _SPHERICAL)
        level, state = distance * np.cos(elevation), "sphericalInvalidState"
        xyz = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
    else:
        raise PcctoolError("a station has neither Cartesian nor spherical coordinates; export the scan again")
    returns = fields.pop(state) == 0 if state in fields else slice(None)
    named = dict(zip(AXES, xyz, strict=True)) | {_NAMES.get(name, name): column for name, column in fields.items()}

    def pose(part: str, letters: str, default: list[float]) -> np.ndarray:
        stated = scan.isDefined("pose") and scan["pose"].isDefined(part)
        return np.array([scan["pose"][part][letter].value() for letter in letters] if stated else default, float)

    return Station(
        {name: column[returns] for name, column in named.items()},
        _rotation(pose("rotation", "wxyz", [1, 0, 0, 0])),
        pose("translation", "xyz", [0, 0, 0]),
        scan["name"].value() if scan.isDefined("name") else "",
    )


def _read_fields(libe57: ModuleType, file: Any, points: Any) -> Columns:
    """Read a piece at a time, so that a false count allocates nothing."""
    types = dict(_field_types(libe57, libe57.StructureNode(points.prototype())))
    wide = {name: np.empty(_POINTS_PER_READ, "d" if dtype.kind == "f" else "q") for name, dtype in types.items()}
    pieces = {name: [np.empty(0, dtype)] for name, dtype in types.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in wide.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
    if points.childCount():
        with closing(points.reader(buffers)) as reader:
            while count := reader.read():
                for name, dtype in types.items():
                    pieces[name].append(wide[name][:count].astype(dtype))
    return {name: np.concatenate(pieces.pop(name)) for name in types}


def _field_types(libe57: ModuleType, prototype: Any) -> Iterator[tuple[str, np.dtype]]:
    for index in range(prototype.childCount()):
        name = prototype.get(index).elementName()
        node = prototype[name]
        if isinstance(node, libe57.IntegerNode):
            ends = node.minimum(), node.maximum()
            fitting = (t for t in "BbHhIi" if np.iinfo(t).min <= ends[0] and ends[1] <= np.iinfo(t).max)
            yield name, np.dtype(next(fitting, np.int64))
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
            yield name, np.dtype(np.float32 if single else np.float64)
        else:
            raise PcctoolError(f"its points' field {name} does not hold numbers; export the scan without it")


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    if not (length := np.linalg.norm(quaternion)):  # some programs write zeros for no rotation
        return np.eye(3)
    w, x, y, z = quaternion / length
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross

"""The points of binary PLY and PCD files through Open3D's tensor API, for the files that it handles exactly.

The header decides, after it was checked against the file's size. docs/formats.md lists what Open3D would damage.
"""

import functools
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES
from pcctool.errors import PcctoolError
from pcctool.formats.columns import Columns, path_of, remaining
from pcctool.open3d_bridge import NoScratchRoom, import_open3d, open3d_loads, quiet_open3d, scratch_path

_PLY_READS = {np.dtype(code) for code in ("u1", "i4", "f4", "f8")}
_PLY_WRITES = _PLY_READS | {np.dtype("u2")}
_TRIPLES = {  # the fields that Open3D joins into one attribute
    "ply": {"positions": AXES, "normals": NORMAL_NAMES[0], "colors": COLOUR},
    "pcd": {"positions": AXES, "normals": NORMAL_NAMES[1]},
}
_PLAIN_NAME = re.compile(r"(?!positions$|normals$|colors$|opacity$|f_dc|f_rest|scale|rot)\w{1,100}", re.ASCII)
_HEADER_END = {"ply": b"end_header", "pcd": b"DATA "}
_CHECKED_FROM = (0, 20)  # the first version of Open3D that these rules were tested with
_HEADER_BYTES = 1 << 16
_MOST_POINTS = 2**31 - 1  # it counts them in an int


def reads(stream: BinaryIO, format: str, types: Mapping[str, np.dtype], count: int) -> bool:
    """Tell whether Open3D gives these fields of a file as they are."""
    if not (0 < count <= _MOST_POINTS and _starts_with_positions(types) and all(map(_PLAIN_NAME.fullmatch, types))):
        return False
    if format == "ply" and ({"rgb", "rgba"} & types.keys() or not set(types.values()) <= _PLY_READS):
        return False  # packed colours pass through a double, which changes those that look like NaN
    if format == "pcd" and types.get(NORMAL_NAMES[1][0], types["x"]) != types["x"]:
        return False  # it gives normals the type of the positions, without converting them
    whole = (not types.keys() & set(names) or _alike(types, names) for names in _TRIPLES[format].values())
    return all(whole) and path_of(stream) is not None and _is_available()


def read(stream: BinaryIO, format: str, names: Sequence[str], count: int) -> Columns:
    """Return the named fields. PCD's packed colour comes as bits, without alpha."""
    with quiet_open3d() as open3d:
        cloud = open3d.t.io.read_point_cloud(path_of(stream), format=format)
    arrays = {name: tensor.numpy() for name, tensor in cloud.point.items()}
    if len(arrays.get("positions", ())) != count:
        raise PcctoolError("its points are damaged; copy or export the file again")
    columns = {name: array[:, 0] for name, array in arrays.items()}
    for attribute, triple in _TRIPLES[format].items():
        if attribute in arrays:
            columns |= zip(triple, np.ascontiguousarray(arrays[attribute].T), strict=True)
    if format == "pcd" and "colors" in arrays:
        red, green, blue = arrays["colors"].T
        columns["rgb"] = columns["rgba"] = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue
    return {name: columns[name] for name in names}


def write(stream: BinaryIO, format: str, head: bytes, columns: Columns, compressed: bool = False) -> bool:
    """Write `head` and then Open3D's records of the columns, or return False, with nothing written, if it cannot.

    The header is the caller's, as Open3D's has no room for comments, a viewpoint, a layout or other elements.
    """
    if not (stream.seekable() and _writes(format, columns) and _is_available()):
        return False
    size, others = sum(column.nbytes for column in columns.values()), list(columns.values())[len(AXES) :]
    with quiet_open3d() as open3d, suppress(NoScratchRoom), scratch_path(format, 2 * size + _HEADER_BYTES) as path:
        arrays = {"positions": np.stack([columns[axis] for axis in AXES], axis=1)}
        arrays |= zip(
            _attributes_in_order(format, len(others)),
            (c[:, None] for c in others),
            strict=True,
        )
        cloud = _cloud(open3d, arrays)
        if not open3d.t.io.write_point_cloud(str(path), cloud, compressed=compressed):
            return False
        with path.open("rb") as file:
            _read_header(file, format)
            if compressed:
                start, size = file.tell(), 8 + int.from_bytes(file.read(4), "little")
                file.seek(start)
            if remaining(file) != size:  # it reports success when the disk is full
                return False
            stream.write(head)
            shutil.copyfileobj(file, stream, 1 << 20)
        return True
    return False


def _is_available() -> bool:
    return open3d_loads() and tuple(map(int, re.findall(r"\d+", import_open3d().__version__)[:2])) >= _CHECKED_FROM


def _writes(format: str, columns: Columns) -> bool:
    types = {name: column.dtype for name, column in columns.items()}
    if not _starts_with_positions(types) or any(column.ndim > 1 for column in columns.values()):
        return False
    if format == "ply":  # it skips infinite values
        finite = (column.dtype.kind != "f" or not np.isinf(column).any() for column in columns.values())
        return set(types.values()) <= _PLY_WRITES and not {"rgb", "rgba"} & types.keys() and all(finite)
    return len(columns["x"]) <= _MOST_POINTS


def _starts_with_positions(types: Mapping[str, np.dtype]) -> bool:
    return tuple(types)[: len(AXES)] == AXES and _alike(types, AXES) and types["x"].kind == "f"


def _alike(types: Mapping[str, np.dtype], names: Sequence[str]) -> bool:
    """Tell whether the three fields are there, in this order, and of one type."""
    return [name for name in types if name in names] == list(names) and len({types[name] for name in names}) == 1


def _cloud(open3d: ModuleType, arrays: Columns) -> Any:
    cloud = open3d.t.geometry.PointCloud()
    for name in sorted(arrays):  # the order of insertion bears on the order of writing
        dtype = np.dtype(arrays[name].dtype.name)  # it refuses a type that spells out its byte order
        cloud.point[name] = open3d.core.Tensor.from_numpy(np.require(arrays[name], dtype, ["C", "W", "A"]).view(dtype))
    return cloud


@functools.cache
def _attributes_in_order(format: str, count: int) -> list[str]:
    """Return so many names of attributes in the order in which Open3D writes them, which is that of a hash table."""
    arrays = {"positions": np.zeros((1, 3))} | {f"field{number}": np.zeros((1, 1)) for number in range(count)}
    with quiet_open3d() as open3d, scratch_path(format, _HEADER_BYTES) as path:
        open3d.t.io.write_point_cloud(str(path), _cloud(open3d, arrays))
        with path.open("rb") as file:
            return re.findall(r"field\d+", _read_header(file, format).decode())


def _read_header(file: BinaryIO, format: str) -> bytes:
    lines = []
    while (line := file.readline()) and not line.startswith(_HEADER_END[format]):
        lines.append(line)
    return b"".join(lines)

"""NumPy's .npz: the points are one array, or x, y and z are three, and the others with as many rows are fields."""

import json
import zipfile
import zlib
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, COLOUR, NORMAL_NAMES, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats import npy
from pcctool.formats.catalogue import NPZ_POINTS, ColumnNames
from pcctool.formats.columns import pack
from pcctool.runtime.memory import memory_limit

_TRIPLES = dict.fromkeys(("colors", "colours", "color", "colour", "rgb"), COLOUR)
_TRIPLES |= dict.fromkeys(("normals", "normal"), NORMAL_NAMES[0])
_NOTED_VALUES = 64  # an array this small, such as a pose or a scale, becomes a comment


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read the points with their fields. An array that has no place in a cloud is an error."""
    arrays = _arrays(stream)
    lowered = {name.lower(): name for name in arrays}
    candidates = [lowered[name] for name in NPZ_POINTS if name in lowered] or list(arrays)
    if set(AXES) <= lowered.keys() and len({arrays[lowered[axis]].shape for axis in AXES}) == 1:
        shape = arrays[lowered["x"]].shape
        points = pack({axis: arrays.pop(lowered[axis]).ravel() for axis in AXES}).reshape(shape)
    elif len(candidates) == 1:
        points = arrays.pop(candidates[0])
    else:
        raise PcctoolError(
            f"which of its arrays ({', '.join(arrays)[:200]}) holds the points is not certain; name it points"
        )
    cloud = npy.to_cloud(points, format, names)
    fields, comments, grid = dict(cloud.fields), [], cloud.meta.organised or (len(cloud),)
    for name, array in arrays.items():
        if array.shape[: len(grid)] == grid and array.ndim <= len(grid) + 1 and array.dtype.kind in "biuf":
            column = array.reshape(len(cloud), *array.shape[len(grid) :]).astype(array.dtype.newbyteorder("="))
            triple = _TRIPLES.get(name.lower()) if column.shape[1:] == (3,) else None
            added = dict(zip(triple, column.T, strict=True)) if triple else {name: column}
            if not added.keys() & fields.keys():
                fields |= added
                continue
        if array.size > _NOTED_VALUES:
            raise PcctoolError(f"its array {name}, of shape {array.shape}, is no field of the points; save it apart")
        comments.append(f"{name} {json.dumps(array.tolist(), default=str)}")
    return PointCloud(fields, replace(cloud.meta, comments=tuple(comments)))


def _arrays(stream: BinaryIO) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(stream) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > memory_limit():
                raise PcctoolError(f"its arrays take {size / 1e9:,.0f} GB, more than this machine has; split the scan")
            arrays = {}
            for member in archive.infolist():
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = npy.read_array(file, member.file_size)  # type: ignore[arg-type]
            return arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise PcctoolError(f"it is damaged or truncated ({error}); copy or save it again") from error

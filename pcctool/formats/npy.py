"""NumPy's .npy: a plain array where that loses nothing, otherwise records with named fields."""

import math
import tokenize
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pcctool.cloud import MAX_COLUMNS, PointCloud, default_names
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import pack, remaining, truncated

_HEADER_LIMIT = 1 << 20


def read(stream: BinaryIO, format: str) -> PointCloud:
    """Read an array of numbers or records. Pickled objects are refused."""
    try:
        major, _ = np.lib.format.read_magic(stream)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream, max_header_size=_HEADER_LIMIT)
        if dtype.hasobject:
            raise PcctoolError("it holds pickled Python objects, which are never loaded; save an array of numbers")
        if (size := math.prod(shape) * dtype.itemsize) > remaining(stream):
            raise truncated(f"an array of shape {shape} needs {size:,} bytes, but {remaining(stream):,} follow")
        stream.seek(0)
        array = np.lib.format.read_array(stream, max_header_size=_HEADER_LIMIT)
    except (ValueError, SyntaxError, TypeError, OverflowError, tokenize.TokenError) as error:
        raise PcctoolError("its NumPy header is damaged or cut short; save the array again") from error
    if remaining(stream):
        raise PcctoolError(f"more data follows its array of shape {shape}; save one array per file")
    cloud = PointCloud.from_array(array)
    return replace(cloud, meta=replace(cloud.meta, format="npy"))


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write (N, C) or (N,) records; an organised cloud has (H, W) in place of N."""
    fields = cloud.fields
    alike = len({(column.dtype, column.ndim) for column in fields.values()}) == 1
    plain = (
        alike
        and len(fields) <= MAX_COLUMNS
        and list(fields) == default_names(len(fields))
        and not (len(cloud) == 3 and len(fields) > 3)
    )
    array = np.stack(list(fields.values()), axis=1) if plain else pack(fields)
    np.save(_Sink(stream), array.reshape(*cloud.meta.organised or [-1], *array.shape[1:]))
    return []


class _Sink:
    """Hides the file behind a stream: given one, NumPy seeks, which pipes refuse, and drops the cause of errors."""

    def __init__(self, stream: BinaryIO) -> None:
        self.write = stream.write

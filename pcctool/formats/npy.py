"""NumPy's .npy: a plain array where that loses nothing, otherwise records with named fields."""

import math
import tokenize
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from pcctool.cloud import AXES, MAX_COLUMNS, Metadata, PointCloud, default_names
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import SKIPPED, ColumnNames, WriteOptions
from pcctool.formats.columns import Columns, axis_names, cast_exactly, pack, remaining, truncated, uncertain
from pcctool.formats.words import Vocabulary

_HEADER_LIMIT = 1 << 20


class Header(NamedTuple):
    """All that precedes the data."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read an array of numbers or records. Pickled objects are refused."""
    return to_cloud(read_array(stream, remaining(stream)), format, names)


def read_header(stream: BinaryIO) -> Header:
    """Parse the header, leaving the stream at the first byte of data."""
    try:
        major, _ = np.lib.format.read_magic(stream)
        parse = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        return Header(*parse(stream, max_header_size=_HEADER_LIMIT))
    except (ValueError, SyntaxError, TypeError, OverflowError, tokenize.TokenError) as error:
        raise PcctoolError("its NumPy header is damaged or cut short; save the array again") from error


def read_array(stream: BinaryIO, size: int) -> np.ndarray:
    """Read the one array in a file of this size."""
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise PcctoolError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    needed, left = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if not 0 <= needed <= left or min(shape, default=0) < 0:
        raise truncated(f"an array of shape {shape} needs {needed:,} bytes, but {left:,} follow")
    if needed < left:
        raise PcctoolError(f"more data follows its array of shape {shape}; save one array per file")
    stream.seek(0)
    return np.lib.format.read_array(stream, max_header_size=_HEADER_LIMIT)


def to_cloud(array: np.ndarray, format: str, names: ColumnNames) -> PointCloud:
    """Return the cloud in an array, whose columns `names` may name if it does not."""
    array, words = _numbered(array) if array.dtype.names else (array, {})
    cloud = PointCloud.from_array(array)
    if names and not array.dtype.names:
        if len(names) != len(cloud.fields):
            raise uncertain(f"its array has {len(cloud.fields)} columns, but --columns names {len(names)}")
        cloud = replace(cloud, fields={n: c for n, c in zip(names, cloud.fields.values(), strict=True) if n != SKIPPED})
    return replace(cloud, meta=Metadata(format, organised=cloud.meta.organised, words=words))


def _numbered(records: np.ndarray) -> tuple[np.ndarray, dict[str, tuple[str, ...]]]:
    """Return records with lower-case axes and numbers for their strings, and the words that these stand for."""
    stored, flat = records.dtype.names or (), records.reshape(-1)
    columns = {name: flat[old] for name, old in zip(axis_names(stored), stored, strict=True)}
    words = {}
    for name, column in columns.items():
        if column.dtype.kind in "SU" and column.ndim == 1 and name not in AXES:
            cells, vocabulary = column.tolist(), Vocabulary(name)
            vocabulary.add(cells if column.dtype.kind == "U" else (c.decode(errors="surrogateescape") for c in cells))
            columns[name], words[name] = vocabulary.finish()
    return (pack(columns).reshape(records.shape) if words or tuple(columns) != stored else records), words


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write (N, C) or (N,) records; an organised cloud has (H, W) in place of N."""
    fields = cloud.fields | {name: np.array(words)[cloud.fields[name]] for name, words in cloud.meta.words.items()}
    alike = len({(column.dtype, column.ndim) for column in fields.values()}) == 1
    unnamed = list(fields) == default_names(len(fields)) and len(fields) <= MAX_COLUMNS
    plain = options.encoding == "plain" or (alike and unnamed and not (len(cloud) == 3 and len(fields) > 3))
    array = _plain(fields) if plain else pack(fields)
    np.save(_Sink(stream), array.reshape(*cloud.meta.organised or [-1], *array.shape[1:]))
    if alike and not plain and cloud.meta.format != "npy":
        return [f"saved as records, to keep the fields' names; --encoding plain gives an (N, {len(fields)}) array"]
    return []


def _plain(fields: Columns) -> np.ndarray:
    dtype = np.result_type(*(column.dtype for column in fields.values() if column.dtype.kind != "U"))
    if lost := [name for name, c in fields.items() if c.dtype.kind == "U" or cast_exactly(c, dtype) is None]:
        raise PcctoolError(f"an array of {dtype} cannot hold {lost[0]}; leave out --encoding, or that with --fields")
    return np.column_stack([column.astype(dtype, copy=False) for column in fields.values()])


class _Sink:
    """Hides the file behind a stream: given one, NumPy seeks, which pipes refuse, and drops the cause of errors."""

    def __init__(self, stream: BinaryIO) -> None:
        self.write = stream.write

"""The checksum of what a stream decodes to, which makes a drifting decoder an error and not wrong data."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from pcctool.cloud import PointCloud, Ragged
from pcctool.compression.stream.schema import flat_columns


def cloud_checksum(cloud: PointCloud) -> int:
    """Return the CRC-32 of a cloud's flat columns, then its lists, then its elements."""
    return checksum_of(chain(flat_columns(cloud), extra_arrays(cloud)))


def checksum_of(arrays: Iterable[np.ndarray]) -> int:
    """Return the CRC-32 of the arrays' little-endian values, one after another. A true boolean counts as 1."""
    checksum = 0
    for array in arrays:
        values = array.view(np.uint8) != 0 if array.dtype == bool else array
        checksum = zlib.crc32(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data, checksum)
    return checksum


def extra_arrays(cloud: PointCloud) -> Iterator[np.ndarray]:
    """Yield the arrays of a cloud's lists and elements, a list's lengths before its values."""
    groups: list[Mapping[str, np.ndarray | Ragged]] = [cloud.lists, *cloud.meta.elements.values()]
    for group in groups:
        for column in group.values():
            yield from (column.lengths, column.values) if isinstance(column, Ragged) else (column,)

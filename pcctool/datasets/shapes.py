"""What every layout of a data set gives: shapes, and where their clouds are."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

from pcctool import formats
from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError


class Source(NamedTuple):
    """One cloud: a file, or a row of an array in an HDF5 file."""

    path: str
    array: str = "data"  # Completion3D's name for a file's only cloud
    row: int | None = None

    def __str__(self) -> str:
        return self.path if self.row is None else f"{self.path}:{self.array}[{self.row}]"

    def read(self) -> PointCloud:
        """Read the cloud as it is stored. Errors name the file."""
        if is_hdf5(self.path):
            with open_hdf5(self.path) as file:
                clouds = array_of_clouds(file, self.array, stacked=self.row is not None)
                return PointCloud.from_array(clouds[() if self.row is None else self.row])
        try:
            return formats.read(self.path)
        except PcctoolError as error:
            raise PcctoolError(f"{self}: {error}") from error


class Shape(NamedTuple):
    name: str  # such as 02691156/1a04e3ea
    category: str  # such as airplane; empty if the data set has none
    whole: Source
    views: tuple[Source, ...]  # partial scans, in the whole cloud's frame


class Dataset(ABC):
    """Shapes by number, in an order that depends only on their names."""

    remarks: tuple[str, ...] = ()  # what was left out, for the user

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, number: int) -> Shape: ...

    def __iter__(self) -> Iterator[Shape]:
        return (self[number] for number in range(len(self)))


def is_hdf5(path: str | os.PathLike[str]) -> bool:
    return PurePath(path).suffix.lower() in (".h5", ".hdf5")


@contextmanager
def open_hdf5(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yield an h5py.File for reading."""
    try:
        import h5py
    except ImportError as error:
        raise PcctoolError(f"{path}: reading HDF5 needs h5py; run pip install 'pcctool[hdf5]'") from error
    try:
        with h5py.File(path, "r") as file:
            yield file
    except OSError as error:
        cause = f"{os.strerror(error.errno)}; check the path" if error.errno else "it is not whole HDF5; copy it again"
        raise PcctoolError(f"{path}: {cause}") from error


def array_of_clouds(file: Any, name: str, *, stacked: bool) -> Any:
    """Return, unread, an HDF5 array of one cloud (N, 3), or of a stack of clouds (B, N, 3)."""
    if name not in file:
        raise PcctoolError(
            f"{file.filename}: it has no array {name!r} among {list(file)}; store the clouds under that name"
        )
    shape: tuple[int, ...] = getattr(file[name], "shape", None) or ()
    if len(shape) != 2 + stacked or 0 in shape or shape[-1] not in (3, 6):
        wanted = "(clouds, points, 3)" if stacked else "(points, 3)"
        raise PcctoolError(f"{file.filename}: {name!r} has the shape {shape}; store it as {wanted}")
    return file[name]

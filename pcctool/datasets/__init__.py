"""Data sets for completion, as researchers hold them: whole shapes, each with its partial views.

Opening one reads only names. A shape's views are listed when it is asked for, and a cloud is read when its `read` is
called. Data sets and shapes can be pickled, and hold no open file.
"""

from __future__ import annotations

import os
from pathlib import Path

from pcctool.datasets.folders import FolderDataset, pair_of_folders
from pcctool.datasets.mvp import MvpDataset, mvp_files
from pcctool.datasets.shapes import Dataset, Shape, Source, is_hdf5
from pcctool.errors import PcctoolError

__all__ = ["Dataset", "Shape", "Source", "find_split", "holds_pairs", "open_dataset"]


def open_dataset(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """Open a data set, or its part named `split` if it has such parts.

    `path` is a folder with partial/ and complete/ (or gt/) in it, an HDF5 file of MVP, a folder of either, or a folder
    of whole clouds alone, whose shapes then have no views.
    """
    path = find_split(path, split) or Path(path)
    if is_hdf5(path):
        return MvpDataset(path)
    if not path.is_dir():
        raise PcctoolError(f"{path} is neither a folder nor an HDF5 file; check the path")
    if folders := pair_of_folders(path):
        return FolderDataset(*folders)
    if len(files := mvp_files(path)) == 1:
        return MvpDataset(files[0])
    # Searching on would take the partial scans of other splits for whole shapes.
    if parts := files or [child for child in sorted(path.iterdir()) if pair_of_folders(child)]:
        raise PcctoolError(f"{path} has no {split} set; name one of {', '.join(part.name for part in parts)} in it")
    return FolderDataset(path)


def find_split(path: str | os.PathLike[str], split: str) -> Path | None:
    """Return the subfolder or MVP file of a folder that holds the pairs of "train", "val" or "test", if it has one."""
    path = Path(path)
    if not path.is_dir():
        return None
    folders = [child for child in path.iterdir() if child.name.lower() == split and pair_of_folders(child)]
    files = [file for file in mvp_files(path) if split in file.stem.lower().split("_")]
    return found[0] if len(found := folders or files) == 1 else None


def holds_pairs(path: str | os.PathLike[str]) -> bool:
    """Tell whether `open_dataset` would look for pairs here, and not for whole clouds alone."""
    path = Path(path)
    if not path.is_dir():
        return is_hdf5(path)
    return bool(pair_of_folders(path) or mvp_files(path) or any(map(pair_of_folders, path.iterdir())))

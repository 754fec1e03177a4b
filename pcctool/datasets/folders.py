"""Data sets of one file a cloud.

The views of complete/NAME.pcd are partial/NAME.pcd (Completion3D, and equal names) or the files in partial/NAME/ (PCN).
NAME may have folders in it, and each file may be in any format.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePath

import numpy as np

from pcctool.batch.search import search
from pcctool.datasets.categories import category_of
from pcctool.datasets.shapes import Dataset, Shape, Source, is_hdf5
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import is_cloud_file


def pair_of_folders(folder: Path) -> tuple[Path, Path] | None:
    """Return the subfolders of whole clouds and of partial ones, if a folder has both."""
    if not (folder.is_dir() and os.access(folder, os.R_OK)):
        return None
    children = {entry.name.lower(): Path(entry) for entry in os.scandir(folder) if entry.is_dir()}
    whole = children.get("complete") or children.get("gt")
    return (whole, children["partial"]) if whole and "partial" in children else None


def is_cloud(path: Path) -> bool:
    return is_hdf5(path) or is_cloud_file(path)


class FolderDataset(Dataset):
    """The clouds below `whole`: all of them or, if there is a folder `partial`, those that have a namesake in it."""

    def __init__(self, whole: Path, partial: Path | None = None) -> None:
        self.whole, self.partial = whole, partial
        names, partners, lonely = [], [], []
        for folder, files in groupby(_clouds_below(whole), key=lambda name: name.parent):
            entries = _entries(partial / folder) if partial else {}
            for name in files:
                if partner := entries.get(name.name) or entries.get(name.stem):
                    partners.append(os.fsencode(partner))
                if partner or not partial:
                    names.append(os.fsencode(name))
                else:
                    lonely.append(str(name))
        if lonely:
            self.remarks = (f"{len(lonely):,} of the clouds in {whole} have no namesake in {partial}, as {lonely[0]}",)
        if not names:
            cause = f"{self.remarks[0]}; give the two of a pair one name" if lonely else f"{whole} holds no cloud"
            raise PcctoolError(cause)
        self._names, self._partners = np.array(names), np.array(partners)  # a third of the memory of lists

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, number: int) -> Shape:
        name, views = PurePath(os.fsdecode(self._names[number])), []
        if self.partial:
            partner = self.partial / name.parent / os.fsdecode(self._partners[number])
            views = [partner / view for view in _clouds_below(partner)] if partner.is_dir() else [partner]
        sources = tuple(Source(str(view)) for view in views)
        return Shape(name.with_suffix("").as_posix(), category_of(name), Source(str(self.whole / name)), sources)


def _clouds_below(folder: Path) -> Iterator[PurePath]:
    for found in search(str(folder), is_cloud, None):
        if found.error:
            raise PcctoolError(f"{found.path}: {found.error.strerror}; check the path and its permissions")
        yield PurePath(found.name)


def _entries(folder: Path) -> dict[str, str]:
    """Return the names of a folder's subfolders and clouds, each under itself and a cloud's also under its stem."""
    entries = {}
    for name in sorted(entry.name for entry in os.scandir(folder)) if folder.is_dir() else ():
        if (path := folder / name).is_dir():
            entries[name] = name
        elif is_cloud(path):
            entries[name] = name
            entries.setdefault(path.stem, name)
    return entries

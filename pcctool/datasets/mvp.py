"""The HDF5 files of MVP (Pan et al. 2021), where each row of `complete_pcds` has a run of rows in `incomplete_pcds`.

The benchmark's files (MVP_Train_CP.h5) hold both arrays. The paper's come as mvp_train_input.h5 beside a
mvp_train_gt_2048pts.h5 for each density, and keep half of the categories in arrays whose names start with `novel_`.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcctool.datasets.categories import MVP_LABELS
from pcctool.datasets.shapes import Dataset, Shape, Source, array_of_clouds, is_hdf5, open_hdf5
from pcctool.errors import PcctoolError

PARTIAL, WHOLE = "incomplete_pcds", "complete_pcds"
MVP_VIEWS = 26
_TRUTH_NAME = re.compile(r"(.*)_gt_(\d+)pts")


class _Part(NamedTuple):
    """The ordinary or the novel shapes."""

    prefix: str
    views: int  # of each shape
    labels: np.ndarray  # (shapes,), or -1


def mvp_files(folder: Path) -> list[Path]:
    """Return a folder's files that are named as MVP's and hold partial scans with a ground truth."""
    names = (entry for entry in folder.glob("[Mm][Vv][Pp]*") if is_hdf5(entry))
    return sorted(file for file in names if not _TRUTH_NAME.fullmatch(file.stem) and "extra" not in file.stem.lower())


class MvpDataset(Dataset):
    """The pairs of one file. Given the paper's file of inputs, it takes the densest ground truth beside that."""

    def __init__(self, path: Path) -> None:
        self._partial, self._whole = map(str, _both_files(path))
        with open_hdf5(self._partial) as partial, open_hdf5(self._whole) as whole:
            prefixes = ("", "novel_") if f"novel_{PARTIAL}" in partial else ("",)
            self._parts = [_part(prefix, partial, whole) for prefix in prefixes]
        self.is_mvp = self._parts[0].views == MVP_VIEWS  # and not other data in its layout, with labels of its own

    def __len__(self) -> int:
        return sum(len(part.labels) for part in self._parts)

    def __getitem__(self, number: int) -> Shape:
        row = number = range(len(self))[number]
        part = self._parts[0]
        if row >= len(part.labels):
            row, part = row - len(part.labels), self._parts[1]
        rows = range(row * part.views, (row + 1) * part.views)
        views = tuple(Source(self._partial, part.prefix + PARTIAL, view) for view in rows)
        return Shape(
            str(number), self._category(part.labels[row]), Source(self._whole, part.prefix + WHOLE, row), views
        )

    def _category(self, label: int) -> str:
        if label < 0:
            return ""
        return MVP_LABELS[label] if self.is_mvp and label < len(MVP_LABELS) else str(label)


def _both_files(path: Path) -> tuple[Path, Path]:
    if (named := _TRUTH_NAME.fullmatch(path.stem)) and (inputs := path.with_stem(f"{named[1]}_input")).exists():
        return inputs, path
    truths = {
        int(named[2]): file
        for file in (path.parent.iterdir() if path.exists() else ())
        if is_hdf5(file) and (named := _TRUTH_NAME.fullmatch(file.stem)) and f"{named[1]}_input" == path.stem
    }
    return path, truths[max(truths)] if truths else path


def _part(prefix: str, partial: Any, whole: Any) -> _Part:
    scans = len(array_of_clouds(partial, prefix + PARTIAL, stacked=True))
    shapes = len(array_of_clouds(whole, prefix + WHOLE, stacked=True))
    if scans % shapes:
        raise PcctoolError(f"{partial.filename}: {scans:,} scans for {shapes:,} shapes; give each shape equally many")
    labels = np.ravel(partial.get(prefix + "labels", np.full(shapes, -1)))
    if labels.dtype.kind not in "iuf" or len(labels) not in (scans, shapes):
        raise PcctoolError(f"{partial.filename}: its labels do not fit; give one number for each scan or each shape")
    return _Part(prefix, scans // shapes, labels[:: len(labels) // shapes].astype(np.int64))

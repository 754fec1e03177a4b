"""Which result goes with which reference, in folders and in data sets."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from pcctool.batch.search import search
from pcctool.datasets import Source, holds_pairs, open_dataset
from pcctool.datasets.categories import category_of, synset_of
from pcctool.datasets.folders import FolderDataset, is_cloud
from pcctool.datasets.mvp import PARTIAL, MvpDataset
from pcctool.datasets.shapes import array_of_clouds, is_hdf5, open_hdf5
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.catalogue import format_of, is_stream_file, mesh_format_of

PAPERS_THRESHOLD = 0.01  # of the F-score on ShapeNet's shapes, whose size is about 1
MVP_RESULTS = "results"  # the array of a submission to MVP's benchmark


class Pair(NamedTuple):
    reference: Source | None
    other: Source | None
    problem: str | None = None  # why one of them is missing; names the file
    category: str = ""
    threshold: float | None = None  # of the F-score, where the papers have one


class Pairing(NamedTuple):
    pairs: list[Pair]
    by_category: bool = False  # whether the layout is that of a data set with categories
    remarks: tuple[str, ...] = ()


def pair_up(a: str, b: str) -> Pairing:
    """Pair two files, two folders, or a data set and the results for its partial scans."""
    folders = [name != "-" and Path(name).is_dir() for name in (a, b)]
    if _is_stack(b) and holds_pairs(a):
        return _pair_rows(a, b)
    if a == b == "-" or (folders[0] != folders[1] and Path(a).exists() and Path(b).exists()):
        raise UsageError(
            "compare takes two files, two folders, or an HDF5 data set and its results, and standard input only once"
        )
    if not all(folders):
        return Pairing([Pair(Source(a), Source(b))])
    is_dataset = holds_pairs(a) and not holds_pairs(b)
    if is_dataset and isinstance(dataset := open_dataset(a, "test"), FolderDataset):
        a = str(dataset.whole)
    pairs = list(_pair_folders(a, b))
    whole = [(reference.path, other.path) for reference, other, *_ in pairs if reference and other]
    has_views = any(len(Path(x).relative_to(a).parts) < len(Path(y).relative_to(b).parts) for x, y in whole)
    return Pairing(pairs, any(pair.threshold or (pair.category and (is_dataset or has_views)) for pair in pairs))


def pair_views(path: str) -> Pairing:
    """Pair each partial scan of a data set, or of its test set, with its whole shape."""
    if not holds_pairs(path):
        raise PcctoolError(f"{path} holds no pairs; give a folder with partial/ and complete/, or an HDF5 file of MVP")
    dataset, pairs = open_dataset(path, "test"), []
    for shape in dataset:
        is_shapenet = dataset.is_mvp if isinstance(dataset, MvpDataset) else synset_of(PurePath(shape.name))
        threshold = PAPERS_THRESHOLD if is_shapenet else None
        pairs += [Pair(shape.whole, view, None, shape.category, threshold) for view in shape.views]
    return Pairing(pairs, True, dataset.remarks)


def _is_stack(name: str) -> bool:
    """Tell whether a file is HDF5, and not one of Completion3D's single clouds."""
    if not is_hdf5(name):
        return False
    with open_hdf5(name) as file:
        return Source(name).array not in file


def _pair_rows(dataset: str, results: str) -> Pairing:
    """Row i of the results belongs to the data set's partial scan i."""
    pairing = pair_views(dataset)
    with open_hdf5(results) as file:
        array = PARTIAL if PARTIAL in file and MVP_RESULTS not in file else MVP_RESULTS
        count = len(array_of_clouds(file, array, stacked=True))
    if count != len(pairing.pairs):
        raise PcctoolError(f"{results}: {count:,} results for {len(pairing.pairs):,} partial scans; give one for each")
    pairs = [pair._replace(other=Source(results, array, row)) for row, pair in enumerate(pairing.pairs)]
    return pairing._replace(pairs=pairs)


def _pair_folders(references: str, others: str) -> Iterator[Pair]:
    """Pair files by their path below each folder, ignoring the suffix and a ".completed" before it.

    A file with no namesake goes with the reference that is named as its folder, as a view does in PCN.
    """
    left, right = _by_name(references, others), dict[PurePath, list[str]]()
    for name, paths in _by_name(others, references).items():
        right.setdefault(name.parent if name not in left and name.parent in left else name, []).extend(paths)
    for name in sorted(left.keys() | right.keys(), key=str):
        candidates, labels = left.get(name, []), (category_of(name), PAPERS_THRESHOLD if synset_of(name) else None)
        if name not in right:
            for path in candidates:
                yield Pair(Source(path), None, f"{path}: nothing in {others} has this name", *labels)
        for path in right.get(name, []):
            matches = _best_namesakes(Path(path), candidates)
            if len(matches) == 1:
                yield Pair(Source(matches[0]), Source(path), None, *labels)
            elif matches:
                problem = f"{path}: {' and '.join(matches)} both match it; compare the files directly"
                yield Pair(None, Source(path), problem, *labels)
            else:
                yield Pair(None, Source(path), f"{path}: nothing in {references} has this name", *labels)


def _best_namesakes(path: Path, candidates: list[str]) -> list[str]:
    """Prefer the same stem, then the same suffix, then a cloud to a mesh."""
    candidates = [each for each in candidates if Path(each).stem == path.stem] or candidates
    candidates = [each for each in candidates if Path(each).name == path.name] or candidates
    return [each for each in candidates if not mesh_format_of(each)] or candidates


def _by_name(folder: str, avoid: str) -> dict[PurePath, list[str]]:
    def wanted(path: Path) -> bool:
        return bool(is_cloud(path) or mesh_format_of(path.name) or is_stream_file(path))

    files: dict[PurePath, list[str]] = {}
    for found in search(folder, wanted, avoid):
        if found.error:
            raise PcctoolError(f"{found.path}: {found.error.strerror}; check the path and its permissions")
        name = PurePath(found.name)
        if format_of(name.name) or mesh_format_of(name.name) or is_hdf5(name) or name.suffix.lower() == ".pcc":
            name = name.with_suffix("")
        files.setdefault(name.with_name(name.name.removesuffix(".completed")), []).append(found.path)
    if not files:
        raise PcctoolError(f"{folder}: it holds no cloud, mesh or stream; check the path")
    return files

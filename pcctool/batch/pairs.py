"""Which file of one folder goes with which of another."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pcctool.batch.search import search
from pcctool.errors import PcctoolError
from pcctool.formats import format_of
from pcctool.formats.catalogue import is_cloud_file, is_stream_file


class Pair(NamedTuple):
    reference: str | None
    other: str | None
    problem: str | None = None  # names the file


def pair_folders(references: str, others: str) -> Iterator[Pair]:
    """Pair clouds and streams by their path below each folder, ignoring the suffix and a ".completed" before it."""
    left, right = _by_name(references, others), _by_name(others, references)
    for name in sorted(left.keys() | right.keys()):
        candidates = left.get(name, [])
        if name not in right:
            yield from (Pair(path, None, f"{path}: nothing in {others} has this name") for path in candidates)
        for path in right.get(name, []):
            namesakes = [each for each in candidates if Path(each).stem == Path(path).stem] or candidates
            matches = [each for each in namesakes if Path(each).name == Path(path).name] or namesakes
            if len(matches) == 1:
                yield Pair(matches[0], path)
            elif matches:
                yield Pair(None, path, f"{path}: {' and '.join(matches)} both match it; compare the files directly")
            else:
                yield Pair(None, path, f"{path}: nothing in {references} has this name")


def _by_name(folder: str, avoid: str) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for found in search(folder, lambda path: is_cloud_file(path) or is_stream_file(path), avoid):
        if found.error:
            raise PcctoolError(f"{found.path}: {found.error.strerror}; check the path and its permissions")
        name = Path(found.name)
        stem = name.with_suffix("") if format_of(found.name) or name.suffix.lower() == ".pcc" else name
        files.setdefault(str(stem).removesuffix(".completed"), []).append(found.path)
    if not files:
        raise PcctoolError(f"{folder}: it holds no cloud or stream; check the path")
    return files

"""From what the user typed to the input files."""

import codecs
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pcctool.errors import UsageError


@dataclass(frozen=True, slots=True)
class Found:
    """An input file."""

    path: str
    name: str  # its path below an output folder
    searched: bool  # met in a folder, not named by the user
    error: OSError | None = None


def read_list(listing: str) -> list[str]:
    """Return the paths in a file ("-": standard input): one per line, or separated by NUL as from `find -print0`."""
    try:
        data = sys.stdin.buffer.read() if listing == "-" else Path(listing).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the list {listing}: {error.strerror}; check --from-list") from error
    entries = data.split(b"\0") if b"\0" in data else data.removeprefix(codecs.BOM_UTF8).splitlines()
    return [os.fsdecode(entry) for entry in entries if entry.strip()]


def search(
    folder: str, wanted: Callable[[Path], bool], avoid: str | None, passed: Callable[[Path], object] = str
) -> Iterator[Found]:
    """Yield the wanted files below a folder in name order, leaving out hidden names and the subfolder `avoid`.

    `passed` is given each other file, and each hidden folder.
    """
    errors: list[OSError] = []
    visited = {os.path.realpath(folder)} | ({os.path.realpath(avoid)} if avoid else set())
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        names += [name for name in folders if name.startswith(".")]
        folders[:] = _unvisited(parent, folders, visited)
        below = Path(parent).relative_to(folder)
        for name in sorted(names):
            path = Path(parent, name)
            try:
                if not name.startswith(".") and not path.is_fifo() and wanted(path):
                    yield Found(str(path), str(below / name), searched=True)
                else:
                    passed(path)
            except OSError as error:
                errors.append(error)
    for problem in errors:
        yield Found(problem.filename or folder, "", searched=True, error=problem)


def _unvisited(parent: str, names: list[str], visited: set[str]) -> list[str]:
    """Keep one name per folder, its own before a link's, so that loops of links end."""
    kept = []
    for name in sorted(names, key=lambda name: (Path(parent, name).is_symlink(), name)):
        real = os.path.realpath(Path(parent, name))
        if not name.startswith(".") and real not in visited:
            visited.add(real)
            kept.append(name)
    return kept

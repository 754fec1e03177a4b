"""Files that appear whole or not at all."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pcctool.errors import PcctoolError

_DRAFT = ".pcctool-draft-"


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a binary file that takes the name `path` only if the block ends well. Missing folders are made.

    Links are followed, and devices and pipes are written in place. Without `overwrite`, an existing file is an
    error, even one that appears while the block runs.
    """
    if is_special(Path(path)):
        with Path(path).open("ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    if not overwrite:
        refuse_existing(Path(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{_draft_prefix(target)}-{os.urandom(6).hex()}")
    nameless = _open_nameless(target.parent)
    try:
        with nameless or draft.open("x+b") as stream:
            yield stream
            stream.flush()
            if overwrite and target.exists():
                os.fsync(stream.fileno())  # a power cut must not take the old file and the new
            if nameless:
                # A directory descriptor, though unused, makes Python call linkat, which can follow this link.
                os.link(f"/proc/self/fd/{stream.fileno()}", draft, src_dir_fd=stream.fileno())
        _publish(draft, target, overwrite)
    finally:
        draft.unlink(missing_ok=True)


def is_special(path: Path) -> bool:
    """Tell whether the path is a device, a pipe or an open descriptor, which must be used as it is, and once."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or str(path).startswith(("/dev/std", "/dev/fd/"))


def refuse_existing(path: Path) -> None:
    """Raise if writing to the path would replace a file."""
    if path.exists() and not is_special(path):
        raise PcctoolError(f"{path} exists; replace it with --force, or choose another name with -o")


def remove_drafts(targets: Iterable[Path]) -> None:
    """Delete what killed writers of these files left, on file systems where a draft must have a name."""
    prefixes: dict[Path, set[str]] = {}
    for target in targets:
        prefixes.setdefault(target.parent, set()).add(_draft_prefix(target))
    for folder, wanted in prefixes.items():
        for draft in folder.glob(f"{_DRAFT}*"):
            if draft.name.rpartition("-")[0] in wanted:
                with suppress(OSError):
                    draft.unlink()


def _draft_prefix(target: Path) -> str:
    return _DRAFT + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Open a file that vanishes with its process, even after kill -9, if the system has such files."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


def _publish(draft: Path, target: Path, overwrite: bool) -> None:
    if overwrite:
        with suppress(OSError):
            shutil.copymode(target, draft)  # a private file stays private
        draft.replace(target)
        return
    try:
        os.link(draft, target)  # unlike a rename, this fails if the name is taken
    except OSError:
        refuse_existing(target)
        draft.replace(target)  # the file system has no hard links

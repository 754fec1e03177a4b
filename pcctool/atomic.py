"""Files that appear whole or not at all."""

import os
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pcctool.errors import PcctoolError

_DRAFT = ".pcctool-draft-"
_HAS_NAMELESS_FILES = hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir()


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a binary file that takes the name `path` only if the block ends well. Missing folders are made.

    Links are followed, and devices and pipes are written in place. Without `overwrite`, an existing file is an
    error, even one that appears while the block runs.
    """
    target = Path(path)
    exists = os.path.lexists(target)
    if exists and is_special(target):
        with target.open("ab") as stream:
            yield stream
        return
    if exists:
        if not overwrite:
            refuse_existing(target)
        target = Path(os.path.realpath(target))
    if not target.parent.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
    nameless = _open_nameless(target.parent)
    draft = target.with_name(f"{_draft_prefix(target)}-{os.urandom(6).hex()}")
    try:
        with nameless or draft.open("x+b") as stream:
            yield stream
            stream.flush()
            if exists:
                os.fsync(stream.fileno())  # a power cut must not take both the old file and the new
            if nameless:
                with suppress(FileExistsError):
                    return _give_name(nameless, target)
                _give_name(nameless, draft)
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


def is_draft(path: Path) -> bool:
    """Tell whether a file is named as one that is being written."""
    return path.name.startswith(_DRAFT)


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
    return f"{_DRAFT}{zlib.crc32(os.fsencode(target.name)):08x}"


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Open a file that vanishes with its process, even after kill -9, if the system has such files."""
    if _HAS_NAMELESS_FILES:
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


def _give_name(nameless: BinaryIO, path: Path) -> None:
    # Any directory descriptor, though unused, makes Python call linkat, which can follow the link in /proc.
    os.link(f"/proc/self/fd/{nameless.fileno()}", path, src_dir_fd=nameless.fileno())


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

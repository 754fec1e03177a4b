"""Machine code kept between runs, beside the source or, if that folder is read-only, in the user's cache folder.

Numba bakes constants and callees into a function, yet its own cache watches the function's file alone. An entry here
holds for the source of that file and of the pcctool modules that it imports at its top level, directly or not. An entry
that is stale, damaged or cannot be written costs a compilation and nothing else.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from pcctool.atomic import atomic_write
from pcctool.errors import PcctoolError

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (pcctool[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SEAL_BYTES = 32


class CompileCache(caching.FunctionCache):
    """The cache of one function. Numba finds the folder and serialises the code; `_Entries` stores it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        name = re.sub(r"[^\w.]", "", f"{source.stem}.{function.__qualname__}")
        self._cache_file = _Entries(Path(self.cache_path), name, source_digest(source))

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError, PcctoolError):  # a full disk, or a folder that has become read-only
            super().save_overload(sig, data)


class _Entries:
    """A file for each signature and processor: a SHA-256 of the source's digest and the code, then the code."""

    def __init__(self, folder: Path, name: str, source: bytes) -> None:
        self._folder, self._name, self._source = folder, name, source

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            data = self._path(key).read_bytes()
        except OSError:
            return None
        seal, code = data[:_SEAL_BYTES], data[_SEAL_BYTES:]
        return pickle.loads(code) if seal == self._seal(key, code) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        code = serialize.dumps(compiled)
        with atomic_write(self._path(key)) as file:
            file.write(self._seal(key, code) + code)

    def _path(self, key: tuple[Any, ...]) -> Path:
        """Leaves the source out of the name, so that an edit replaces the entry."""
        signature, processor, *_ = key
        variant = repr((signature, processor, sys.implementation.cache_tag))
        return self._folder / f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"

    def _seal(self, key: tuple[Any, ...], code: bytes) -> bytes:
        return hashlib.sha256(self._source + repr((key, numba.__version__)).encode() + code).digest()


@functools.cache
def source_digest(path: Path) -> bytes:
    """Return a hash of a module's source and that of every pcctool module that its top level depends on."""
    found = [path]
    for module in found:
        found += [imported for imported in _read(module)[1] if imported not in found]
    return hashlib.sha256(b"".join(_read(module)[0] for module in found)).digest()


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a file, and the files that it imports from."""
    source = path.read_bytes()
    return hashlib.sha256(source).digest(), list(dict.fromkeys(_imports(source.decode())))


def _imports(source: str) -> Iterator[Path]:
    for package, names in _IMPORT.findall(source):
        place = _ROOT.joinpath(*package.split("."))
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            homes = place.with_suffix(".py"), place / f"{name}.py", place / name / "__init__.py", place / "__init__.py"
            yield next(home for home in homes if home.is_file())

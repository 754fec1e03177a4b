"""Compiled code is reused exactly while its source is unchanged, and a bad cache costs only time."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcctool
from pcctool.runtime import compile_cache

PACKAGE = Path(pcctool.__file__).parent
KERNEL = """
from pcctool.constants import FACTOR
from pcctool.runtime.jit import jit

@jit
def scale(x):
    return FACTOR * x
"""
PROGRAM = """
import sys
from pcctool.runtime.jit import on_first_compilation
from pcctool.scaling import scale

on_first_compilation(lambda: print("compiling"))
print(scale(1), scale(1.5))
assert "scipy.linalg" not in sys.modules
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the runtime with one compiled function, whose constant is in another file."""
    package = tmp_path / "pcctool"
    shutil.copytree(PACKAGE / "runtime", package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("__init__.py", "atomic.py", "errors.py"):
        shutil.copy(PACKAGE / name, package)
    (package / "constants.py").write_text("FACTOR = 2")
    (package / "scaling.py").write_text(KERNEL)
    return package


def run(package):
    home = package.parent
    environment = {**os.environ, "XDG_CACHE_HOME": str(home / "cache"), "HOME": str(home), "PYTHONPATH": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    return subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], env=environment, cwd=home, text=True).split()


def test_the_cache_follows_the_source_even_when_the_install_is_not_writable(package):
    (package / "__pycache__").touch()  # unlike permissions, a file in the way stops root as well
    assert run(package) == ["compiling", "2", "3.0"]
    (package / "__init__.py").write_text("# not imported by the kernel")
    assert run(package) == ["2", "3.0"]
    (package / "constants.py").write_text("FACTOR = 4")
    assert run(package) == ["compiling", "4", "6.0"]


def test_a_damaged_or_unwritable_entry_is_compiled_again(package):
    run(package)
    damaged, blocked = (package / "__pycache__").glob("*.nbc")
    damaged.write_bytes(spoiled := damaged.read_bytes()[:-99] + bytes(99))
    blocked.unlink()
    blocked.mkdir()
    assert run(package) == ["compiling", "2", "3.0"]
    assert damaged.read_bytes() != spoiled


def test_every_import_in_the_package_is_one_that_the_cache_follows():
    for path in PACKAGE.rglob("*.py"):
        assert not any(line.startswith(("import pcctool.", "from .")) for line in path.read_text().splitlines()), path
        assert compile_cache.source_digest(path)

import os
import subprocess
import sys
from pathlib import Path

from pcctool import jit

PROGRAM = """
from pcctool.jit import jit, on_first_compilation

def double(x):
    return 2 * x

double.__module__ = "pcctool.jit"
on_first_compilation(lambda: print("compiling"))
print(jit(double)(1), jit(double)(1.5))
"""


def test_compilation_is_announced_once_and_cached_when_the_install_is_not_writable(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # unlike permissions, a file in the way stops root as well
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    environment["PYTHONPATH"] = str(Path(jit.__file__).parents[1])
    environment.pop("NUMBA_CACHE_DIR", None)
    runs = [subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment) for _ in range(2)]
    assert [run.split() for run in runs] == [[b"compiling", b"2", b"3.0"], [b"2", b"3.0"]]

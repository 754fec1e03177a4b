import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pcctool.batch import Command
from pcctool.formats import WriteOptions


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_a_worker_waits_for_work_on_another_descriptor_than_0():
    """On Windows, importing NumPy would wait for ever behind a thread that reads descriptor 0."""
    program = "from pcctool.batch.worker import serve; serve()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as worker:
        worker.stdin.write(pickle.dumps((Command(print), WriteOptions())))
        worker.stdin.flush()
        deadline = time.monotonic() + 60
        while len(list(Path(f"/proc/{worker.pid}/task").iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert Path(f"/proc/{worker.pid}/fd/0").readlink() == Path(os.devnull)
    assert worker.returncode == 0

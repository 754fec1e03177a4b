"""Ways to run the command line in the batch tests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from pcctool import formats

HERE = Path(__file__).parent
PROGRAM = [sys.executable, str(HERE / "batch_tasks.py")]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE)}


def save(*names, count=20):
    for seed, name in enumerate(names):
        formats.write(np.random.default_rng(seed).random((count, 3), np.float32), name)


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def records(text):
    return {record["input"]: record for record in map(json.loads, text.splitlines())}


def start(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PROGRAM, *arguments], env=ENVIRONMENT, **(pipes | options))


def finish(process, input=None):
    """Return the exit code, stdout and stderr."""
    try:
        out, err = process.communicate(input, timeout=120)
    finally:
        process.kill()
    assert b"Traceback" not in (err or b"")
    return process.returncode, out, err and err.decode()


def wait_for(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.02)

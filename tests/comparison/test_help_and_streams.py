import os
import re
import subprocess
import sys

import numpy as np
import pytest

import pcctool

COMMANDS = ["complete", "encode", "decode", "convert", "info", "compare", "view", "doctor", "train grnet", "train dpcc"]


@pytest.mark.parametrize("command", ["", "train", *COMMANDS])
def test_help_shows_no_value_for_flags_or_lists(run, command):
    code, output, _ = run(*command.split(), "--help")
    assert code == 0 and b"Usage" in output and not re.search(rb"<(bool|list|str)", output)


def shell(line, folder, **streams):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = ["sh", "-c", f'"$0" -m pcctool {line}', sys.executable]
    return subprocess.run(command, cwd=folder, env=environment, stderr=subprocess.PIPE, **streams)


def test_closed_streams(tmp_path):
    for name in "ab":
        pcctool.write(np.eye(3), tmp_path / "in" / f"{name}.npy")
    done = shell("convert in -o out --to xyz --jobs 2 2>&-", tmp_path, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, b"") and (pcctool.read(tmp_path / "out/b.xyz").xyz == np.eye(3)).all()
    for line, message in (("convert - -o a.xyz <&-", b"empty"), ("--version >&-", b"Bad file descriptor")):
        done = shell(line, tmp_path)
        assert done.returncode == 1 and message in done.stderr and done.stderr.count(b"\n") == 1


def test_a_reader_that_leaves_gets_no_complaint(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for line in ("--version", "info missing.ply 2>&1"):
        done = shell(line, tmp_path, stdout=writer)
        assert (done.returncode, done.stderr) == (1, b"")
    os.close(writer)

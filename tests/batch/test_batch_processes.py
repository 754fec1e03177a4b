"""Real processes: pipes, workers that die, interruptions, a full disk, start-up and Dask."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from batch_support import ENVIRONMENT, finish, records, save, start, tree, wait_for

from pcctool import atomic, formats
from pcctool.errors import PcctoolError


def pid_at_work(name, process):
    wait_for(Path(name).with_suffix(".seen").exists, process)
    return int(Path(name).with_suffix(".seen").read_text())


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_pipes():
    save("a.laz")
    code, out, _ = finish(start("convert", "-", "--to", "npy"), Path("a.laz").read_bytes())
    assert code == 0
    assert (formats.loads(out).xyz == formats.read("a.laz").xyz).all()


def test_workers_keep_their_task_and_survive_each_others_deaths():
    good = [f"in/{number}.ply" for number in range(12)] + ["in/3-unlucky.ply", "in/noisy.ply"]
    save(*good, "in/5-fatal.ply", "in/bug.ply", count=12_000)
    code, out, err = finish(start("copy", "in", "-o", "out", "--jobs", "2", "--json"))
    lines = records(out)
    assert (code, len(out.splitlines())) == (1, len(good) + 2)
    assert tree("out") == sorted(Path(name).name for name in good)
    assert all(Path(lines[name]["output"]).read_bytes() == Path(name).read_bytes() for name in good)
    assert "worker died" in lines["in/5-fatal.ply"]["error"]
    assert "in/bug.ply: internal error (ZeroDivisionError" in err
    assert max(lines[name]["calls"] for name in good) > 1


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_bad_input_does_not_fail_its_group(jobs):
    good = [f"in/{number:02}.ply" for number in range(30)] + ["in/20-unlucky.ply"] * (jobs == "2")
    save(*good, "in/07-bug.ply", count=4_000)
    Path("in/13-cut.ply").write_bytes(Path(good[0]).read_bytes()[:-9])
    code, out, _ = finish(start("copy", "in", "-o", "out", "--group", "4", "--jobs", jobs, "--json"))
    lines = records(out)
    assert (code, len(out.splitlines())) == (1, len(good) + 2)
    assert {name for name, line in lines.items() if line["status"] == "failed"} == {"in/07-bug.ply", "in/13-cut.ply"}
    assert all(Path("out", Path(name).name).read_bytes() == Path(name).read_bytes() for name in good)
    assert max(line.get("group", 1) for line in lines.values()) == 4


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_an_interrupted_run_leaves_no_worker_and_can_be_finished(cli, number, exit_code):
    save("in/a.ply", "in/slow.ply", "in/z.ply")
    process = start("copy", "in", "-o", "out", "--jobs", "2", start_new_session=True)
    worker = pid_at_work("in/slow.ply", process)
    wait_for(Path("out/a.ply").exists)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert finish(process)[0] == exit_code
    wait_for(lambda: has_ended(worker))
    assert {"a.ply"} <= set(tree("out")) <= {"a.ply", "z.ply"}
    code, out, _ = cli("convert", "in", "-o", "out", "--skip-existing", "--json")
    assert (code, records(out)["in/a.ply"]["status"], tree("out")) == (0, "skipped", ["a.ply", "slow.ply", "z.ply"])


def test_a_full_disk_leaves_the_old_file_and_no_part_of_the_new():
    save("in/small.ply", "out/large.ply")
    save("in/large.ply", "in/larger.laz", count=5000)
    old = Path("out/large.ply").read_bytes()
    process = start("convert", "--from-list", "-", "-o", "out", "--force")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (10_000, 10_000))
    code, _, err = finish(process, b"in/large.ply\nin/larger.laz\nin/small.ply\n")
    assert (code, err.count("make room"), tree("out")) == (1, 2, ["large.ply", "small.ply"])
    assert Path("out/large.ply").read_bytes() == old


@pytest.mark.parametrize("nameless", [True, False])
def test_a_writer_that_is_killed_leaves_no_output(cli, nameless):
    script = f"""
import os, pcctool.atomic as atomic
atomic._HAS_NAMELESS_FILES &= {nameless}
with atomic.atomic_write("out/a.ply") as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", script])
    assert not Path("out/a.ply").exists()
    save("a.ply")
    assert cli("convert", "a.ply", "-o", "out", "--skip-existing")[0] == 0
    assert tree("out") == ["a.ply"]


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file_that_appears_meanwhile_is_not_replaced(monkeypatch, nameless):
    monkeypatch.setattr(atomic, "_HAS_NAMELESS_FILES", nameless and atomic._HAS_NAMELESS_FILES)
    with pytest.raises(PcctoolError, match="exists"), atomic.atomic_write("a", overwrite=False) as file:
        file.write(b"ours")
        Path("a").write_text("theirs")
    assert (tree("."), Path("a").read_text()) == (["a"], "theirs")


def test_progress_shows_on_a_terminal():
    save("in/[red]a.ply", "in/b.ply")
    ours, terminal = pty.openpty()
    code, out, _ = finish(start("convert", "in", "-o", "out", stderr=terminal))
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    assert (code, out) == (0, b"")
    assert b"2/2" in shown
    assert b"in/[red]a.ply -> " in shown


@pytest.mark.parametrize(("arguments", "needs_numpy"), [("--help", False), ("convert a.xyz --to npy", True)])
def test_light_commands_import_nothing_heavy(arguments, needs_numpy):
    save("a.xyz")
    command = [sys.executable, "-X", "importtime", "-m", "pcctool", *arguments.split()]
    imported = set(re.findall(r"\| +(\w+)", subprocess.run(command, capture_output=True, text=True, check=True).stderr))
    assert imported & {"numpy", "torch", "open3d", "numba", "scipy", "laspy"} == ({"numpy"} if needs_numpy else set())


def test_shell_completion(cli, monkeypatch):
    monkeypatch.setenv("_PCCTOOL_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "pcctool convert --to la")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert cli()[1].split() == ["las", "laz"]


def test_dask_finishes_although_a_worker_is_killed(tmp_path):
    def dask(*arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *loopback]
        process = stack.enter_context(subprocess.Popen(command, env=ENVIRONMENT, cwd="/", stderr=subprocess.DEVNULL))
        stack.callback(process.kill)

    good = [f"in/{number}.ply" for number in range(8)] + ["in/3-slow.ply"]
    save(*good)
    Path("in/bad.ply").write_text("ply\n")
    with ExitStack() as stack:
        dask("scheduler", "--port", "0", "--scheduler-file", listing := tmp_path / "scheduler.json")
        wait_for(lambda: listing.exists() and "tcp://" in listing.read_text())
        address = re.search(r"tcp://127[\d.:]+", listing.read_text())[0]
        for _ in range(2):
            dask("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "dask")
        process = start("copy", "in", "-o", "out", "--scheduler", address, "--json")
        stack.callback(process.kill)
        os.kill(victim := pid_at_work("in/3-slow.ply", process), signal.SIGKILL)
        code, out, err = finish(process)
    lines = records(out)
    assert (code, len(lines), len(err.splitlines())) == (1, len(good) + 1, 1), err
    assert all(Path(lines[name]["output"]).read_bytes() == Path(name).read_bytes() for name in good)
    assert lines["in/3-slow.ply"]["pid"] != victim
    assert max(lines[name]["calls"] for name in good) > 1

"""Names, folders, lists, exit codes and messages."""

import os
from pathlib import Path

import numpy as np
import pytest
from batch_support import records, save, tree

from pcctool import batch, formats
from pcctool.batch import pipeline
from pcctool.batch.command import Unit

ODD_NAMES = ["a b", "[red]x[1]", "line\nbreak", "größe 点", "-dash", "\x1b[31m", os.fsdecode(b"\xff"), "n" * 250]
MARKED = batch.Command(print, marker=".completed", adds_fields=True)
ENCODING = batch.Command(print, stream_suffix=".pcc")
DECODING = batch.Command(print, streams=batch.StreamReader(lambda path: True, lambda path: path.read_text()))


@pytest.mark.parametrize(
    ("command", "source", "content", "settings", "target"),
    [
        (MARKED, "scan.ply", "", {}, "scan.completed.ply"),
        (MARKED, "a.b.PCD", "", {}, "a.b.completed.PCD"),
        (MARKED, "scan.ply", "", {"to": "laz"}, "scan.completed.laz"),
        (MARKED, "sweep.bin", "", {}, "sweep.completed.ply"),
        (MARKED, "scan.ply", "", {"output": "out/"}, "out/scan.ply"),
        (ENCODING, "scan.ply", "", {}, "scan.pcc"),
        (ENCODING, "scan.ply", "", {"output": "latent.bin"}, "latent.bin"),
        (DECODING, "latent.bin", "pcd", {}, "latent.pcd"),
        (DECODING, "latent.bin", "bin", {}, "latent.ply"),
        (DECODING, "sweep.pcc", "bin", {}, "sweep.bin"),
    ],
)
def test_output_names(command, source, content, settings, target):
    Path(source).write_text(content)
    assert [unit.target for unit in batch.make_plan(command, [source], batch.Settings(**settings)).units] == [target]


def test_a_folder_is_mirrored_and_one_bad_file_stops_nothing(cli):
    save("in/a.ply", "in/deep/er/b.PCD", "in/c.txt", "in/.hidden/d.ply", "in/._a.ply")
    Path("in/bad.ply").write_text("ply\n")
    Path("in/notes.txt").write_text("Scanned on 3 May.\n")
    Path("in/latent.bin").write_bytes(formats.STREAM_MAGIC + bytes(12))
    Path("in/deep/loop").symlink_to("..")
    code, out, err = cli("convert", "in", "missing.ply", "-o", "out", "--json")
    assert code == 1
    assert tree("out") == ["a.ply", "c.txt", "deep/er/b.PCD"]
    lines = records(out)
    assert lines["in/a.ply"] == {"input": "in/a.ply", "output": "out/a.ply", "status": "done", "points": 20}
    assert sorted(name for name, line in lines.items() if line["status"] == "failed") == ["in/bad.ply", "missing.ply"]
    left_out = ["in/._a.ply", "in/.hidden", "in/latent.bin", "in/notes.txt"]
    assert sorted(name for name, line in lines.items() if line.get("left_out")) == left_out
    assert (len(lines), lines["in/notes.txt"]["status"]) == (9, "skipped")
    assert {line.split(": ")[1] for line in err.splitlines()} == {"in/bad.ply", "missing.ply", *left_out}


def test_an_existing_output_is_replaced_only_by_force(cli):
    save("a.ply")
    Path("a.pcd").write_text("mine")
    Path("a.pcd").chmod(0o600)
    code, _, err = cli("convert", "a.ply", "--to", "pcd")
    assert (code, "--force" in err) == (1, True)
    assert cli("convert", "a.ply", "--to", "pcd", "--skip-existing", "-q") == (0, "", "")
    assert Path("a.pcd").read_text() == "mine"
    assert cli("convert", "a.ply", "--to", "pcd", "--force") == (0, "", "a.ply -> a.pcd: 20 points\n")
    assert len(formats.read("a.pcd")) == 20
    assert Path("a.pcd").stat().st_mode & 0o777 == 0o600


def test_inputs_that_share_an_output_stop_the_run_before_any_work(cli):
    save("in/a.ply", "in/z.ply", "more/z.xyz")
    code, _, err = cli("convert", "in", "more", "-o", "out", "--to", "pcd", "--force")
    assert code == 2
    assert "in/z.ply and more/z.xyz" in err
    assert not Path("out").exists()


def test_an_input_named_twice_is_done_once(cli):
    save("in/a.ply")
    code, out, _ = cli("convert", "in/a.ply", "in/../in/a.ply", "in", "-o", "out", "--json")
    assert (code, len(out.splitlines())) == (0, 1)


@pytest.mark.parametrize("again", ["--force", "--skip-existing"])
@pytest.mark.parametrize("options", [["--to", "pcd"], ["-o", "in/out"], ["-o", "in", "--to", "pcd"]])
def test_a_second_run_does_not_take_outputs_for_inputs(cli, options, again):
    save("in/a.ply", "in/sub/b.ply")
    assert cli("convert", "in", *options)[0] == 0
    before = tree("in")
    code, out, _ = cli("convert", "in", *options, again, "--json")
    assert (code, sorted(records(out)), tree("in")) == (0, ["in/a.ply", "in/sub/b.ply"], before)


def test_marked_outputs_are_not_inputs_even_from_a_shell_pattern():
    save("in/a.ply", "in/a.completed.ply", "in/b.completed.pcd")
    for inputs in (["in"], ["in/a.completed.ply", "in/a.ply"]):
        for settings in (batch.Settings(force=True), batch.Settings(skip_existing=True)):
            assert [unit.source for unit in batch.make_plan(MARKED, inputs, settings).units] == [
                "in/a.ply"
            ] * settings.force


def test_odd_names_stay_text(cli):
    names = [f"{name}.ply" for name in ODD_NAMES]
    save(*(f"in/{name}" for name in names))
    Path("list").write_bytes(b"".join(os.fsencode(f"in/{name}\0") for name in names))
    code, out, _ = cli("convert", "--from-list", "list", "-o", "listed", "--json")
    assert (code, sorted(records(out))) == (0, sorted(f"in/{name}" for name in names))
    code, _, err = cli("convert", "in", "-o", "out")
    assert tree("out") == tree("listed") == sorted(names)
    assert len(err.splitlines()) == len(names) + 1
    assert "[red]x[1]" in err
    assert "\x1b" not in err + cli("info", "in")[1]


def test_a_list_saved_on_windows(cli):
    save("a.ply", "b c.ply")
    Path("list").write_bytes(b"\xef\xbb\xbfa.ply\r\n\r\nb c.ply\r\n")
    assert cli("convert", "--from-list", "list", "-o", "out")[0] == 0
    assert tree("out") == ["a.ply", "b c.ply"]


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "a.ply",
        "a.ply b.pcd",
        "a.ply -o out.e57",
        "a.ply -o out.ply --to pcd",
        "a.ply --to obj",
        "a.ply -o out.xyz --encoding binary",
        "a.ply -o out.ply --fields x,y",
        "a.ply -o out.ply --las-scale 0.01",
        "a.ply -o out.ply --force --skip-existing",
        "a.ply -o out.ply --jobs 0",
        "a.ply -o - --json",
        "a.ply b.pcd -o out.ply",
        "a.ply b.pcd -o -",
        "a.ply - -o out",
        "--from-list nothing",
        "- -o out.ply --scheduler tcp://127.0.0.1:1",
    ],
)
def test_wrong_usage(cli, arguments):
    save("a.ply", "b.pcd")
    code, out, err = cli("convert", *arguments.split())
    assert (code, out, tree(".")) == (2, "", ["a.ply", "b.pcd"])
    assert err


def test_an_empty_folder_is_an_error(cli):
    Path("in").mkdir()
    code, _, err = cli("convert", "in", "-o", "out")
    assert (code, "no point clouds" in err) == (1, True)


def test_a_device_is_written_to_and_not_replaced(cli):
    save("a.ply")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli("convert", "a.ply", "-o", "pipe", "--force")[0] == 0
    assert os.read(reader, 10_000) == Path("a.ply").read_bytes()
    os.close(reader)


def test_files_of_all_sizes_pass_through_the_overlapping_stages(cli, monkeypatch):
    monkeypatch.setattr(pipeline, "SMALL_BYTES", 1000)
    monkeypatch.setattr(pipeline, "LARGE_BYTES", 5000)
    counts = np.random.default_rng(0).choice([10, 200, 200, 900], 24)
    for number, count in enumerate(counts):
        save(f"in/{number}.ply", count=count)
    Path("in/10a.ply").write_bytes(bytes(2000))
    code, out, _ = cli("convert", "in", "-o", "out", "--json", "--jobs", "1")
    assert (code, len(out.splitlines())) == (1, len(counts) + 1)
    assert all(Path("out", f"{n}.ply").read_bytes() == Path("in", f"{n}.ply").read_bytes() for n in range(len(counts)))


def test_groups_keep_the_order_and_stay_small_in_memory():
    sizes = np.random.default_rng(0).choice(
        [1, pipeline.LARGE_BYTES // 3, pipeline.LARGE_BYTES], 200, p=[0.6, 0.3, 0.1]
    )
    units = [Unit(str(number), "", None, int(size), False) for number, size in enumerate(sizes)]
    groups = list(pipeline.grouped(units, 5))
    assert [unit for group in groups for unit in group] == units and max(map(len, groups)) == 5
    assert all(len(group) == 1 or sum(unit.size for unit in group) < pipeline.LARGE_BYTES for group in groups)


def test_info(cli):
    grid = np.mgrid[:4, :5, :1].reshape(3, -1).T * 0.5
    formats.write(np.vstack([grid, [np.nan] * 3]), "a.pcd")
    code, out, err = cli("info", "a.pcd", "missing.ply", "--json")
    facts = records(out)["a.pcd"]
    assert (code, "missing.ply" in err, records(out)["missing.ply"]["status"]) == (1, True, "failed")
    assert (facts["points"], facts["invalid_points"], facts["spacing"]) == (21, 1, 0.5)
    assert facts["bounds"] == {"min": [0, 0, 0], "max": [1.5, 2, 0]}
    assert facts["fields"] == dict.fromkeys("xyz", "float64")
    assert ["spacing", "0.5"] in [line.split() for line in cli("info", "a.pcd")[1].splitlines()]

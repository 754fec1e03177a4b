import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import pcctool
from pcctool.cli import app


def run(*arguments):
    return CliRunner().invoke(app, ["complete", *map(str, arguments)])


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_the_result_goes_beside_the_scan(chair, tmp_path, suffix):
    pcctool.write(pcctool.PointCloud.from_xyz(chair), tmp_path / f"scan{suffix}")
    report = json.loads(run(tmp_path / f"scan{suffix}", "--json").stdout)
    result = pcctool.read(tmp_path / f"scan.completed{suffix}")
    assert (report["kind"], report["generated"]) == ("object", result.fields["generated"].sum())
    np.testing.assert_array_equal(result.xyz, pcctool.complete(chair).xyz)


def test_the_thread_count_does_not_change_the_bytes(examples):
    command = [
        sys.executable,
        "-c",
        "from pcctool.cli import main; main()",
        "complete",
        examples / "scans/vase.ply",
        "-o",
        "-",
    ]
    one, two = (subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": n}) for n in "12")
    assert one.startswith(b"ply") and one == two


def test_each_scan_finds_its_boxes_in_a_folder(examples, tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("a", "b"):
        shutil.copy(examples / "room.ply", tmp_path / f"scans/{name}.ply")
    (tmp_path / "boxes").mkdir()
    shutil.copy(examples / "room.json", tmp_path / "boxes/a.json")
    done = run(tmp_path / "scans", "--boxes", tmp_path / "boxes", "--json", "--jobs", 1)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (done.exit_code, first["objects"], second["status"]) == (1, 2, "failed")
    assert "b.json" in second["error"]


def test_foreign_weights_are_named(examples, tmp_path):
    from pcctool.bundled import bundled_weights

    done = run(
        examples / "scans/vase.ply", "-o", tmp_path / "out.ply", "--weights", bundled_weights("scenes.safetensors")
    )
    assert done.exit_code == 1 and "not written by `pcctool train grnet`" in done.stderr
    assert not (tmp_path / "out.ply").exists()


def test_objects_are_chosen_listed_and_split(examples, tmp_path):
    first, second = json.loads((examples / "room.json").read_text())
    boxes = [first | {"label": "[b]Chair"}, second | {"label": "Van"}, first | {"center": [0, 0, 9], "label": "car"}]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    options = "--boxes", tmp_path / "boxes.json", "--only", "car", "--split", "--json"
    report = json.loads(run(examples / "room.ply", "-o", tmp_path / "out.ply", *options).stdout)
    chair, van, empty = report["per_object"]
    assert (chair["label"], chair["left_alone"], chair["box"]["center"]) == (
        "[b]Chair",
        "not chosen by --only",
        first["center"],
    )
    assert empty["left_alone"].startswith("too few points") and van["left_alone"] is None
    part = pcctool.read(report["parts"]["2"])
    assert list(report["parts"]) == ["2"] and len(part) == van["measured"] + van["added"]
    assert report["confidence"] == pytest.approx(part.fields["confidence"][van["measured"] :].mean(), abs=1e-3)


@pytest.mark.parametrize(
    "options", [["--only", "car", "--object"], ["--mesh", "--points", 9], ["--mesh", "--new-only"]]
)
def test_options_that_would_be_ignored_are_refused(examples, tmp_path, options):
    assert run(examples / "scans/vase.ply", "-o", tmp_path / "out.ply", *options).exit_code != 0
    assert not list(tmp_path.iterdir())


def test_an_array_of_several_scans_is_not_one_object(chair):
    with pytest.raises(pcctool.PcctoolError, match="separate scans"):
        pcctool.complete(np.random.default_rng(0).permutation(chair)[:4000].reshape(4, 1000, 3))

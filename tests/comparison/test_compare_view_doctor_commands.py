import io
import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import Image

import pcctool
from pcctool.cli import doctor
from pcctool.viewing import window
from pcctool.viewing.picture import picture, span_labels, upright_axes

BALL = np.random.default_rng(0).normal(size=(9000, 3))
BALL /= np.linalg.norm(BALL, axis=1, keepdims=True)
HALVES = pcctool.PointCloud.from_xyz(BALL, generated=(BALL[:, 2] > 0).astype(np.uint8))


@pytest.fixture(autouse=True)
def ball_file(tmp_path):
    pcctool.write(HALVES, tmp_path / "ball.ply")


def draw(*clouds, **options):
    return np.asarray(picture(clouds, **{"angles": [(0, 0)], "size": 96} | options)).astype(int)


def test_compare_prints_a_table_or_strict_json(run):
    pcctool.write(BALL * 1.001, "larger.npy")
    code, output, _ = run("compare", "ball.ply", "larger.npy")
    assert code == 0 and b"Hausdorff   0.001 " in output
    record = json.loads(run("compare", "ball.ply", "ball.ply", "--json")[1])
    assert (record["status"], record["f_score"], record["d1_psnr"]) == ("done", 1, None)


def test_compare_reads_streams_and_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pcctool.encode(HALVES))))
    assert json.loads(run("compare", "ball.ply", "-", "--json")[1])["hausdorff"] == 0


def test_compare_pairs_folders_and_goes_on_after_failures(run):
    for name in ("a/in/[red]x.ply", "b/in/[red]x.completed.npy", "a/cut.ply", "b/cut.ply", "a/only.ply", "b/extra.ply"):
        pcctool.write(BALL, name)
    Path("b/cut.ply").write_bytes(Path("b/cut.ply").read_bytes()[:500])
    code, output, errors = run("compare", "a", "b")
    assert code == 1 and [line.split()[0] for line in output.splitlines()[1:]] == [b"in/[red]x.completed.npy", b"Mean"]
    assert [line.split(": ")[1] for line in errors.splitlines()] == ["b/cut.ply", "b/extra.ply", "a/only.ply"]
    assert run("compare", "a", "ball.ply")[0] == 2


def test_compare_pairs_scans_and_their_completions_each_with_its_own(run):
    for name in ("a/x.ply", "a/x.completed.ply", "b/x.pcd", "b/x.completed.pcd"):
        pcctool.write(BALL[:100], name)
    code, output, _ = run("compare", "a", "b", "--json")
    pairs = {record["input"]: record["reference"] for record in map(json.loads, output.splitlines())}
    assert (code, pairs) == (0, {"b/x.pcd": "a/x.ply", "b/x.completed.pcd": "a/x.completed.ply"})


def test_columns_are_passed_on(run):
    np.savetxt("table.txt", np.column_stack([np.ones(len(BALL)), BALL]))
    assert json.loads(run("compare", "ball.ply", "table.txt", "--columns", "_,x,y,z", "--json")[1])["hausdorff"] == 0
    assert run("view", "table.txt", "--columns", "heat,x,y,z", "--colour", "heat", "--size", "64")[0] == 0


def test_view_says_that_it_takes_no_folder(run):
    code, _, errors = run("view", ".", "-o", "a.png")
    assert code == 1 and "it is a folder" in errors


def test_the_legend_tells_map_coordinates_apart():
    assert span_labels(499999.7712, 500000.2312) == ("499999.7712", "500000.2312")
    assert (span_labels(0, 0.123456), span_labels(2, 2)) == (("0", "0.1235"), ("2", "2"))


def test_generated_points_stand_out_and_up_is_up():
    for up, top_is_orange in (("z", True), ("-z", False)):
        image = draw(HALVES, up=up)
        orange = image[..., 0] > image[..., 2] + 30
        assert (orange[15:40, 40:-40].mean() > 0.7, orange[56:80, 40:-40].mean() < 0.1) == (top_is_orange,) * 2


@pytest.mark.parametrize("up", ["x", "Y", "+z", "-x", "-y", "-z"])
def test_pictures_are_never_mirrored(up):
    assert np.linalg.det(upright_axes(up)) == pytest.approx(1)
    assert upright_axes(up)[2, "xyz".index(up[-1].lower())] == (-1 if "-" in up else 1)


def test_light_comes_from_the_upper_left():
    brightness = draw(BALL).sum(axis=2)
    assert np.median(brightness[25:40, 25:40]) > 1.3 * np.median(brightness[56:71, 56:71])


def test_map_coordinates_strays_and_nans_do_not_change_the_picture():
    messy = np.vstack([BALL, [[1e4, 0, 0], [np.nan, 0, 0]]]) * 7 + 5e6
    assert np.abs(draw(messy) - draw(BALL)).mean() < 1


def test_a_part_is_drawn_at_the_scale_of_the_whole():
    covered = (draw(BALL, BALL[(BALL[:, 2] > 0) & (BALL[:, 1] > 0)]) < 250).any(axis=2)
    assert covered[:, 96:].sum() / covered[:, :96].sum() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("points", [BALL[:1], BALL[:1].repeat(200, axis=0), BALL * [0, 0, 1], BALL * [1, 1, 0]])
def test_degenerate_clouds_are_still_visible(points):
    assert (draw(points, colour="z") < 250).any(axis=2)[:48].any()


def test_fields_and_distances_choose_the_colours():
    by_height, by_distance = draw(BALL, colour="Z"), draw(BALL, reference=[[0, 0, -1.0]])
    for image in (by_height, by_distance):
        middle = image[:96, image.shape[1] // 2 - 9 : image.shape[1] // 2 + 9].mean(axis=1)
        yellowness = middle[:, 1] - middle[:, 2]
        assert yellowness[12:20].mean() > 50 > 0 > yellowness[78:85].mean()
    labelled = pcctool.PointCloud.from_xyz(BALL, label=np.where(BALL[:, 2] > 0, 40, 7))
    assert np.array_equal(draw(labelled, labelled, colour="label")[:96], draw(HALVES, HALVES)[:96])


def test_view_writes_a_picture_and_keeps_an_existing_one(run):
    assert run("view", "ball.ply", "--size", "64")[0] == 0
    first = Path("ball.png").read_bytes()
    assert Image.open("ball.png").width >= 3 * 60
    code, _, errors = run("view", "ball.ply", "--size", "80")
    assert code == 1 and "--force" in errors and Path("ball.png").read_bytes() == first
    assert run("view", "ball.ply", "--size", "64", "-o", "-")[1] == first


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--colour", "heat"], 1, "choose from x, y, z, generated"),
        (["--angle", "30"], 2, "two numbers"),
        (["--up", "w"], 2, "not an axis"),
        (["-o", "ball.ply", "--force"], 2, "end the name in .png"),
        (["missing.ply"], 1, "missing.ply: No such file"),
    ],
)
def test_view_explains_mistakes(run, options, code, message):
    result = run("view", "ball.ply", *options)
    assert result[0] == code and message in result[2] and not Path("ball.png").exists()


def test_with_a_display_view_opens_a_window(run, monkeypatch):
    open3d = MagicMock()
    monkeypatch.setattr(window, "has_display", lambda: True)
    monkeypatch.setattr(window, "import_open3d", lambda: open3d)
    assert run("view", "ball.ply", "ball.ply")[0] == 0
    left, _, right, _ = (call.args[0] for call in open3d.utility.Vector3dVector.call_args_list)
    assert left[:, 0].max() < right[:, 0].min() and open3d.visualization.Visualizer().run.call_count == 1


def test_doctor_passes_and_notices_missing_weights(run, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "import_open3d", MagicMock(side_effect=pcctool.PcctoolError("run apt-get")))
    code, output, _ = run("doctor", "--json")
    statuses = {finding["check"]: finding["status"] for finding in map(json.loads, output.splitlines())}
    assert code == 0 and statuses["torch"] == statuses["CPU kernels"] == statuses["grnet.safetensors"] == "ok"
    assert statuses["Open3D's system libraries"] == "absent" and "GPU" in statuses
    monkeypatch.setattr(doctor, "bundled_weights", lambda name: tmp_path / name)
    code, output, _ = run("doctor")
    assert code == 1 and b"failed  grnet.safetensors" in output

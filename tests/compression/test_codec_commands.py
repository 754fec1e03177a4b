"""pcctool encode and pcctool decode, as a shell script uses them."""

import json
import subprocess
import sys

import coded_clouds as clouds
import numpy as np
import pytest
from typer.testing import CliRunner

from pcctool import formats
from pcctool.cli import app
from pcctool.cloud import PointCloud


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(app, [*line.split(), "--jobs", "1"])
    assert result.exit_code == code, result.output
    return result


@pytest.mark.parametrize("suffix", ["ply", "pcd", "las", "laz", "csv"])
def test_a_file_comes_back_in_its_format(suffix, tmp_path):
    options = {"las_scale": 0.001} if suffix.startswith("la") else {}
    scan = tmp_path / f"scan.{suffix}"
    formats.write(PointCloud(clouds.survey(500).fields), scan, **options)
    before = clouds.fingerprint(formats.read(scan))
    summary = run(f"encode {scan.name} --verify").stderr
    assert all(word in summary for word in ("verified", "exact", "--quality", "--max-error"))
    scan.unlink()
    (tmp_path / "scan.pcc").rename("scan.bin")
    run("decode scan.bin")
    assert clouds.fingerprint(formats.read(scan)) == before


@pytest.mark.parametrize("option", ["--max-error 0.2", "--max-error 0.2 --geometry-only", "--quality 3"])
def test_lossy_las_stays_las_on_its_scale(option):
    formats.write(PointCloud(clouds.survey(1500).fields), "scan.laz", las_scale=0.001)
    facts = json.loads(run(f"encode scan.laz {option} --verify --json").stdout)
    run("decode scan.pcc -o out.laz")
    source, decoded = formats.read("scan.laz"), formats.read("out.laz")
    assert list(decoded.fields) == list(source.fields)[: 3 if "--geometry-only" in option else None]
    assert decoded.meta.las.scale == source.meta.las.scale
    assert (len(decoded), facts["source_points"]) == (facts["points"], 1500)
    assert 0 < facts["reached_error"] <= (facts["max_error"] or 2)


def test_points_thins_a_stream_of_any_mode():
    formats.write(cloud := clouds.surface(500), "scan.ply")
    run("encode scan.ply")
    run("decode scan.pcc -o few.ply --points 50")
    few = formats.read("few.ply")
    assert len(np.unique(few.xyz, axis=0)) == 50 and np.isin(few.fields["x"], cloud.fields["x"]).all()


def test_a_damaged_stream_fails_alone_and_leaves_no_file(tmp_path):
    (tmp_path / "in").mkdir()
    formats.write(clouds.surface(50), "scan.ply")
    run("encode scan.ply -o in/good.pcc")
    (tmp_path / "in/cut.pcc").write_bytes((tmp_path / "in/good.pcc").read_bytes()[:-9])
    assert "cut short" in run("decode in -o out", code=1).stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.ply"]


def test_pipes_and_wrong_usage():
    def piped(line, data):
        return subprocess.run([sys.executable, "-m", "pcctool", *line.split()], input=data, capture_output=True)

    scan = formats.dumps(clouds.surface(50))
    assert piped("decode - -o -", piped("encode - -o -", scan).stdout).stdout == scan
    refused = piped("encode - -o - --quality 1 --max-error 1", scan)
    assert (refused.returncode, refused.stdout) == (2, b"") and b"one of them" in refused.stderr


def test_fast_and_keep_order_reach_the_encoder():
    formats.write(cloud := clouds.surface(), "scan.ply")
    facts = json.loads(run("encode scan.ply --max-error 0.01 --fast --keep-order --verify --json").stdout)
    run("decode scan.pcc -o out.ply")
    assert facts["fast"] and np.linalg.norm(formats.read("out.ply").xyz - cloud.xyz, axis=1).max() <= 0.01

import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import pcctool
from pcctool.comparison import completers

TRUTH = np.eye(3, dtype=np.float32)
SHAPES = [("02691156", "a", 1 / 128), ("02691156", "b", 1 / 64), ("03001627", "c", 0)]
TABLE = [
    "Category Pairs CD-L1 x 10^3 CD-L2 x 10^4 F-score at 0.01",
    "airplane 2 11.719 3.052 0.500",
    "chair 1 0.000 0.000 1.000",
    "Mean of categories 5.859 1.526 0.750",
    "Overall 3 7.812 2.035 0.667",
]


def moved(error):
    return TRUTH + np.float32([error, 0, 0])


def table(result):
    assert result[0] == 0, result[2]
    return [" ".join(line.split()) for line in result[1].decode().splitlines()]


def write_hdf5(path, **arrays):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture
def pcn(run):
    for category, shape, error in SHAPES:
        pcctool.write(TRUTH, f"pcn/test/complete/{category}/{shape}.pcd")
        pcctool.write(moved(error), f"pcn/test/partial/{category}/{shape}/00.pcd")
        pcctool.write(moved(error), f"out/{category}/{shape}/00.completed.ply")


@pytest.mark.parametrize("reference", ["pcn", "pcn/test", "pcn/test/complete"])
def test_pcn_gives_the_papers_table(run, pcn, reference):
    assert table(run("compare", reference, "out")) == table(run("compare", reference, "pcn/test/partial")) == TABLE


def test_json_and_rows_by_file_have_every_figure_and_a_missing_result_fails(run, pcn):
    assert table(run("compare", "pcn", "out", "--by-file"))[1].startswith("02691156/a/00.completed.ply 0.007812")
    Path("out/03001627/c/00.completed.ply").unlink()
    code, output, _ = run("compare", "pcn", "out", "--json")
    first, _, last = map(json.loads, output.splitlines())
    assert (first["category"], first["threshold"], first["hausdorff"]) == ("airplane", 0.01, 1 / 128)
    assert (code, last["status"], last["reference"]) == (1, "failed", "pcn/test/complete/03001627/c.pcd")


def test_a_data_set_and_its_copy_pair_by_name(run, pcn):
    assert len(run("compare", "pcn/test", "pcn/test/", "--json")[1].splitlines()) == 6


def test_completion3d(run):
    for category, shape, error in SHAPES:
        write_hdf5(f"val/gt/{category}/{shape}.h5", data=TRUTH)
        write_hdf5(f"val/partial/{category}/{shape}.h5", data=moved(error))
    assert table(run("compare", "val", "val/partial")) == TABLE
    assert "Hausdorff 0 largest distance" in table(run("compare", *["val/gt/03001627/c.h5"] * 2))


def test_mvp(run):
    scans = np.repeat([moved(error) for *_, error in SHAPES], 26, axis=0)
    write_hdf5("MVP_Test_CP.h5", incomplete_pcds=scans + 1, complete_pcds=[TRUTH] * 3, labels=np.repeat([0, 0, 3], 26))
    write_hdf5("results.h5", results=scans)
    assert table(run("compare", "MVP_Test_CP.h5", "results.h5"))[1] == "airplane 52 11.719 3.052 0.500"
    write_hdf5("results.h5", results=scans[:5])
    assert "5 results for 78 partial scans" in run("compare", "MVP_Test_CP.h5", "results.h5")[2]


def test_own_categories_keep_a_threshold_in_proportion(run):
    for name, size in (("mugs/a", 100), ("jugs/a", 200)):
        pcctool.write(TRUTH * size, f"data/complete/{name}.ply")
        pcctool.write(TRUTH * size + 0.5, f"data/partial/{name}.ply")
    lines = table(run("compare", "data", "data/partial"))
    assert lines[0].endswith("at 1%") and [line.split()[::4] for line in lines[1:3]] == [
        ["jugs", "1.000"],
        ["mugs", "1.000"],
    ]
    assert table(run("compare", "data/complete", "data/partial", "--by-category")) == lines


def test_a_checkpoint_is_judged_by_its_networks_own_output(run, pcn, monkeypatch):
    Path("grnet.pth").write_bytes(b"PK")
    monkeypatch.setattr(completers, "load_original", lambda *_: SimpleNamespace(predict=lambda points, rng: points))
    assert table(run("compare", "pcn", "--complete", "--weights", "grnet.pth")) == TABLE
    assert run("compare", "pcn")[0] == run("compare", "pcn", "out", "--complete")[0] == 2
    assert "holds no pairs" in run("compare", "out", "--complete")[2]


def test_the_shipped_weights_are_judged_as_the_command_completes(run):
    examples = Path(__file__).parents[2] / "examples"
    scan, whole = (pcctool.read(examples / folder / "vase.ply") for folder in ("scans", "whole"))
    pcctool.write(scan, "data/partial/vase.ply")
    pcctool.write(whole, "data/complete/vase.ply")
    expected = pcctool.compare(whole, pcctool.complete(scan, scene=False)).chamfer_l1
    assert table(run("compare", "data", "--complete"))[1].startswith(f"Overall 1 {expected * 1e3:.3f}")

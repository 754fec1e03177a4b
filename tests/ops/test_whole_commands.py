"""Each command that can use a GPU, from its arguments to its output."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import pcctool
from pcctool.ops import device as devices

testing = pytest.importorskip("typer.testing")
ROOT = Path(__file__).parents[2]
SCAN, WHOLE = (str(ROOT / "examples" / folder / "vase.ply") for folder in ("scans", "whole"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    from pcctool.cli import app

    return testing.CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def run(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_doctor(launched):
    findings = {each["check"]: each["status"] for each in map(json.loads, run("doctor", "--json").splitlines())}
    assert findings["GPU"] == findings["Gridding, backward"] == findings["Nearest, map coordinates"] == "ok"


def test_compare_gives_the_same_figures(launched):
    pcctool.write(pcctool.read(SCAN).xyz[::20] + 5e6, "a.ply")
    pcctool.write(pcctool.read(WHOLE).xyz[::40] + 5e6, "b.ply")
    on_cpu = run("compare", "a.ply", "b.ply", "--json", "--device", "cpu")
    assert not launched
    assert run("compare", "a.ply", "b.ply", "--json", "--device", "cuda") == on_cpu and "knn_tree_double" in launched


def test_the_lossy_encoder_gives_the_same_bytes(launched):
    pcctool.write(pcctool.read(SCAN).take(np.arange(1500)), "scan.ply")
    for device in ("cpu", "cuda"):
        run("encode", "scan.ply", "--quality", "3", "--device", device, "-o", f"{device}.pcc")
        assert bool(launched) == (device == "cuda")
    assert Path("cuda.pcc").read_bytes() == Path("cpu.pcc").read_bytes()


@pytest.fixture
def latents():
    vectors = np.load(path := ROOT / "tests/dpcc/vectors/dpcc_normals.npz")
    torch.save({name[3:]: torch.from_numpy(vectors[name]) for name in vectors if name.startswith("sd.")}, "dpcc.pth")
    return ("decode", str(path), "--weights", "dpcc.pth", "--device", "cuda", "-o", "out.ply"), vectors["dec2.xyz"]


def test_the_authors_latents_decode(launched, latents):
    run(*latents[0])
    assert np.abs(pcctool.read("out.ply").xyz - latents[1]).max() < 1e-4


def test_a_full_gpu_is_not_blamed_on_the_checkpoint(gpu, latents):
    assert devices.kernel_problem() is None
    gpu.full = True
    result = invoke(*latents[0])
    assert result.exit_code == 1 and "GPU is out of memory" in result.stderr and "dpcc.pth" not in result.stderr


def test_a_step_of_train_dpcc(launched):
    pcctool.write(pcctool.read(SCAN).take(np.arange(1500)), "scan.ply")
    run("train", "dpcc", "scan.ply", "--narrow", "--minutes", "0.001", "--device", "cuda", "-o", "my.safetensors")
    stream = pcctool.encode(pcctool.read("scan.ply"), quality=3, weights="my.safetensors", device="cpu")
    assert len(pcctool.decode(stream, weights="my.safetensors")) == 1500

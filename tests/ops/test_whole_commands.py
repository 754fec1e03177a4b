"""Each command that can use a GPU, from its arguments to its output."""

import functools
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


GRID_KERNELS = {"gridding_forward", "reverse_forward", "sampling_vertices", "sampling_forward"}


def close(a, b):
    """A batch on the GPU may round the network's last bits differently."""
    result = pcctool.compare(a, b, device="cpu")
    return result.f_score > 0.99 and result.points == pytest.approx(result.reference_points, rel=0.05)


def test_complete_takes_a_folder_as_one_batch(launched):
    for name, step in (("a", 8), ("b", 9)):
        pcctool.write(pcctool.read(SCAN).xyz[::step] + 5e6, f"in/{name}.ply")
    lines = run("complete", "in", "-o", "out", "--device", "cuda", "--jobs", "1", "--json").splitlines()
    assert set(launched) == {*GRID_KERNELS, "knn_tree_double"} and not any("warnings" in line for line in lines)
    assert close(pcctool.complete(pcctool.read("in/b.ply"), device="cpu"), pcctool.read("out/b.ply"))


def test_complete_makes_a_mesh_of_what_is_in_a_box(launched):
    room, boxes = (str(ROOT / "examples" / name) for name in ("room.ply", "room.json"))
    Path("one.json").write_text(json.dumps(json.loads(Path(boxes).read_text())[:1]))
    for device in ("cpu", "cuda"):
        run("complete", room, "--boxes", "one.json", "--device", device, "-o", f"{device}.stl")
    assert set(launched) >= GRID_KERNELS and close(pcctool.read_mesh("cpu.stl"), pcctool.read_mesh("cuda.stl"))


def test_complete_with_a_checkpoint_of_the_authors(launched):
    from pcctool.completion.paper.network import OriginalGRNet

    with torch.device("meta"):
        shapes = OriginalGRNet().state_dict()
    weights = {name: torch.full((), 1e-3).to(like.dtype).expand(like.shape) for name, like in shapes.items()}
    torch.save({"grnet": weights}, "grnet.pth")
    pcctool.write(scan := pcctool.read(SCAN).xyz[::8], "scan.ply")
    run("complete", "scan.ply", "--weights", "grnet.pth", "--device", "cuda")
    assert set(launched) >= GRID_KERNELS and len(pcctool.read("scan.completed.ply")) > len(scan)


@pytest.mark.parametrize("options", [("-o", "my.safetensors"), ("--paper", "-o", "my.pth")], ids=["compact", "paper"])
def test_a_step_of_train_grnet(launched, monkeypatch, options):
    from pcctool.completion.compact.network import Architecture
    from pcctool.training import feed, paper, validation

    monkeypatch.setattr(Architecture, "scaled", lambda scale: Architecture(16, (16, 16, 64), (1, 1, 1), 16))
    monkeypatch.setattr(paper, "OriginalGRNet", functools.partial(paper.OriginalGRNet, 2))
    monkeypatch.setattr(paper, "_GRIDDING_PHASE", (0, 1))
    monkeypatch.setattr(paper, "WHOLE_POINTS", 256)
    monkeypatch.setattr(validation, "_MOST_CASES", 1)
    monkeypatch.setattr(feed, "worker_count", lambda device: 0)
    pcctool.write(pcctool.read(SCAN).xyz[::20], "data/partial/vase.ply")
    pcctool.write(pcctool.read(WHOLE).xyz[::40], "data/complete/vase.ply")
    run("train", "grnet", "data", "--scratch", "--batch-size", "2", "--minutes", "1e-4", "--device", "cuda", *options)
    assert set(launched) >= {*GRID_KERNELS, "sampling_backward"} and Path(options[-1]).exists()

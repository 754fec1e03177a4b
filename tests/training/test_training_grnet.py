import numpy as np
import torch
from PIL import Image
from toy_shapes import BAR, CAMERA, write_obj, write_pairs
from typer.testing import CliRunner

import pcctool
from pcctool.bundled import GRNET, bundled_weights
from pcctool.cli import app
from pcctool.completion.compact.network import Architecture, CompactGRNet
from pcctool.training import validation
from pcctool.training.data import open_data
from pcctool.training.examples import Batch, Examples
from pcctool.training.grnet import losses
from pcctool.training.optimiser import optimisers
from pcctool.training.scanner import depth_scan


def test_every_weight_gets_a_gradient_and_the_losses_fall(tmp_path):
    torch.manual_seed(0)
    model = CompactGRNet(Architecture(16, (16, 16, 64), (1, 1, 1), 32))
    examples, rng = Examples(open_data(write_pairs(tmp_path, 1)).training), np.random.default_rng(0)
    batch = Batch.of([examples(rng), examples(rng)])
    solvers, totals = optimisers(model, 3e-3, 0), []
    for _ in range(20):
        total = sum(losses(model, batch, 16).values())
        model.zero_grad()
        total.backward()
        for solver in solvers:
            solver.step()
        totals.append(total.item())
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []
    assert totals[-1] < 0.8 * totals[0]


def test_the_command_trains_on_one_mesh_and_its_weights_complete_a_scan(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_MOST_CASES", 1)
    write_obj(tmp_path / "meshes/bar.obj", BAR)
    output = tmp_path / "mine.safetensors"
    command = ["train", "grnet", str(tmp_path / "meshes"), "-o", str(output), "--minutes", "1e-4", "--batch-size", "2"]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "too few to hold any out" in result.stderr and "kept the weights of step 1: CD-L1" in result.stderr
    assert np.asarray(Image.open(f"{output}.png"))[300:].std() > 10
    scan = depth_scan(BAR, CAMERA, 0, np.random.default_rng(0))
    ours, shipped = pcctool.complete(scan, weights=output, scene=False), pcctool.complete(scan, scene=False)
    assert len(ours) > len(scan) and ours.xyz.tobytes() != shipped.xyz.tobytes()
    assert "--force" in str(CliRunner().invoke(app, command).exception)
    assert "from other data" in str(CliRunner().invoke(app, [*command, "--force", "--seed", "1"]).exception)


def test_a_picture_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "mine.safetensors.png").write_text("mine")
    result = CliRunner().invoke(app, ["train", "grnet", str(tmp_path), "-o", str(tmp_path / "mine.safetensors")])
    assert "mine.safetensors.png exists" in str(result.exception)


def test_boxes_trains_on_the_labelled_shapes_and_its_weights_take_only_labelled_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_MOST_CASES", 1)
    write_obj(tmp_path / "meshes/tools/bar.obj", BAR)
    output = tmp_path / "mine.safetensors"
    command = ["train", "grnet", str(tmp_path / "meshes"), "--minutes", "1e-4", "--batch-size", "2", "-o"]
    boxed = [*command, str(output), "--boxes", "--weights", str(bundled_weights(GRNET))]
    assert "no shape has a label" in str(CliRunner().invoke(app, boxed).exception)
    write_obj(tmp_path / "meshes/bus/bar.obj", BAR)
    assert "shapes: 1 to train on" in CliRunner().invoke(app, boxed, catch_exceptions=False).stderr

    scan = depth_scan(BAR, CAMERA, 0, np.random.default_rng(0))
    for label in ("bus", None):
        boxes = [pcctool.Box.upright([0, 0, 0], np.ptp(BAR.vertices, axis=0), label=label)]
        ours, shipped = (pcctool.complete(scan, boxes=boxes, weights=weights).xyz for weights in (output, None))
        assert len(ours) > len(scan) and np.array_equal(ours, shipped) == (label is None)
    again = [*command, str(tmp_path / "next.safetensors"), "--weights", str(output)]
    assert "add --boxes" in str(CliRunner().invoke(app, again).exception)

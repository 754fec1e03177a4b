"""The trainer of the paper's GRNet, on a network of a sixteenth of its width."""

import functools
import math
import zipfile

import numpy as np
import pytest
import torch
from toy_shapes import BAR, box_distance, write_obj, write_pairs
from typer.testing import CliRunner

import pcctool
from pcctool.cli import app
from pcctool.completion.paper import checkpoints
from pcctool.completion.paper.network import OriginalGRNet
from pcctool.completion.scan import Scan
from pcctool.training import paper, validation
from pcctool.training.data import open_data
from pcctool.training.loop import Run


@pytest.mark.parametrize(("scale", "shift", "expected"), [(0.8, 0, 0.8), (1000, 5e6, 1)])
def test_pairs_keep_a_frame_that_suits_the_network_and_get_one_otherwise(tmp_path, scale, shift, expected):
    subjects = open_data(write_pairs(tmp_path, 2, lambda points: points * scale + shift)).training
    points, mask, whole = paper._batch(subjects, 3, 0, 0)
    assert whole.shape == (3, 16384, 3) and 500 < mask[0].sum() < 2048 and not points[~mask].any()
    for cloud in (points[mask], whole):
        assert np.abs(box_distance(cloud.numpy() / expected, BAR)).max() < 0.006


def test_meshes_are_scanned_virtually(tmp_path):
    write_obj(tmp_path / "bar.obj", BAR)
    points, mask, whole = paper._batch(open_data(tmp_path).training, 2, 0, 0)
    assert np.median(np.abs(box_distance(points[mask].numpy(), BAR))) < 0.005
    assert np.abs(box_distance(whole.numpy(), BAR)).max() < 1e-6


def test_the_schedule_is_150_epochs_in_three_phases(tmp_path, monkeypatch):
    model, weights, phases, read = torch.nn.ParameterList([torch.zeros(())]), [], [], []

    def losses(model, batch, rng, gridding):
        weights.append(model[0].item())
        phases.append(gridding)
        return {"slope": -model[0]}

    case = validation.Case(Scan(BAR.vertices, None), BAR.vertices)
    monkeypatch.setattr(paper, "losses", losses)
    monkeypatch.setattr(paper, "WHOLE_POINTS", 8)
    monkeypatch.setattr(paper, "_case_from", lambda subjects, index, rng: read.append(index) or case)
    assert paper.train_paper(model, range(4), Run(tmp_path / "run", math.inf), 2).step == 300
    assert (np.sort(np.reshape(read, (150, 4))) == range(4)).all()
    assert phases == [False] * 100 + [True] * 100 + [False] * 100
    np.testing.assert_allclose(np.diff(weights), [1e-4] * 100 + [5e-5] * 199, rtol=1e-3)


def test_the_gridding_loss_reaches_every_weight(tmp_path):
    torch.manual_seed(0)
    model, batch = OriginalGRNet(2), paper._batch(open_data(write_pairs(tmp_path, 1)).training, 1, 0, 0)
    paper.losses(model, batch, np.random.default_rng(0), gridding=True)["gridding"].backward()
    assert all(weight.grad.any() for name, weight in model.named_parameters() if name.endswith("weight"))


def test_the_command_writes_a_checkpoint_of_the_authors_kind(tmp_path, monkeypatch):
    for module in (paper, checkpoints):
        monkeypatch.setattr(module, "OriginalGRNet", functools.partial(OriginalGRNet, 2))
    monkeypatch.setattr(validation, "_MOST_CASES", 1)
    data, output = write_pairs(tmp_path / "data", 5), tmp_path / "mine.pth"
    command = ["train", "grnet", str(data), "--paper", "--minutes", "1e-4", "--batch-size", "2", "-o"]
    assert "1 held out" in CliRunner().invoke(app, [*command, str(output)], catch_exceptions=False).stderr

    checkpoint = torch.load(output, weights_only=True)
    assert not zipfile.is_zipfile(output) and list(checkpoint) == ["epoch_index", "best_metrics", "grnet"]
    assert list(checkpoint["best_metrics"]) == ["F-Score", "ChamferDistance"]
    torch.nn.ModuleDict({"module": OriginalGRNet(2)}).load_state_dict(checkpoint["grnet"])
    scan = pcctool.read(data / "partial/bars/0/00.npy")
    assert len(pcctool.complete(scan, weights=output, up="y", scene=False)) > len(scan)
    assert torch.equal(paper.first_model(output).fc14.weight, checkpoint["grnet"]["module.fc14.weight"])
    assert ".pth" in str(CliRunner().invoke(app, [*command, "mine.safetensors"]).exception)

"""Scans that share the network's batches, as they do on a GPU. Here the batches run on the CPU."""

import json
import shutil

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import pcctool
from pcctool.bundled import bundled_weights
from pcctool.cli import app
from pcctool.completion import pipeline, placement
from pcctool.completion.compact.inference import CompactCompleter
from pcctool.completion.compact.weights import load_compact
from pcctool.formats.boxes import read_boxes
from pcctool.ops.neighbours import nearest

NAMES = ("cabinet", "chair", "vase")


@pytest.fixture
def batches(monkeypatch):
    """Send objects through in threes, and list how many real ones each batch held."""
    held, fields = [], CompactCompleter.fields
    completer = CompactCompleter(load_compact(bundled_weights("grnet.safetensors"), torch.device("cpu")), 3)
    monkeypatch.setattr(pipeline, "load_completer", lambda *_: completer)
    monkeypatch.setattr(CompactCompleter, "fields", lambda self, scans: held.append(len(scans)) or fields(self, scans))
    return held


def test_each_cloud_gets_its_own_surfaces_whatever_shares_its_batch(examples, batches):
    scans = [pipeline.Request(pcctool.read(examples / f"scans/{name}.ply")) for name in NAMES]
    scans.insert(2, pipeline.Request(pcctool.read(examples / "room.ply"), read_boxes(examples / "room.json")))
    together = pipeline.complete_together(scans, pipeline.Options())
    assert (batches, [len(each.outcomes) for each in together]) == ([3, 2], [1, 1, 2, 1])
    for (cloud, boxes, _), each in zip(scans, together, strict=True):
        alone, size = pcctool.complete(cloud, boxes=boxes).xyz, np.linalg.norm(np.ptp(cloud.xyz, axis=0))
        assert len(each.content) == pytest.approx(len(alone), rel=0.01) and len(alone) > len(cloud)
        assert np.median(nearest(each.content.xyz[len(cloud) :], alone)[0]) < 1e-3 * size


@pytest.mark.parametrize(
    ("device", "repays", "expected"), [("auto", True, [3]), ("auto", False, [1] * 3), ("cpu", True, [1] * 3)]
)
def test_a_folder_is_batched_where_a_gpu_would_repay(
    examples, tmp_path, monkeypatch, batches, chamfer, device, repays, expected
):
    monkeypatch.setattr(placement.Demand, "gpu_repays", lambda *_: repays)
    shutil.copytree(examples / "scans", tmp_path / "in")
    arguments = "complete", tmp_path / "in", "-o", tmp_path / "out", "--jobs", 1, "--device", device, "--json"
    lines = CliRunner().invoke(app, list(map(str, arguments))).stdout.splitlines()
    assert (batches, [json.loads(line)["status"] for line in lines]) == (expected, ["done"] * 3)
    for name in NAMES:
        before, after = (chamfer(pcctool.read(tmp_path / side / f"{name}.ply").xyz, name) for side in ("in", "out"))
        assert after < before


@pytest.mark.parametrize(
    ("scans", "cores", "present", "wins"),
    [
        (10, 2, True, False),
        (500, 2, True, True),
        (500, 2, False, False),
        (5000, 6, True, True),
        (5000, 32, True, False),
    ],
)
def test_a_gpu_repays_long_runs_on_few_cores(monkeypatch, scans, cores, present, wins):
    monkeypatch.setattr(placement, "seems_to_have_gpu", lambda: present)
    assert placement.COMPACT.gpu_repays(scans, cores) == wins

"""The trainer of the octree's network learns, and writes weights of the shape that the coder loads."""

import coded_clouds as clouds
import pytest
from safetensors.numpy import load_file

from pcctool import formats
from pcctool.bundled import bundled_weights
from pcctool.compression.stream.octree.models import FULL, QUICK
from pcctool.training import octree as training


@pytest.mark.parametrize("model", [FULL, QUICK], ids=["full", "quick"])
def test_training_lowers_the_rate(model, tmp_path, monkeypatch):
    formats.write(clouds.surface(), tmp_path / "sheet.ply")
    monkeypatch.setattr(training, "SAMPLES", 40_000)
    monkeypatch.setattr(training, "_fused_surface", lambda _: clouds.voxels().xyz)
    rounds = training.train([tmp_path / "sheet.ply"], tmp_path / "new.safetensors", seconds=3600, model=model)
    rates = [next(rounds) for _ in range(4)]
    assert rates[-1] < 0.8 * rates[0]
    new, bundled = (
        load_file(path)["weights"] for path in (tmp_path / "new.safetensors", bundled_weights(model.weights_file))
    )
    assert (new.shape, new.dtype) == (bundled.shape, bundled.dtype)

"""The weights were written by 0.3.0 at a tiny size, and the expected values by its network."""

from pathlib import Path

import numpy as np
import torch

from pcctool.completion.compact.inputs import PackedInputs
from pcctool.completion.compact.weights import load_compact
from pcctool.completion.scan import Hints, Scan

DATA = Path(__file__).parent / "data"


@torch.no_grad()
def test_they_compute_what_they_did(chair):
    model = load_compact(DATA / "version2.safetensors", "cpu")
    inputs = PackedInputs.of([Scan(chair, np.random.default_rng(0), Hints(np.array([2.0, 1, 1])))]).padded()
    refined = torch.stack(model.refine(model(inputs, model.outline(inputs)), 0.9 * inputs.points[:, :300]))
    np.testing.assert_allclose(refined, np.load(DATA / "version2-refined.npy"), atol=1e-4)

"""The weights were written by 0.2.0's trainer at a tiny size, and the expected values by its network."""

from pathlib import Path

import numpy as np
import torch

from pcctool.completion.compact.weights import load_compact

DATA = Path(__file__).parent / "data"


@torch.no_grad()
def test_they_compute_what_they_did():
    model = load_compact(DATA / "version1.safetensors", "cpu")
    points = torch.from_numpy(np.random.default_rng(0).uniform(-0.3, 0.3, (1, 300, 3)).astype("f4"))
    inputs = points, torch.ones(1, 300, dtype=torch.bool), torch.tensor([[1.0, 0.7, 0.4]])
    refined = torch.cat(model.refine(model(*inputs, model.box(*inputs)), 0.9 * points), -1)[0]
    np.testing.assert_allclose(refined, np.load(DATA / "version1-refined.npy"), atol=1e-4)

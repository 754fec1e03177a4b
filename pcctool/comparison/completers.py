"""Completing a data set's partial scans in order to judge the weights."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pcctool
from pcctool.cloud import PointCloud
from pcctool.comparison.geometry import finite_part
from pcctool.completion.compact.weights import is_safetensors
from pcctool.completion.paper.checkpoints import load_original
from pcctool.ops.device import choose_device, use_device

_NETWORK_SECONDS = 0.1  # for one scan on a CPU


def completer(weights: Path | None, device: str, scans: int) -> Callable[[PointCloud], Any]:
    """Return what completes one of so many scans.

    A checkpoint of the full-size GRNet gives the network's own output in the data's frame, which is what the papers
    score. Other weights give what `pcctool complete --object` writes.
    """
    device = choose_device(device, scans * _NETWORK_SECONDS)
    if weights is None or is_safetensors(weights):
        return lambda scan: pcctool.complete(scan, weights=weights, scene=False, device=device)
    with use_device(device):
        model = load_original(weights, device)

    def predict(scan: PointCloud) -> np.ndarray:
        with use_device(device):
            return model.predict(finite_part(scan).xyz, np.random.default_rng(0))

    return predict

import numpy as np
import pytest
import torch

from pcctool import PcctoolError
from pcctool.completion.labels import LABELS
from pcctool.completion.scenes.road_users import RoadUserNet, classify
from pcctool.training.clutter import random_clutter
from pcctool.training.lidar import cluster_scan
from pcctool.training.loop import Run
from pcctool.training.road_users import train_road_users
from pcctool.training.shapes import Shape, unit_mesh


def test_the_shipped_network_takes_little_clutter_for_road_users():
    rng, chances = np.random.default_rng(12345), []
    while len(chances) < 60:
        vertices, faces = random_clutter(rng)
        vertices[:, 1] = vertices[:, 1].clip(min=0)
        points, _, hints = cluster_scan(unit_mesh(vertices, faces), None, np.ptp(vertices, axis=0).max(), rng)
        if len(points) >= 32:
            chances.append(classify(points, hints, hints.sensor @ hints.up - hints.support)[None])
    assert np.mean(np.array(chances) > 0.5) > 0.85


def test_training_moves_every_weight_and_needs_each_label(tmp_path):
    mesh = unit_mesh(*random_clutter(np.random.default_rng(1)))
    model, run = RoadUserNet(), Run(tmp_path / "checkpoint", 60, steps=2)
    before = [weight.clone() for weight in model.parameters()]
    train_road_users(model, [Shape(mesh, label) for label in LABELS], run)
    assert not any(map(torch.equal, before, model.parameters()))
    with pytest.raises(PcctoolError, match="folders named"):
        train_road_users(model, [Shape(mesh, "car")], run)

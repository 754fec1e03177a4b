"""Road users in labelled boxes, which have a network of their own."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcctool
from pcctool import Box
from pcctool.bundled import BOXED_GRNET, GRNET, bundled_weights
from pcctool.ops.neighbours import nearest
from pcctool.training.scanner import Camera, depth_scan, outer_surface
from pcctool.training.vehicles import generated_vehicle

TO_Z_UP = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])  # and facing +X


def car_from_behind(seed):
    """Return a scan that lacks the car's foot, its box and its whole surface, with a diagonal of 1."""
    rng = np.random.default_rng(seed)
    mesh = generated_vehicle("car", rng)
    scan = depth_scan(mesh, Camera.orbiting(2.6, 0.1, 2.5, 50, 110), 0.003, rng) @ TO_Z_UP
    box = Box.upright([0, 0, 0], 1.04 * np.ptp(mesh.vertices @ TO_Z_UP, axis=0), label="car")
    return scan[box.relative(scan)[:, 2] > -0.7], box, outer_surface(mesh, 8000, rng) @ TO_Z_UP


def error(result, whole):
    return (nearest(result.xyz, whole)[0].mean() + nearest(whole, result.xyz)[0].mean()) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_car_gets_a_roof_and_four_wheels(seed):
    scan, box, whole = car_from_behind(seed)
    result = pcctool.complete(scan, boxes=[box])
    assert error(result, whole) < 0.012
    x, y, z = box.relative(result.xyz).T
    floor = np.median(z[(np.abs(x) < 0.3) & (np.abs(y) < 0.4) & (z < 0)])
    for front, left in itertools.product((1, -1), repeat=2):
        assert z[(front * x > 0.4) & (left * y > 0.5)].min() < floor - 0.05
    assert z[(np.abs(x + 0.1) < 0.1) & (np.abs(y) < 0.2)].max() > 0.8


@pytest.mark.parametrize(("yaw", "sides"), [(np.pi, [0, 1, 2]), (np.pi / 2, [1, 0, 2])])
def test_a_box_that_faces_the_wrong_way_still_gives_the_car(yaw, sides):
    scan, box, whole = car_from_behind(0)
    turned = Box.upright(box.centre, box.size[sides], yaw, "car")
    assert error(pcctool.complete(scan, boxes=[turned]), whole) < 0.018


@pytest.mark.parametrize("seed", range(2))
def test_the_result_moves_with_the_scan_and_its_box(seed):
    scan, box, _ = car_from_behind(seed)
    turn = Rotation.random(rng=seed).as_matrix()
    moved = Box(box.centre @ turn * 4000 + 7000, box.axes @ turn, box.size * 4000, "car")
    result = (pcctool.complete(scan @ turn * 4000 + 7000, boxes=[moved]).xyz - 7000) @ turn.T / 4000
    assert nearest(result, pcctool.complete(scan, boxes=[box]).xyz)[0].mean() < 0.006


def test_each_box_goes_to_its_network_and_a_users_weights_replace_theirs():
    scan, box, _ = car_from_behind(0)
    scan = np.concatenate([scan + np.array([0, aside, 0]) for aside in (0, 1, 2)])
    boxes = [
        replace(box, centre=np.array([0, aside, 0.0]), label=label) for aside, label in enumerate(["car", None, "van"])
    ]

    def results(weights):
        parts = pcctool.complete(scan, boxes=boxes, weights=weights, split=True, new_only=True)
        return np.array([hash(parts[number].xyz.tobytes()) for number in (1, 2, 3)])

    shipped = results(None)
    assert (results(bundled_weights(BOXED_GRNET)) == shipped).all()
    assert (results(bundled_weights(GRNET)) == shipped).tolist() == [False, True, False]

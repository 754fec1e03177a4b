import numpy as np
import pytest
from toy_shapes import BAR, CUBE, box, box_distance

from pcctool.training.lidar import lidar_scan
from pcctool.training.rooms import random_scene_scan
from pcctool.training.scanner import Camera, Mesh, depth_scan, joined, outer_surface
from pcctool.training.sensors import UP, random_scan

HALF = 0.5 / 3**0.5
CAR = box(1.8, 1.5, 4.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_scan_lies_on_the_faces_that_the_camera_sees(seed):
    rng = np.random.default_rng(seed)
    camera = Camera.orbiting(*rng.uniform(-1.5, 1.5, 2), rng.uniform(0.9, 4), 40, 60)
    points = depth_scan(CUBE, camera, 0, rng)
    face = np.abs(points).argmax(axis=1)
    across = points[np.arange(len(points)), face]
    assert len(points) > 500
    np.testing.assert_allclose(np.abs(across), HALF, atol=1e-9)
    assert (np.sign(across) * (camera.axes[2] * camera.distance)[face] > HALF).all()


def test_the_outer_surface_leaves_out_what_is_inside():
    points = outer_surface(joined([CUBE, Mesh(CUBE.vertices / 2, CUBE.faces)]), 3000, np.random.default_rng(0))
    np.testing.assert_allclose(np.abs(points).max(axis=1), HALF)
    assert (np.abs(points) > HALF - 1e-9).mean(axis=0).min() > 0.28


def test_virtual_scenes_are_much_larger_than_their_objects():
    scans = [random_scene_scan([CUBE], np.random.default_rng(seed)) for seed in range(10)]
    assert np.median([np.ptp(scan, axis=0).max() for scan in scans if len(scan)]) > 3


def test_random_scans_lie_on_their_object_and_their_hints_are_true():
    scans = [random_scan(BAR, np.random.default_rng(seed)) for seed in range(80)]
    for points, normals, hints in scans:
        assert np.quantile(np.abs(box_distance(points, BAR)), 0.9) < 0.015
        if normals is not None:
            assert np.mean(box_distance(points + 0.03 * normals, BAR) > 0) > 0.97
        if hints.sensor is not None:
            rays = hints.sensor - points
            towards = points + 0.03 * rays / np.linalg.norm(rays, axis=1, keepdims=True)
            assert np.mean(box_distance(towards, BAR) > box_distance(points, BAR)) > 0.5
        if hints.support is not None:
            assert hints.up is UP and abs(hints.support - BAR.vertices[:, 1].min()) < 0.02
    for given in ([scan.normals for scan in scans], *zip(*(scan.hints[:3] for scan in scans), strict=True)):
        assert 0 < sum(each is None for each in given) < len(scans)


def test_lidar_scans_keep_to_their_object_and_their_boxes_hold_it():
    scans = [lidar_scan(CAR, "car", np.random.default_rng(seed)) for seed in range(80)]
    for points, _, hints in scans:
        assert hints.up is UP and hints.label in ("car", None)
        assert (box_distance(points, CAR) < 0.04).all() and (points[:, 1] > CAR.vertices[:, 1].min()).all()
        if hints.box:
            assert hints.box.contains(0.6 * CAR.vertices, 1).all() and abs(hints.box.axes[0, 2]) > 0.95
    counts = [len(scan.points) for scan in scans]
    assert min(counts) < 50 and max(counts) > 2000
    assert 20 < sum(scan.hints.box is not None for scan in scans) < 60


def test_only_vehicles_have_windows():
    def deepest(label):
        scans = [lidar_scan(CAR, label, np.random.default_rng(seed)).points for seed in range(30)]
        points = np.concatenate(scans)
        return -box_distance(points[points[:, 1] > 0], CAR).min()

    assert deepest("car") > 0.07 > deepest("bicycle")

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcctool
from pcctool.completion.prepare.axes import find_axes
from pcctool.completion.prepare.sensor import find_sensor
from pcctool.completion.surface.points import local_normals
from pcctool.ops.cells import group_by_cell
from pcctool.ops.neighbours import nearest


@pytest.mark.parametrize("name", ["chair", "cabinet", "vase"])
def test_examples_come_much_closer_to_their_whole_surface(examples, chamfer, name):
    scan = pcctool.read(examples / f"scans/{name}.ply")
    result = pcctool.complete(scan)
    assert "object_id" not in result.fields
    assert chamfer(result.xyz, name) < 0.75 * chamfer(scan.xyz, name)


@pytest.mark.parametrize("seed", range(4))
def test_pose_unit_and_position_do_not_matter(chair, chamfer, seed):
    rng = np.random.default_rng(seed)
    turn, unit = Rotation.random(rng=rng).as_matrix(), 10.0 ** (3 * seed - 3)
    offset = np.array([6e5, 5e6, 300]) * unit
    result = pcctool.complete(chair @ turn * unit + offset).xyz
    assert chamfer((result - offset) / unit @ turn.T) < 0.75 * chamfer(chair)


def test_the_seed_decides_the_result(chair):
    first, again, other = (pcctool.complete(chair, seed=seed).xyz for seed in (1, 1, 2))
    assert first.tobytes() == again.tobytes() != other.tobytes()


@pytest.mark.parametrize("kind", ["far", "absurd", "clump", "dust", "missed returns"])
def test_strays_do_not_spoil_the_result(chair, chamfer, kind):
    rng = np.random.default_rng(0)
    strays = {
        "far": [[40, 0, 0]],
        "absurd": [[1e30, -1e30, 0], [np.inf, 0, 0], [np.nan] * 3],
        "clump": rng.normal(3, 0.01, (100, 3)),
        "dust": rng.uniform(-1.5, 1.5, (100, 3)),
        "missed returns": np.full((20_000, 3), 5.0),
    }[kind]
    result = pcctool.complete(np.concatenate([strays, chair])).xyz
    assert chamfer(result[len(strays) :]) < 0.75 * chamfer(chair)


def test_fifty_points_are_enough(chair, chamfer):
    few = np.random.default_rng(0).permutation(chair)[:50]
    assert chamfer(pcctool.complete(few).xyz) < chamfer(few)


def test_a_flat_scan_gives_finite_points():
    flat = np.random.default_rng(0).random((2000, 3)) * [1, 0.6, 0]
    assert np.isfinite(pcctool.complete(flat).xyz).all()


@pytest.mark.parametrize("name", ["chair", "cabinet", "vase"])
@pytest.mark.parametrize("count", [2000, None])
def test_a_whole_object_gains_next_to_nothing(examples, name, count):
    whole = np.random.default_rng(0).permutation(pcctool.read(examples / f"whole/{name}.ply").xyz)[:count]
    assert len(pcctool.complete(whole)) < 1.05 * len(whole)


def test_hints_reach_the_network(chair):
    results = [pcctool.complete(chair, **hints).xyz.tobytes() for hints in ({}, {"up": "z"}, {"label": "car"})]
    assert len(set(results)) == 3
    assert pcctool.complete(chair, label="gazebo").xyz.tobytes() == results[0]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.eye(3), "only 3 distinct"),
        (np.ones((500, 3)), "only 1 distinct"),
        (np.full((500, 3), np.nan), "only 0 distinct"),
        (np.linspace([0, 0, 0], [1, 2, 3], 500, dtype=np.float32), "on a line"),
        (np.r_[np.linspace([0, 0, 0], [1, 2, 3], 500), [[90, 0, 0]]], "on a line"),
    ],
)
def test_scans_without_a_shape_are_refused(points, cause):
    with pytest.raises(pcctool.PcctoolError, match=cause):
        pcctool.complete(points)


@pytest.mark.parametrize("count", [0, 1, 500, 40_000])
def test_points_gives_exactly_that_many(chair, chamfer, count):
    result = pcctool.complete(chair, points=count)
    assert result.fields["generated"].sum() == count == len(np.unique(result.xyz[len(chair) :], axis=0))
    assert chamfer(result.xyz) <= 1.01 * chamfer(chair)


def test_confident_points_are_more_often_right(examples, chair):
    whole = pcctool.read(examples / "whole/chair.ply").xyz
    every, sure = (pcctool.complete(chair, min_confidence=least) for least in (0, 0.7))
    assert 0 < sure.fields["generated"].sum() < every.fields["generated"].sum()
    assert sure.fields["confidence"].min() >= 0.7
    errors = [nearest(result.xyz[len(chair) :], whole)[0].mean() for result in (sure, every)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("seed", range(5))
def test_axes_are_found_in_any_pose(chair, seed):
    rng = np.random.default_rng(seed)
    turn = Rotation.random(rng=rng).as_matrix()
    axes = find_axes(rng.permutation(chair) @ turn)
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-9)
    assert np.abs(axes @ turn.T).max(axis=0).min() > np.cos(np.radians(1.5))


def test_local_normals_agree_with_an_eigen_decomposition():
    points = np.random.default_rng(0).normal(size=(300, 3)) * [1, 1, 0.05] @ Rotation.random(rng=1).as_matrix()
    normals = local_normals(points, points, 30)
    patches = points[nearest(points, points, 30)[1]]
    expected = np.array([np.linalg.eigh(np.cov(patch.T))[1][:, 0] for patch in patches])
    np.testing.assert_allclose(np.abs((normals * expected).sum(axis=1)), 1, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_sensor_is_found_from_shuffled_and_moved_points(chair, seed):
    rng = np.random.default_rng(seed)
    turn, offset = Rotation.random(rng=rng).as_matrix(), rng.normal(0, 1e5, 3)
    azimuth, elevation, distance = np.radians(35), np.radians(25), 1.5 * np.linalg.norm([0.46, 0.46, 0.915])
    direction = [np.cos(elevation) * np.sin(azimuth), -np.cos(elevation) * np.cos(azimuth), np.sin(elevation)]
    found = find_sensor(rng.permutation(chair) @ turn + offset, rng)
    np.testing.assert_allclose((found - offset) @ turn.T, distance * np.array(direction) + [0, 0, 0.4575], atol=0.1)


@pytest.mark.parametrize("name", ["chair", "cabinet", "vase"])
def test_no_sensor_is_invented_for_resampled_points(examples, name):
    whole = pcctool.read(examples / f"whole/{name}.ply").xyz
    for points in (whole, group_by_cell(whole, 0.02).means(whole), np.unique(np.rint(whole * 100), axis=0)):
        assert find_sensor(points, np.random.default_rng(0)) is None

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from pcctool import PcctoolError, PointCloud, compare
from pcctool.comparison.metrics import Match, psnr

VECTORS = dict(np.load(Path(__file__).parent / "data" / "metrics.npz"))
PLANE = np.mgrid[0:11, 0:11, 0:1].reshape(3, -1).T.astype(float)


def coloured(points, colours):
    return PointCloud.from_xyz(points, **dict(zip(("red", "green", "blue"), colours.T, strict=True)))


def test_distances_worked_by_hand():
    result = compare([[0, 0, 0], [10, 0, 0]], [[0, 1, 0], [10, 0, 2], [10, 6, 0]], threshold=2)
    # From the reference: 1 and 2. To it: 1, 2 and 6. A distance equal to the threshold is a miss.
    assert (result.chamfer_l1, result.hausdorff, result.peak) == ((1.5 + 3) / 2, 6, 10)
    assert result.chamfer_l2 == pytest.approx(5 / 2 + 41 / 3)
    assert (result.precision, result.recall, result.f_score) == pytest.approx((1 / 3, 1 / 2, 2 / 5))
    assert result.d1_psnr == pytest.approx(10 * math.log10(300 / (41 / 3)))
    assert result.colour_rms is None


def test_d2_counts_only_the_distance_from_the_plane():
    result = compare(PLANE, PLANE + np.array([0.3, 0, 0.4]), peak=1023)
    assert (result.d1_rms, result.d2_rms) == pytest.approx((0.5, 0.4))
    assert result.d2_psnr == pytest.approx(10 * math.log10(3 * 1023**2 / 0.16))
    assert result.threshold == pytest.approx(math.hypot(10, 10) / 100)


def test_d2_takes_the_files_normals_at_any_length():
    normals = {"nx": np.full(121, 5.0), "ny": np.zeros(121), "nz": np.zeros(121)}
    moved = PLANE + np.array([0.3, 0, 0.4])
    assert compare(PointCloud.from_xyz(PLANE, **normals), moved).d2_rms == pytest.approx(0.3)
    normals["nx"][:] = np.nan
    assert compare(PointCloud.from_xyz(PLANE, **normals), moved).d2_rms == pytest.approx(0.4)


def test_doubling_every_point_gives_a_density_error_of_one_and_a_half():
    assert compare(PLANE, PLANE.repeat(2, axis=0), density_radius=1.5).density == pytest.approx(1 / 2 + 1)


def test_colour_error_worked_by_hand_across_depths():
    grey = np.full((121, 3), 100, np.uint8)
    greener = (grey + np.array([0, 6, 0])).astype(np.uint16) * 257
    result = compare(coloured(PLANE, grey), coloured(PLANE, greener))
    assert result.colour_rms == pytest.approx(math.sqrt(36 / 3))
    assert result.luma_psnr == pytest.approx(20 * math.log10(255 / (6 * 0.7152)))


@pytest.mark.parametrize("count", [1, 2, 300])
def test_a_shuffled_copy_with_duplicates_and_nans_is_perfect(count):
    rng = np.random.default_rng(count)
    points = np.vstack([rng.integers(0, 5, (count, 3)), [np.nan, 0, 0]])
    cloud = coloured(points, rng.integers(0, 256, (count + 1, 3), np.uint8))
    result = compare(cloud, cloud.take(rng.permutation(count + 1)))
    assert (result.points, result.hausdorff, result.f_score, result.d2_psnr) == (count, 0, 1, math.inf)
    assert (result.density, result.colour_rms) == (0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_scores_do_not_depend_on_unit_or_position(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 400, 3))
    here, there = asdict(compare(a, b)), asdict(compare(a * 0.25 + 5e6, b * 0.25 + 5e6))
    for name in ("f_score", "d1_psnr", "d2_psnr", "density"):
        assert there[name] == pytest.approx(here[name], rel=1e-5)


def test_matches_grnets_metrics():
    pred, truth = VECTORS["grnet.pred"][0], VECTORS["grnet.gt"][0]
    assert compare(truth, pred, threshold=0.01).f_score == pytest.approx(VECTORS["grnet.fscore"])
    unpadded = compare(truth[truth.sum(1) != 0], pred[pred.sum(1) != 0])
    assert unpadded.chamfer_l1 * 1000 == pytest.approx(VECTORS["grnet.cd_l1_x1000"], rel=1e-5)
    assert unpadded.chamfer_l2 * 1000 == pytest.approx(VECTORS["grnet.cd_l2_x1000"], rel=1e-5)


@pytest.mark.parametrize(("name", "distance_weight"), [("shapenet", 1e-4), ("semantickitti", 1e-5)])
def test_matches_dpccs_metrics(name, distance_weight):
    vectors = {key.removeprefix(f"{name}."): value.astype(float) for key, value in VECTORS.items()}
    match = Match.of(vectors["block"][:, :3], vectors["dec2.xyz"])
    d2_psnr = psnr(3 * vectors["metric.peak"] ** 2, match.d2_error(vectors["block"][:, 3:]))
    actual = match.chamfer_l2(), d2_psnr, match.density(0.15, distance_weight).total
    assert actual == pytest.approx(
        [float(vectors[f"metric.{key}"]) for key in ("chamfer", "psnr", "density")], rel=1e-3
    )


def test_unusable_arguments_are_refused():
    with pytest.raises(PcctoolError, match="no point"):
        compare(PLANE, np.zeros((0, 3)))
    with pytest.raises(PcctoolError, match="positive distance"):
        compare(PLANE, PLANE, threshold=-1)

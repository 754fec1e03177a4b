import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from pcctool import PcctoolError, PointCloud, compare
from pcctool.comparison.density import NEIGHBOURS, Indexed, density_error
from pcctool.comparison.metrics import LUMA, Match
from pcctool.ops.neighbours import NeighbourIndex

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
    clouds = vectors["block"][:, :3], vectors["dec2.xyz"]
    density = density_error(
        *(Indexed(each, NeighbourIndex(each, NEIGHBOURS)) for each in clouds), 0.15, distance_weight
    )
    expected = [float(vectors[f"metric.{key}"]) for key in ("chamfer", "density")]
    assert (Match.of(*clouds).chamfer_l2(), density.total) == pytest.approx(expected, rel=1e-3)


def mpegs_rules(a, a_colours, normals, b, b_colours):
    """D1, D2 and luma errors point by point, with duplicates merged and ties averaged."""

    def merged(points, colours):
        _, first, group, counts = np.unique(points, True, True, True, axis=0)
        return first, counts, np.array([colours[group.ravel() == i].sum(axis=0) // n for i, n in enumerate(counts)])

    (a_rows, a_counts, a_colours), (b_rows, b_counts, b_colours) = merged(a, a_colours), merged(b, b_colours)
    a, normals, b = a[a_rows], normals[a_rows], b[b_rows]
    table = np.square(a[:, None] - b).sum(axis=2)
    onward, back = table == table.min(axis=1, keepdims=True), table.min(axis=0)[:, None] == table.T
    lent = np.array(
        [normals[claims if claims.any() else own].mean(0) for claims, own in zip(onward.T, back, strict=True)]
    )

    def one_way(points, colours, ties, others, their_normals, their_colours, counts):
        for point, colour, tie in zip(points, colours, ties, strict=True):
            blend = np.floor(np.average(their_colours[tie], 0, counts[tie]) + 0.5)
            offsets = point - others[tie]
            yield (
                offsets[0] @ offsets[0],
                np.mean(np.vecdot(offsets, their_normals[tie]) ** 2),
                ((colour - blend) @ LUMA) ** 2,
            )

    there = one_way(a, a_colours, onward, b, lent, b_colours, b_counts)
    here = one_way(b, b_colours, back, a, normals, a_colours, a_counts)
    return np.maximum(np.mean(list(there), axis=0), np.mean(list(here), axis=0))


@pytest.mark.parametrize("seed", range(6))
def test_mpegs_errors_on_voxels_with_duplicates_and_ties(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 7, (250, 3)) * 2.0, rng.integers(0, 7, (rng.choice([30, 400]), 3)) * 2.0 + seed % 2
    a_colours, b_colours = (rng.integers(0, 256, each.shape, np.uint8) for each in (a, b))
    normals = rng.normal(size=a.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    reference = PointCloud(coloured(a, a_colours).fields | dict(zip(("nx", "ny", "nz"), normals.T, strict=True)))
    result = compare(reference, coloured(b, b_colours))
    actual = result.d1_rms**2, result.d2_rms**2, 255**2 / 10 ** (result.luma_psnr / 10)
    assert actual == pytest.approx(mpegs_rules(a, a_colours, normals, b, b_colours))


def test_a_crowd_at_one_position_counts_once_in_d1_and_d2():
    moved = PLANE + np.array([0, 0, 0.4])
    crowded = compare(np.vstack([PLANE, np.full((500, 3), 50.0)]), np.vstack([moved, np.full((500, 3), 50.0)]))
    assert (crowded.d1_rms, crowded.d2_rms) == pytest.approx([0.4 * math.sqrt(121 / 122)] * 2)
    assert crowded.chamfer_l1 == pytest.approx(0.4 * 121 / 621)


def test_fitted_normals_do_not_cancel_when_they_are_averaged():
    ball = np.random.default_rng(0).normal(size=(4000, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    outward = PointCloud.from_xyz(ball, **dict(zip(("nx", "ny", "nz"), ball.T, strict=True)))
    assert compare(ball, ball[:100] * 0.9).d2_rms == pytest.approx(compare(outward, ball[:100] * 0.9).d2_rms, rel=0.01)


def test_unusable_arguments_are_refused():
    with pytest.raises(PcctoolError, match="no point"):
        compare(PLANE, np.zeros((0, 3)))
    with pytest.raises(PcctoolError, match="positive distance"):
        compare(PLANE, PLANE, threshold=-1)

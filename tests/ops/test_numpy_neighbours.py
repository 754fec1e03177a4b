import subprocess
import sys

import numpy as np
import pytest

from pcctool.ops import cells, search_cuda
from pcctool.ops.cells import first_copies, group_by_cell, group_rows
from pcctool.ops.device import use_device
from pcctool.ops.neighbours import NeighbourIndex, median_spacing, nearest


def awkward_search(seed):
    """Millimetre detail with ties and crowds, on two sites that lie 400 km apart or at the origin."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.choice([1, 5, 600]), 3)).round(seed % 3) * 1e-3
    points += rng.choice([4e6, 4.4e6], (len(points), 1)) * (seed % 2)
    points[rng.random(len(points)) < rng.choice([0, 0.7])] = points[0]
    return points[::3] + rng.normal(size=3) * 1e-4, points, rng.choice([1, 7, 100])


@pytest.mark.parametrize("seed", range(16))
def test_equals_brute_force_with_crowds_and_map_coordinates(seed):
    query, points, k = awkward_search(seed)
    distances, indices = nearest(query, points, k)
    table = np.linalg.norm(query[:, None] - points, axis=2)
    np.testing.assert_allclose(distances, np.sort(table)[:, :k], rtol=3e-7)
    np.testing.assert_allclose(np.take_along_axis(table, indices, 1), distances, rtol=1e-15)
    assert all(len(set(row)) == len(row) for row in indices)


def test_the_gpu_gives_the_same_bits(launched, monkeypatch):
    monkeypatch.setattr(search_cuda, "NEIGHBOURS_AT_ONCE", 5000)
    searches = [awkward_search(seed) for seed in range(16)]
    with use_device("cuda"):
        found = [nearest(*search) for search in searches]
    assert set(launched) == {"knn_tree_double"}
    for search, results in zip(searches, found, strict=True):
        np.testing.assert_equal(results, nearest(*search))


@pytest.mark.parametrize("unit", [2.0**-500, 2.0**-70, 2.0**70, 2.0**500])
def test_the_unit_does_not_matter(unit):
    query, points = np.random.default_rng(0).normal(size=(2, 300, 3))
    distances, indices = nearest(query, points, 3)
    np.testing.assert_equal(nearest(query * unit, points * unit, 3), (distances * unit, indices))


def test_huge_strays_leave_the_other_results_alone():
    points = np.random.default_rng(0).normal(size=(300, 3))
    with_strays = np.vstack([points, np.full((20, 3), 3e38), -np.full((1, 3), 1e300)])
    np.testing.assert_equal(nearest(with_strays, with_strays, 4)[1][:300], nearest(points, points, 4)[1])


def test_a_crowd_is_reduced_to_its_first_members():
    points = np.zeros((200_000, 3), np.float32)
    points[::2] *= -1
    assert set(NeighbourIndex(points, 3).query(points)[1].ravel()) == {0, 1, 2}


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_points_must_be_finite(value):
    for clouds in np.stack([np.zeros((2, 3)), np.full((2, 3), value)])[[[0, 1], [1, 0]]]:
        with pytest.raises(ValueError, match="NaN or infinite"):
            nearest(*clouds)


def test_spacing_ignores_duplicates():
    line = np.arange(10.0)[:, None] * [0, 0.5, 0]
    assert median_spacing(line.repeat(3, axis=0)) == 0.5
    assert median_spacing(np.ones((5, 3))) == 0


def test_searching_on_the_cpu_needs_no_torch():
    program = (
        "import sys, numpy, pcctool.comparison\n"
        "pcctool.compare(numpy.eye(3), numpy.eye(3))\n"
        "assert not {'torch', 'open3d'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("bits", [1, 8, 19, 21, 40, 63])
@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (500,), (500, 3)])
def test_groups_are_those_of_numpy_unique(bits, shape):
    rng = np.random.default_rng(bits)
    rows = rng.choice(rng.integers(-(2**bits), 2**bits - 1, 6), shape)
    groups = group_rows(rows)
    _, first, of_row, counts = np.unique(rows, True, True, True, axis=0)
    np.testing.assert_equal((groups.first, groups.of_row, groups.counts), (first, of_row.ravel(), counts))
    np.testing.assert_equal(groups.order, np.argsort(groups.of_row, kind="stable"))


def test_cells_are_counted_from_the_lowest_corner():
    points = np.array([[1.5, 0, 0], [0, 0, 0], [0.5, 0, 0]]) + 4e6 + 0.75
    np.testing.assert_equal(group_by_cell(points, 1).means(points) - points[1], [[0.25, 0, 0], [1.5, 0, 0]])


def test_copies_are_found_even_if_hashes_collide(monkeypatch):
    points = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 2.5], (400, 3))
    expected = (points[:, None] == points).all(axis=2).argmax(axis=1)
    np.testing.assert_equal(first_copies(points), expected)
    monkeypatch.setattr(cells, "_hashes", lambda points: (points[:, 0] > 0).astype(np.uint64) << 60)
    np.testing.assert_equal(first_copies(points), expected)

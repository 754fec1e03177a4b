import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pcctool.ops.neighbours import NeighbourIndex, median_spacing, nearest


@pytest.mark.parametrize("seed", range(12))
def test_equals_brute_force_with_crowds_and_map_coordinates(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.choice([1, 5, 600]), 3)).round(seed % 3) + (4e6 if seed % 2 else 0)
    points[rng.random(len(points)) < rng.choice([0, 0.7])] = points[0]
    query, k = points[::3] + rng.normal(size=3) * 1e-3, rng.choice([1, 7, 100])
    distances, indices = nearest(query, points, k)
    table = cdist(query, points)
    np.testing.assert_allclose(distances, np.sort(table)[:, :k], atol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(table, indices, 1), distances, atol=1e-12)
    assert all(len(set(row)) == len(row) for row in indices)


def test_a_crowd_is_reduced_to_its_first_members():
    points = np.zeros((200_000, 3), np.float32)
    points[::2] *= -1
    assert set(NeighbourIndex(points, 3).query(points)[1].ravel()) == {0, 1, 2}


def test_spacing_ignores_duplicates():
    line = np.arange(10.0)[:, None] * [0, 0.5, 0]
    assert median_spacing(line.repeat(3, axis=0)) == 0.5
    assert median_spacing(np.ones((5, 3))) == 0


def test_comparing_needs_neither_torch_nor_numba():
    program = "import sys, pcctool.comparison; assert not {'torch', 'numba', 'open3d'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

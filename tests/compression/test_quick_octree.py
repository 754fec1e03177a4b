"""The quick octree model finds by table what a search would find."""

import numpy as np
import pytest

from pcctool.compression.encoder.octree import encode_cells
from pcctool.compression.stream.octree import levels, quick_context
from pcctool.compression.stream.octree.decoding import decode_cells
from pcctool.compression.stream.octree.models import FULL, QUICK


@pytest.mark.parametrize(("count", "depth"), [(1, 3), (60, 9), (900, 4), (4096, 3)])
def test_touching_nodes_match_a_dictionary(count, depth):
    cells = np.unique(np.random.default_rng(count).integers(2**depth, size=(count, 3)), axis=0)
    steps, leaf = np.indices((3, 3, 3)).reshape(3, -1).T - 1, np.zeros(len(cells), np.int32)
    for level, _ in levels.walk(
        cells, depth, leaf, leaves=True, root=quick_context.root, descend=quick_context.descend
    ):
        rows = {tuple(cell): row for row, cell in enumerate(level.cells.tolist())}
        around = (level.cells[:, None] + steps).tolist()
        assert level.near.tolist() == [[rows.get(tuple(cell), -1) for cell in window] for window in around]
    assert np.array_equal(level.cells[leaf], cells)


def test_a_solid_block_fills_every_input():
    cells = np.indices((16, 16, 16)).reshape(3, -1).T.copy()
    data, order = encode_cells(cells, sensor=np.array([8.0, 8, 8]), model=QUICK)
    assert np.array_equal(decode_cells(data), cells[order]) and len(data) < 200


@pytest.mark.parametrize("seed", range(3))
def test_a_surface_costs_little_more_than_with_the_full_model(seed):
    x, y = np.random.default_rng(seed).uniform(0, 120, (2, 40_000))
    cells = np.unique(np.column_stack([x, y, 20 + 9 * np.sin(x / 11 + seed) * np.cos(y / 17)]).astype(int), axis=0)
    full, quick = (len(encode_cells(cells, model=model)[0]) for model in (FULL, QUICK))
    assert quick < 1.15 * full

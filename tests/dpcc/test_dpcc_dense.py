"""However a layer's inputs are given, its sums are those of one float32 addition after another."""

import numpy as np
import pytest

from pcctool.compression.stream.dpcc.dense import Dense, Listed
from pcctool.compression.stream.dpcc.network import NARROW, WIDE


@pytest.mark.parametrize(
    "outputs", sorted({outputs for widths in (WIDE, NARROW) for _, outputs in widths.layer_shapes().values()})
)
@pytest.mark.parametrize("seed", range(6))
def test_skipping_zeros_changes_no_bit(outputs, seed):
    rng = np.random.default_rng([outputs, seed])
    rows = [1, 2, 5, 37, 64, 3][seed]
    parts = [
        rng.standard_normal((rows, width), np.float32) * (rng.random((rows, width)) < rng.choice([0, 0.2, 1]))
        for width in rng.choice([1, 9, 32, 33, 64, 77, 96, 125], 3)
    ]
    given = list(parts)
    if outputs >= 32:
        present = rng.random((rows, 27)) < 0.3
        groups = rng.standard_normal((rows, 27, 8), np.float32) * present[..., None]
        starts = np.append(0, present.sum(axis=1).cumsum())
        parts.insert(seed % 3, groups.reshape(rows, -1))
        given.insert(seed % 3, Listed(starts, np.nonzero(present)[1].astype(np.uint8), groups[present], 27))
    x = np.hstack(parts)
    layer = rng.standard_normal((x.shape[1] + 1, outputs), np.float32)
    expected = np.tile(layer[-1], (rows, 1))
    for column, weights in zip(x.T, layer[:-1], strict=True):
        expected += column[:, None] * weights
    assert np.array_equal(Dense(layer)(given)[:, :outputs], expected)
    assert np.array_equal(Dense(layer)(given, 0.0)[:, :outputs], expected.clip(0))


@pytest.mark.parametrize("inputs", [32, 64])
def test_chosen_pieces_are_those_of_the_whole_layer(inputs):
    rng = np.random.default_rng(inputs)
    layer, x = (
        Dense(rng.standard_normal((inputs + 1, 128), np.float32)),
        rng.standard_normal((21, inputs), np.float32).clip(0),
    )
    chosen = np.flatnonzero(rng.random(21 * 8) < 0.3)
    assert np.array_equal(layer.pieces(x, chosen), layer([x]).reshape(-1, 16)[chosen])

"""Clouds and comparisons for the format tests."""

from pathlib import Path

import numpy as np

from pcctool.cloud import PointCloud, Ragged

CASES = Path(__file__).parent / "cases"


def scan(count=50, dtype=np.float32, seed=0, **types):
    """Return a random cloud with further fields of the given types."""
    rng = np.random.default_rng(seed)
    fields = {
        name: (rng.random(count) if np.dtype(type).kind == "f" else rng.integers(0, 128, count)).astype(type)
        for name, type in types.items()
    }
    return PointCloud.from_xyz(rng.normal(size=(count, 3)).astype(dtype), **fields)


def assert_same_columns(actual, expected):
    assert actual.keys() == expected.keys()
    for name, column in expected.items():
        if isinstance(column, Ragged):
            assert_same_columns(vars(actual[name]), vars(column))
        else:
            np.testing.assert_array_equal(actual[name], column, err_msg=name, strict=True)


def assert_same_cloud(actual, expected):
    assert_same_columns(actual.fields, expected.fields)
    assert_same_columns(actual.lists, expected.lists)
    for key in ("comments", "obj_info", "viewpoint", "organised"):
        assert getattr(actual.meta, key) == getattr(expected.meta, key), key
    assert actual.meta.elements.keys() == expected.meta.elements.keys()
    for name, element in expected.meta.elements.items():
        assert_same_columns(actual.meta.elements[name], element)
    if expected.meta.las:
        assert actual.meta.las == expected.meta.las

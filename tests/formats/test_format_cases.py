"""Synthetic files in the forms that users meet. expected.json comes from the arrays that they were made of."""

import contextlib
import json

import numpy as np
import pytest
from cloud_checks import CASES, assert_same_cloud

from pcctool import formats
from pcctool.errors import PcctoolError

EXPECTED = json.loads((CASES / "expected.json").read_text())
GOOD = [name for name, case in EXPECTED.items() if "refuse" not in case]
CAUSES = {
    "truncated": "^truncated",
    "empty_file": "is empty",
    "no_points": "no points|NaN",
    "no_xyz": "no .*z coordinate|not x, y and z",
    "lfs_pointer": "Git LFS",
    "bad_row": "line 12 ",
}
USUAL_NAMES = {"R": "red", "G": "green", "B": "blue", "Intensity": "intensity"}


@pytest.mark.parametrize("name", GOOD)
def test_values_and_types(name):
    case, cloud = EXPECTED[name], formats.read(CASES / name)
    xyz = cloud.xyz[cloud.finite]
    assert len(xyz) == case["points"]
    np.testing.assert_allclose(xyz.sum(axis=0), case["xyz_sum"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(xyz[0], case["first_xyz"], rtol=0, atol=1e-5)
    for field, expected in case["fields"].items():
        column = cloud.fields[USUAL_NAMES.get(field, field)][cloud.finite]
        assert expected["dtype"] in (None, column.dtype.name)
        if column.dtype.kind == "f":
            np.testing.assert_allclose(column.sum(axis=0, dtype=np.float64), expected["sum"], rtol=0, atol=1e-3)
        else:
            assert sum(column.tolist()) == expected["sum"]
    assert cloud.meta.viewpoint == (tuple(case["viewpoint"]) if "viewpoint" in case else None)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in GOOD])
def test_refusal_gives_the_cause(name):
    with pytest.raises(PcctoolError, match=CAUSES[EXPECTED[name]["refuse"]]):
        formats.read(CASES / name)


@pytest.mark.parametrize("name", GOOD)
def test_bytes_with_no_name_read_as_the_file_does(name):
    assert_same_cloud(formats.loads((CASES / name).read_bytes()), formats.read(CASES / name))


@pytest.mark.parametrize("name", GOOD)
def test_nothing_changes_through_other_formats(name):
    cloud = formats.read(CASES / name)
    routes = [("ply", "ascii"), ("ply", "big-endian"), ("ply", "binary")]
    if not cloud.lists and not any(cloud.meta.elements.get(key) for key in ("face", "range_grid")):
        routes += [("pcd", "ascii"), ("pcd", "binary"), ("pcd", "compressed"), ("txt", None)]
        routes += [("las", None), ("laz", None)] if cloud.finite.all() else []
    for format, encoding in routes:
        there = formats.loads(formats.dumps(cloud, format, encoding=encoding), f"cloud.{format}")
        back = formats.loads(formats.dumps(there, "pcd")) if "normal_x" in cloud.fields else there
        back = formats.loads(formats.dumps(there, "ply")) if "nx" in cloud.fields else back
        if "scalar_Intensity" not in cloud.fields or format not in ("las", "laz"):  # LAS has its own name for it
            assert_same_cloud(back, cloud)


@pytest.mark.parametrize("name", GOOD)
def test_damage_is_an_error_or_harmless(name):
    data, rng = (CASES / name).read_bytes(), np.random.default_rng(0)
    for _ in range(25):
        damaged = bytearray(data[: rng.integers(len(data))] if rng.random() < 0.3 else data)
        for place in rng.integers(0, 500, 3):
            damaged[place : place + 1] = rng.choice([b"", b"9", b"\n", b"\xff", b"-", rng.bytes(1)])
        with contextlib.suppress(PcctoolError):
            assert len(formats.loads(bytes(damaged), name)) > 0

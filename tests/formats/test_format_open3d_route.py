"""Open3D reads and writes ordinary PLY and PCD files, and no bit depends on whether it did."""

import io

import numpy as np
import open3d
import pytest
from cloud_checks import CASES, assert_same_columns, scan

from pcctool import formats
from pcctool.cloud import PointCloud
from pcctool.formats import by_open3d

NAMES = [
    "intensity",
    "a",
    "b",
    "alpha",
    "rgb",
    "rgba",
    "colors",
    "opacity",
    "scale_0",
    "nx",
    "red",
    "normal_x",
    "label",
]
TRIPLES = [("red", "green", "blue"), ("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")]


@pytest.fixture
def calls(monkeypatch):
    """Note which of Open3D's reader and writer are used."""
    seen = set()

    def watch(name):
        real = getattr(open3d.t.io, name)
        monkeypatch.setattr(open3d.t.io, name, lambda *a, **k: seen.add(name.partition("_")[0]) or real(*a, **k))

    watch("read_point_cloud"), watch("write_point_cloud")
    return seen


@pytest.mark.parametrize("name", ["ply_le_normals_rgb.ply", "ply_utm_double.ply", "pcd_rgba.pcd", "pcd_ring_time.pcd"])
def test_ordinary_files_go_through_open3d(name, calls, tmp_path, capfd):
    formats.write(formats.read(CASES / name), tmp_path / name)
    assert calls == {"read", "write"} and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["ply_colour_u16.ply", "ply_odd_order.ply", "pcd_padding.pcd", "ply_ascii.ply"])
def test_files_that_it_would_damage_do_not(name, calls):
    formats.read(CASES / name)
    assert not calls


def random_cloud(rng):
    def values(type):
        bits = np.frombuffer(rng.bytes(9 * np.dtype(type).itemsize), type).copy()
        if bits.dtype.kind == "f":
            bits[np.isnan(bits)] = bits[1] = rng.choice([np.nan, np.nan, -0.0, np.inf])
            bits[0] = 1
        return bits

    types = ["u1", "f4", "f8", "i4"] * 4 + ["u2", "i1", "u4", "i8"]
    fields = dict.fromkeys("xyz", rng.choice(["f4", "f8"]))
    for group in rng.permutation(len(NAMES) + 3 * len(TRIPLES))[: rng.integers(5)]:
        fields |= dict.fromkeys([*([name] for name in NAMES), *TRIPLES * 3][group], rng.choice(types))
    return PointCloud({name: values(type) for name, type in fields.items()})


@pytest.mark.parametrize(
    ("format", "encoding"), [("ply", "binary"), ("ply", "big-endian"), ("pcd", "binary"), ("pcd", "compressed")]
)
def test_both_routes_agree(format, encoding, tmp_path, monkeypatch, capfd):
    rng, path = np.random.default_rng(0), tmp_path / f"a.{format}"
    for _ in range(100):
        formats.write(cloud := random_cloud(rng), path, encoding=encoding)
        theirs = formats.read(path).fields
        with monkeypatch.context() as without:
            without.setattr(by_open3d, "open3d_loads", lambda: False)
            data = formats.dumps(cloud, format, encoding=encoding)
        assert encoding == "compressed" or data == path.read_bytes()
        ours = formats.loads(data).fields
        assert [(n, c.dtype, c.tobytes()) for n, c in theirs.items()] == [
            (n, c.dtype, c.tobytes()) for n, c in ours.items()
        ]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_arrays_of_any_making_are_written(format, calls):
    records = np.frombuffer(bytes(range(150)), [("odd", "u1"), ("x", "<f4"), ("big", ">u2"), ("long", "q")])
    fields = {"x": records["x"], "y": records["x"], "z": records["x"], "big": records["big"].astype("u2")}
    fields |= {"spelt": fields["big"].astype(np.dtype("u2").newbyteorder("<")), "long": records["long"]}
    assert_same_columns(formats.loads(formats.dumps(PointCloud(fields), format)).fields, fields)
    assert calls == {"write"}


def test_files_are_written_with_no_temporary_folder(monkeypatch, tmp_path, calls):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert_same_columns(formats.load(io.BytesIO(formats.dumps(cloud := scan()))).fields, cloud.fields)
    assert not calls

"""Losses are refused until asked for; false headers are refused quickly."""

import io
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from cloud_checks import CASES, assert_same_cloud, assert_same_columns, scan

from pcctool import formats
from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError, UsageError

XYZ_HEADER = "ply\nformat ascii 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"


@pytest.mark.parametrize(
    ("case", "format", "cause", "options"),
    [
        ("ply_be.ply", "bin", "red, green, blue.*--fields x,y,z,intensity", {"fields": ["x", "y", "z", "intensity"]}),
        ("ply_utm_double.ply", "bin", "--float32", {"float32": True}),
        ("ply_le_normals_rgb.ply", "pts", "nx, ny, nz", {"fields": ["x", "y", "z", "rgb"]}),
        ("ply_colour_u16.ply", "pts", "red, green, blue", {"fields": ["x", "y", "z"]}),
        ("ply_mesh_alpha.ply", "pcd", "face", {"fields": ["X", "Y", "Z", "rgba"]}),
        ("ply_vertex_lists.ply", "npy", "the list", {"fields": ["x", "y", "z"]}),
        ("pcd_organised_nan.pcd", "laz", "--drop-invalid", {"drop_invalid": True}),
    ],
)
def test_loss_is_refused_until_asked_for(case, format, cause, options, tmp_path):
    cloud, path = formats.read(CASES / case), tmp_path / f"out.{format}"
    with pytest.raises(PcctoolError, match=cause):
        formats.write(cloud, path)
    assert not any(tmp_path.iterdir())
    formats.write(cloud, path, **options)
    np.testing.assert_allclose(formats.read(path).xyz, cloud.xyz[cloud.finite], rtol=1e-7)


def test_rounding_states_its_error(tmp_path):
    cloud = formats.read(CASES / "ply_utm_double.ply")
    for name, options in (("a.ply", {"float32": True}), ("a.las", {"las_scale": 0.1})):
        (remark,) = formats.write(cloud, tmp_path / name, **options)
        error = np.linalg.norm(formats.read(tmp_path / name).xyz - cloud.xyz, axis=1).max()
        assert remark.endswith(f"up to {error:.3g}")


def test_metadata_that_is_left_out_is_named(tmp_path):
    assert "viewpoint" in formats.write(formats.read(CASES / "pcd_viewpoint.pcd"), tmp_path / "a.csv")[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.e57", {}),
        ("a.ply", {"encoding": "compressed"}),
        ("a.ply", {"fields": ["x", "y"]}),
        ("a.ply", {"format": "pcd"}),
    ],
)
def test_wrong_options(name, options, tmp_path):
    with pytest.raises(UsageError):
        formats.write(scan(), tmp_path / name, **options)


def test_an_unknown_field_lists_the_known_ones():
    with pytest.raises(PcctoolError, match=r"no field colour.*x, y, z, ring"):
        formats.dumps(scan(ring="u2"), fields=["x", "y", "z", "colour"])


def patched(case, offset, layout, value):
    data = bytearray((CASES / case).read_bytes())
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


FAULTS = {
    "count too low, text": ((XYZ_HEADER.format(1) + "end_header\n1 2 3\n4 5 6\n").encode(), "more data follows"),
    "count too low, PLY": (formats.dumps(scan()).replace(b"vertex 50", b"vertex 40"), "more data follows"),
    "count too low, PCD": (formats.dumps(scan(), "pcd").replace(b" 50\n", b" 40\n"), "more data follows"),
    "count too low, LAS": (patched("las12_rgb.las", 107, "<I", 0), "more data follows"),
    "counts disagree": (formats.dumps(scan(), "pcd").replace(b"POINTS 50", b"POINTS 40"), "WIDTH x HEIGHT"),
    "huge count, text": ((XYZ_HEADER.format(10**15) + "end_header\n1 2 3\n").encode(), "truncated"),
    "huge count, LAZ": (patched("las14_extra.laz", 247, "<Q", 10**12), "truncated"),
    "low count, LAZ": (patched("las14_extra.laz", 247, "<Q", 3), "more data follows"),
    "high count, LAZ": (patched("las14_extra.laz", 247, "<Q", 5000), "truncated"),
    "huge count of records": (patched("las12_rgb.las", 100, "<I", 2**31), "truncated"),
    "huge count of extended records": (patched("las14_extra.laz", 243, "<I", 2**31), "truncated"),
    "huge shape": (npy(np.zeros((5, 3))).replace(b"(5, 3), }" + b" " * 11, b"(500000000000, 3), }"), "truncated"),
    "cut LAZ": ((CASES / "las14_extra.laz").read_bytes()[:-200], "truncated"),
    "cut faces": ((CASES / "ply_mesh_alpha.ply").read_bytes()[:-20], "truncated"),
    "cut header": (XYZ_HEADER.format(1).encode(), "truncated"),
    "value out of range": ((XYZ_HEADER.format(1) + "property uchar a\nend_header\n1 2 3 256\n").encode(), "line 9"),
    "unknown type": ((XYZ_HEADER.format(1) + "property text a\nend_header\n").encode(), "line 7"),
    "pickle": (npy(np.array([{}], object)), "pickled"),
    "table on its side": (npy(np.zeros((3, 100))), "one row per point"),
    "web page": (b"<!DOCTYPE html><html>", "web page"),
    "stream": (formats.STREAM_MAGIC + bytes(28), "pcctool decode"),
    "doubles as KITTI": (np.random.default_rng(0).random(400).tobytes(), "not float32"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_refused_in_little_memory(fault):
    data, cause = FAULTS[fault]
    formats.read(CASES / "las14_extra.laz")  # imports do not count
    tracemalloc.start()
    try:
        with pytest.raises(PcctoolError, match=cause):
            formats.loads(data, "file.bin")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_survey_digits_under_a_float_header_are_kept():
    rows = "512372.838 5412333.275 295.019\n512373.556 5412336.264 293.635\n"
    cloud = formats.loads((XYZ_HEADER.format(2) + "end_header\n" + rows).encode())
    assert cloud.fields["y"].tolist() == [5412333.275, 5412336.264]
    assert cloud.fields["z"].dtype == np.float32


def test_pcl_prints_packed_colour_as_an_integer_under_type_f():
    header = "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nDATA ascii\n"
    fields = formats.loads(f"{header}1 2 3 {0xFFC80A01}\n".encode()).fields
    assert [fields[name][0] for name in ("red", "green", "blue")] == [200, 10, 1]


def test_nuscenes_sweeps_have_five_values():
    sweep = np.column_stack([scan(64).xyz, np.arange(64), np.arange(64) % 32]).astype(np.float32)
    np.testing.assert_array_equal(
        np.column_stack([*formats.loads(sweep.tobytes(), "a.pcd.bin").fields.values()]), sweep
    )


def test_notes_that_no_longer_fit_are_not_applied():
    cloud = scan(12, label="i8")
    data = formats.dumps(replace(cloud, meta=replace(cloud.meta, organised=(3, 4))), encoding="ascii")
    edited = formats.loads(data.replace(b"vertex 12", b"vertex 13") + b"1 2 3 0.5\n")
    assert edited.meta.organised is None
    assert edited.fields["label"][-1] == 0.5


def test_notes_of_this_release_stay_readable():
    notes = '{"fields":[{"name":"t","type":"uint64","columns":["t"],"rests":{"t":"t_rest"}}],"organised":[2,1]}'
    head = XYZ_HEADER.format(2) + f"property double t\nproperty ushort t_rest\ncomment pcctool:1 {notes}\nend_header\n"
    cloud = formats.loads(f"{head}0 0 0 1152921504606846976 1\n0 0 0 0 2\n".encode())
    assert cloud.fields["t"].tolist() == [2**60 + 1, 2]
    assert cloud.meta.organised == (2, 1)


def test_arrays_are_accepted_and_written_plain():
    array = np.random.default_rng(0).random((4, 5, 4))
    np.testing.assert_array_equal(np.load(io.BytesIO(formats.dumps(array, "npy"))), array)
    assert_same_cloud(formats.loads(formats.dumps(array, "pcd")), PointCloud.from_array(array))


def test_large_binary_ply_reads_the_same_by_either_route(tmp_path):
    cloud = scan(100_000, ring="u2")
    formats.write(cloud, tmp_path / "a.ply", encoding="big-endian")
    assert_same_columns(formats.read(tmp_path / "a.ply").fields, cloud.fields)
    assert_same_columns(formats.loads((tmp_path / "a.ply").read_bytes()).fields, cloud.fields)

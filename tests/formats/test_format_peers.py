"""Open3D, PCL, plyfile and laspy open what we write, and we open what they write."""

import io
import shutil
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import open3d
import plyfile
import pytest
from cloud_checks import CASES, assert_same_columns, scan
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from pcctool import formats
from pcctool.cloud import AXES, COLOUR, Metadata, PointCloud, as_cloud
from pcctool.compression.stream.rounding import snap
from pcctool.errors import PcctoolError
from pcctool.summary import summarise

RGB = dict.fromkeys(COLOUR, "u1")
NORMALS = dict.fromkeys(("nx", "ny", "nz"), "f4")
AWKWARD = Metadata(comments=("", "Größe", "long " * 400), viewpoint=(1, 2, 3, 0, 1, 0, 0), organised=(5, 10))
ROUTES = [(format, encoding) for format in ("ply", "pcd") for encoding in formats.FORMATS[format].encodings]
WKT = 'PROJCS["WGS 84 / UTM zone 32N",AUTHORITY["EPSG","32632"]]'


def stacked(cloud, names):
    return np.column_stack([cloud.fields[name] for name in names])


@pytest.mark.parametrize(("format", "encoding"), [*ROUTES, ("xyz", None), ("pts", None)])
def test_open3d_opens_our_files(format, encoding, tmp_path):
    cloud = replace(scan(**RGB, intensity="f4", **({} if format == "pts" else NORMALS)), meta=AWKWARD)
    formats.write(cloud, path := str(tmp_path / f"a.{format}"), encoding=encoding)
    for theirs in (open3d.io.read_point_cloud(path), open3d.t.io.read_point_cloud(path)):
        seen = as_cloud(theirs)
        for names in [AXES, COLOUR, NORMALS][: {"xyz": 1, "pts": 2}.get(format, 3)]:
            np.testing.assert_allclose(stacked(seen, names), stacked(cloud, names), rtol=1e-7)


@pytest.mark.parametrize("flags", [{}, {"write_ascii": True}, {"compressed": True}])
@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_we_open_open3d_files(format, flags, tmp_path):
    cloud = scan(**RGB, intensity="f4")
    open3d.t.io.write_point_cloud(path := str(tmp_path / f"a.{format}"), cloud.to_open3d(), **flags)
    np.testing.assert_allclose(stacked(formats.read(path), cloud.fields), stacked(cloud, cloud.fields), rtol=1e-5)


def test_open3d_clouds_convert_both_ways():
    cloud = scan(**NORMALS, **RGB, ring="u2")
    assert_same_columns(as_cloud(cloud.to_open3d()).fields, cloud.fields)


def test_deep_colour_shows_in_pcd(tmp_path):
    cloud = formats.read(CASES / "ply_colour_u16.ply")
    formats.write(cloud, tmp_path / "a.pcd")
    seen = np.asarray(open3d.io.read_point_cloud(str(tmp_path / "a.pcd")).colors)
    np.testing.assert_allclose(seen, stacked(cloud, COLOUR) / 65535, atol=0.51 / 255)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "big-endian"])
def test_plyfile_sees_our_faces(encoding):
    data = formats.dumps(formats.read(CASES / "ply_mesh_alpha.ply"), encoding=encoding)
    ours, source = (plyfile.PlyData.read(file)["face"] for file in (io.BytesIO(data), CASES / "ply_mesh_alpha.ply"))
    assert [row[0].tolist() for row in ours.data] == [row[0].tolist() for row in source.data]


@pytest.fixture
def text_ply(tmp_path):
    formats.write(cloud := scan(**NORMALS, **RGB), tmp_path / "a.ply", encoding="ascii")
    return cloud, tmp_path / "a.ply"


@pytest.mark.parametrize("word", [b"1.2.3", b"", b"1 1", b"300"])
def test_a_bad_row_that_open3d_would_pass_is_refused(text_ply, word, capfd):
    _, path = text_ply
    lines = path.read_bytes().split(b"\n")
    lines[30] = lines[30].rpartition(b" ")[0] + b" " + word
    path.write_bytes(b"\n".join(lines))
    with pytest.raises(PcctoolError, match="line 31 "):
        formats.read(path)
    assert not capfd.readouterr().out


def test_without_open3d_files_work_and_the_rest_gives_the_install_line(text_ply, monkeypatch, tmp_path):
    cloud, path = text_ply
    (tmp_path / "open3d.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d")
    assert_same_columns(formats.read(path).fields, cloud.fields)
    with pytest.raises(PcctoolError, match=r"libGL.*apt-get install libusb"):
        cloud.to_open3d()


@pytest.mark.skipif(not shutil.which("pcl_pcd2ply"), reason="needs PCL's tools (Debian: pcl-tools)")
@pytest.mark.parametrize(("format", "encoding"), ROUTES)
def test_pcl_opens_our_files_and_we_open_its(format, encoding, tmp_path):
    cloud = replace(scan(**RGB, **NORMALS, intensity="f4", ring="u2", time="f8"), meta=AWKWARD)
    ours, theirs = tmp_path / f"a.{format}", tmp_path / "b.pcd"
    formats.write(cloud, ours, encoding=encoding)
    command = ["pcl_ply2pcd", ours, theirs] if format == "ply" else ["pcl_convert_pcd_ascii_binary", ours, theirs, "2"]
    subprocess.run(command, check=True, capture_output=True)
    seen = formats.loads(formats.dumps(formats.read(theirs), "ply"))
    assert_same_columns(seen.fields, cloud.fields)
    if format == "pcd":
        assert (seen.meta.viewpoint, seen.meta.organised) == (AWKWARD.viewpoint, AWKWARD.organised)


def survey(version, point_format):
    """Return a LAS file with random bits in every standard dimension, a CRS, and extra dimensions."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [0.00025, 0.001, 0.01], [512000.125, 5412000, -7]
    header.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2", scales=[0.01], offsets=[5], no_data=[65535]))
    header.add_extra_dim(laspy.ExtraBytesParams("beam", "3i2"))
    if version == "1.4":
        header.evlrs = VLRList([WktCoordinateSystemVlr(WKT)])
    else:
        header.vlrs.append(WktCoordinateSystemVlr(WKT))
    layout = header.point_format.dtype()
    records = np.frombuffer(np.random.default_rng(0).bytes(40 * layout.itemsize), layout).copy()
    for name in layout.names:
        if layout[name].kind == "f":
            records[name] = np.arange(40) / 3
    laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format)).write(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(("version", "point_format"), [("1.1", 1), ("1.2", 3), ("1.3", 5), ("1.4", 6), ("1.4", 8)])
@pytest.mark.parametrize("between", ["laz", "ply", "pcd"])
def test_las_comes_back_with_its_records_scale_and_crs(version, point_format, between):
    data = survey(version, point_format)
    source, cloud = laspy.read(data), formats.loads(data)
    for name, column in cloud.fields.items():
        np.testing.assert_array_equal(column, np.asarray(source[name]), err_msg=name)
    cloud = formats.loads(formats.dumps(cloud, between))
    assert summarise(cloud)["las"]["crs"] == "WGS 84 / UTM zone 32N"
    back = laspy.read(formats.dumps(cloud, "las"))
    assert back.points.array.tobytes() == source.points.array.tobytes()
    for key in ("version", "point_format", "creation_date", "scales", "offsets"):
        assert np.all(getattr(back.header, key) == getattr(source.header, key)), key
    assert WKT in [getattr(record, "string", "") for record in (*back.vlrs, *(back.evlrs or ()))]
    assert back.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [65535]


def test_laspy_sees_new_fields_and_points_on_the_source_lattice():
    cloud = formats.read(CASES / "las12_rgb.las")
    moved = snap(cloud.xyz + 0.12345, cloud.meta.las)
    added = {"generated": np.ones(len(cloud), np.uint8), "confidence": np.linspace(0, 1, len(cloud), dtype=np.float32)}
    seen = laspy.read(
        formats.dumps(replace(cloud, fields=cloud.fields | PointCloud.from_xyz(moved).fields | added), "laz")
    )
    assert tuple(seen.header.scales) == cloud.meta.las.scale
    np.testing.assert_array_equal(seen.xyz, moved)
    assert_same_columns({name: seen[name] for name in seen.point_format.extra_dimension_names}, added)


def test_laspy_sees_points_of_no_lattice_closely_and_colour_at_16_bits():
    cloud = scan(**RGB)
    seen = laspy.read(formats.dumps(cloud, "las"))
    np.testing.assert_allclose(seen.xyz, cloud.xyz, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(seen.red >> 8, cloud.fields["red"])


def test_decimal_coordinates_get_their_own_scale():
    seen = laspy.read(formats.dumps(formats.read(CASES / "text_header_id_first.csv"), "las"))
    assert list(seen.header.scales) == [0.001] * 3
    assert list(seen.point_format.extra_dimension_names) == ["id"]

"""Meshes come back closed, in place and in colour, or are refused."""

import json
import struct

import numpy as np
import open3d
import pytest
from cloud_checks import CASES, scan

from pcctool import formats
from pcctool.errors import PcctoolError, UsageError

UTM = (512345.678, 5412345.678, 100.1)


def ball(centre=(0, 0, 0)):
    mesh = open3d.geometry.TriangleMesh.create_sphere(1, 8).translate(centre)
    octets = np.random.default_rng(0).integers(0, 256, (len(mesh.vertices), 3))
    mesh.vertex_colors = open3d.utility.Vector3dVector(octets / 255)
    return mesh


def at_corners(mesh, values):
    return np.asarray(values)[np.asarray(mesh.triangles)]


@pytest.mark.parametrize(
    ("name", "options"), [("a.stl", {}), ("a.obj", {}), ("a.GLB", {}), ("a.ply", {}), ("a.ply", {"encoding": "ascii"})]
)
def test_a_mesh_comes_back(name, options, tmp_path, capfd):
    mesh = ball()
    assert formats.write(mesh, tmp_path / name, **options) == []
    assert [path.name for path in tmp_path.iterdir()] == [name]
    for back in (formats.read_mesh(tmp_path / name), open3d.io.read_triangle_mesh(str(tmp_path / name))):
        np.testing.assert_allclose(at_corners(back, back.vertices), at_corners(mesh, mesh.vertices), atol=1e-7)
        if name != "a.stl":
            seen, expected = at_corners(back, back.vertex_colors), at_corners(mesh, mesh.vertex_colors)
            np.testing.assert_allclose(seen, expected, atol=1e-4)
    assert formats.read_mesh(tmp_path / name).is_edge_manifold(allow_boundary_edges=False)
    assert capfd.readouterr() == ("", "") and not mesh.has_triangle_normals()


def test_glb_has_its_values_in_a_binary_chunk():
    data = formats.dumps(ball(), "glb")
    magic, version, size, text_size, kind = struct.unpack_from("<4sIII4s", data)
    assert (magic, version, size, kind, text_size % 4) == (b"glTF", 2, len(data), b"JSON", 0)
    scene = json.loads(data[20 : 20 + text_size])
    block_size, kind = struct.unpack_from("<I4s", data, 20 + text_size)
    assert (kind, 28 + text_size + block_size) == (b"BIN\0", size)
    assert all(view["byteOffset"] + view["byteLength"] <= block_size for view in scene["bufferViews"])
    assert scene["meshes"][0]["primitives"][0]["attributes"].keys() == {"POSITION", "NORMAL", "COLOR_0"}


@pytest.mark.parametrize("format", ["obj", "ply"])
def test_survey_coordinates_keep_every_digit(format, tmp_path):
    formats.write_mesh(mesh := ball(UTM), tmp_path / f"a.{format}")
    np.testing.assert_array_equal(formats.read_mesh(tmp_path / f"a.{format}").vertices, mesh.vertices)


@pytest.mark.parametrize("format", ["stl", "glb"])
def test_float32_is_refused_for_survey_coordinates(format, tmp_path):
    with pytest.raises(PcctoolError, match=r"float32.*OBJ, or PLY"):
        formats.write(ball(UTM), tmp_path / f"a.{format}")
    assert not any(tmp_path.iterdir())


def test_vertices_closer_than_float32_stay_apart(tmp_path):
    mesh = ball()
    vertices = np.asarray(mesh.vertices)
    vertices[20:26] = vertices[20] + np.random.default_rng(0).normal(size=(6, 3)) * 1e-12
    formats.write(mesh, tmp_path / "a.stl")
    back = formats.read_mesh(tmp_path / "a.stl")
    assert len(back.vertices) == len(vertices) and back.is_edge_manifold(allow_boundary_edges=False)
    np.testing.assert_allclose(at_corners(back, back.vertices), at_corners(mesh, vertices), atol=1e-6)


def test_obj_polygons_and_relative_numbers(tmp_path):
    text = "o a\r\nv 0 0 0\r\nv 1 0 0\r\nv 1 1 0\r\nv 0 1 0\r\nvn 0 0 1\r\nf 1//1 2//1 3//1 4//1 # a quad\r\n"
    (tmp_path / "a.obj").write_text(f"{text}v 0 0 1\nf -1 -2 1\n")
    assert np.asarray(formats.read_mesh(tmp_path / "a.obj").triangles).tolist() == [[0, 1, 2], [0, 2, 3], [4, 3, 0]]


@pytest.mark.parametrize("format", ["stl", "glb", "ply"])
def test_a_cut_mesh_is_refused(format, tmp_path):
    (tmp_path / f"a.{format}").write_bytes(formats.dumps(ball(), format)[:-100])
    with pytest.raises(PcctoolError, match="export the file again"):
        formats.read_mesh(tmp_path / f"a.{format}")


def test_clouds_and_meshes_are_not_mistaken_for_each_other(tmp_path):
    with pytest.raises(UsageError, match="holds a mesh"):
        formats.write(scan(), tmp_path / "a.stl")
    with pytest.raises(UsageError, match="cannot hold a mesh"):
        formats.write(ball(), tmp_path / "a.las")
    with pytest.raises(PcctoolError, match="no faces"):
        formats.read_mesh(CASES / "ply_be.ply")

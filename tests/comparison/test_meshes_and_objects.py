import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcctool
from pcctool import formats
from pcctool.formats.meshes import cloud_of, make_mesh
from pcctool.viewing.picture import picture

CORNERS = np.mgrid[0:2, 0:2, 0:2].reshape(3, -1).T.astype(float)
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
TRIANGLES = np.vstack([QUADS[:, :3], QUADS[:, [0, 2, 3]]])


def on_cube(count):
    points = np.random.default_rng(0).random((count, 3))
    points[np.arange(count), np.arange(count) % 3] = np.arange(count) % 2
    return points


@pytest.mark.parametrize("offset", [0, 5e6])
def test_distances_to_a_mesh_are_to_its_triangles(offset):
    cube, points = make_mesh(CORNERS + offset, TRIANGLES, CORNERS), on_cube(6000)
    colours = dict(zip(("red", "green", "blue"), np.rint(points.T * 255).astype(np.uint8), strict=True))
    result = pcctool.compare(cube, pcctool.PointCloud.from_xyz(points + offset, **colours), threshold=1e-6)
    assert (result.precision, result.reference_is_mesh, result.is_mesh, result.density) == (1, True, False, None)
    assert result.hausdorff < 0.1 and result.d2_rms < 0.003 and result.colour_rms < 4
    smaller = pcctool.compare(cube, make_mesh(CORNERS * 0.8 + 0.1 + offset, TRIANGLES))
    assert smaller.d2_rms == pytest.approx(0.1) and smaller.hausdorff == pytest.approx(0.1 * 3**0.5, abs=0.005)


def test_compare_takes_mesh_files_or_their_vertices(run):
    def figures(*arguments):
        return json.loads(run("compare", *arguments, "--json")[1])

    formats.write_mesh(make_mesh(CORNERS, TRIANGLES), "a/cube.ply")
    formats.write_mesh(make_mesh(CORNERS, TRIANGLES), "b/cube.completed.stl")
    pcctool.write(CORNERS, "corners.ply")
    Path("cube.pcc").write_bytes(pcctool.encode(CORNERS))
    assert figures("a", "b")["hausdorff"] < 1e-6
    assert figures("a/cube.ply", "corners.ply")["hausdorff"] == pytest.approx(0.5**0.5, abs=0.01)
    assert figures("b/cube.completed.stl", "corners.ply", "--vertices")["hausdorff"] == 0
    assert figures("a/cube.ply", "cube.pcc")["hausdorff"] == 0
    assert b"spread over the mesh" in run("compare", "corners.ply", "a/cube.ply")[1]
    Path("cut.stl").write_bytes(b"solid")
    code, _, errors = run("compare", "cut.stl", "corners.ply")
    assert code == 1 and errors.startswith("error: cut.stl: ")


def test_triangles_at_a_nan_vertex_are_left_out(run):
    cloud = cloud_of(make_mesh(np.vstack([CORNERS, [5, 5, 5]]), np.vstack([TRIANGLES, [0, 1, 8]])))
    cloud.fields["x"][8] = np.nan
    pcctool.write(cloud, "gap.ply")
    formats.write_mesh(make_mesh(CORNERS, TRIANGLES), "cube.obj")
    assert json.loads(run("compare", "cube.obj", "gap.ply", "--json")[1])["hausdorff"] < 1e-6


def test_a_mesh_is_drawn_solid_and_in_its_colours():
    image = np.asarray(picture([make_mesh(CORNERS, TRIANGLES, CORNERS)], angles=[(0, 0)], size=96)).astype(int)
    face = image[12:84, 12:84]  # the side x = 1, where green grows to the right and blue upwards
    assert (np.diff(face[..., 1], axis=1) > 0).all() and (np.diff(face[..., 2], axis=0) < 0).all()
    assert np.ptp(face[..., 0]) < 3 and (image[:3] == 255).all()


def test_view_shows_one_object_of_a_scene_and_of_the_scan_beside_it(run):
    def drawn(*files):
        assert run("view", *files, "--size", "64", "-o", "a.png", "--force", *["--label", "a"] * 2)[0] == 0
        return np.asarray(Image.open("a.png"))

    box = on_cube(600)
    scene = np.vstack([box * 3 + 9, box])
    pcctool.write(pcctool.PointCloud.from_xyz(scene, object_id=np.repeat(np.int32([1, 2]), 600)), "scene.ply")
    pcctool.write(scene, "scan.ply")
    pcctool.write(box, "box.ply")
    assert np.array_equal(drawn("scan.ply", "scene.ply", "--object", "2"), drawn("box.ply", "box.ply"))
    assert "no object 7; choose from 1, 2" in run("view", "scene.ply", "--object", "7")[2]
    assert "no file has an object_id" in run("view", "scan.ply", "--object", "1")[2]

"""Layouts that PCL stores in PLY, and files and colours that are nearly something else."""

import shutil
import subprocess

import numpy as np
import pytest
from cloud_checks import CASES

from pcctool import formats
from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.names import rescale

ORGANISED_BY_PCL = (
    b"ply\nformat ascii 1.0\nelement vertex 6\nproperty float x\nproperty float y\nproperty float z\n"
    b"element camera 1\nproperty float focal\nproperty int viewportx\nproperty int viewporty\nend_header\n"
    b"0 0 1\n1 0 1\nnan nan nan\n0 1 1\n1 1 1\n2 1 1\n0.5 3 2\n"
)


def camera(cloud):
    return {name: column.item() for name, column in cloud.meta.elements["camera"].items()}


def test_the_layout_in_a_camera_reaches_pcd():
    assert b"WIDTH 3\nHEIGHT 2\n" in formats.dumps(formats.loads(ORGANISED_BY_PCL), "pcd")


def test_dropping_points_keeps_the_camera_and_corrects_its_count():
    cloud = formats.loads(formats.dumps(formats.loads(ORGANISED_BY_PCL), drop_invalid=True))
    assert camera(cloud) == {"focal": 0.5, "viewportx": 5, "viewporty": 1} and cloud.meta.organised is None


def test_the_picture_size_of_a_real_camera_is_no_layout():
    cloud = formats.loads(ORGANISED_BY_PCL.replace(b"0.5 3 2", b"0.5 640 480"))
    assert cloud.meta.organised is None
    assert camera(formats.loads(formats.dumps(cloud, drop_invalid=True)))["viewportx"] == 640


@pytest.mark.skipif(not shutil.which("pcl_ply2pcd"), reason="needs PCL's tools (Debian: pcl-tools)")
@pytest.mark.parametrize(
    "data", [ORGANISED_BY_PCL, (CASES / "ply_range_grid.ply").read_bytes()], ids=["camera", "grid"]
)
def test_pcl_sees_points_that_were_added(data, tmp_path):
    cloud = formats.loads(data)
    doubled = {name: np.tile(column, 2) for name, column in cloud.fields.items()}
    formats.write(PointCloud(doubled, cloud.meta_for(2 * len(cloud))), tmp_path / "a.ply")
    subprocess.run(["pcl_ply2pcd", tmp_path / "a.ply", tmp_path / "b.pcd"], check=True, capture_output=True)
    np.testing.assert_array_equal(formats.read(tmp_path / "b.pcd").fields["x"], doubled["x"])


@pytest.mark.parametrize(
    "data", [b"OFF\n2 0 0\n0 0 1\n1 0 1\n", b"# Blender\no Cube\nv 1.0 -1.0 0\n", b"solid a\n facet normal 0 0 1\n"]
)
def test_meshes_of_other_formats_are_named_and_never_read_as_tables(data):
    with pytest.raises(PcctoolError, match="mesh; export it as PLY"):
        formats.loads(data)


def test_float_colour_just_above_one_is_not_black():
    assert rescale([np.array([0.2, 1.001])], np.uint8)[0].tolist() == [51, 255]


@pytest.mark.parametrize("name", ["", "-", "/dev/stdin", "/dev/fd/63"])
def test_a_sweep_is_known_under_any_name_of_a_pipe(name):
    sweep = formats.loads((CASES / "kitti.bin").read_bytes(), name)
    np.testing.assert_array_equal(sweep.xyz, formats.read(CASES / "kitti.bin").xyz)

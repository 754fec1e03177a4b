import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import pcctool
from pcctool.cli import app
from pcctool.completion.prepare.normals import outward
from pcctool.completion.surface.holes import rasterised
from pcctool.completion.surface.mesh import subdivided, vertex_normals
from pcctool.completion.surface.nets import make_well_composed, surface_net
from pcctool.formats.meshes import make_mesh
from pcctool.ops.neighbours import nearest


def assert_closed_and_outward(mesh):
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    edges = {*map(tuple, faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist())}
    assert len(edges) == faces.size and all((b, a) in edges for a, b in edges)
    assert mesh.is_vertex_manifold() and len(np.unique(vertices, axis=0)) == len(vertices)
    assert np.linalg.det((vertices - vertices.mean(axis=0))[faces]).sum() > 0


def radius(directions):
    """Of a ball with ripples that are finer than the network's grid."""
    return 1 + 0.012 * np.sin(30 * directions[:, 0]) * np.sin(30 * directions[:, 1])


@pytest.fixture(scope="module")
def ball():
    """A dense scan with normals, which lacks a large cap and a small one."""
    turns = np.arange(60_000)
    z, angle = 1 - (turns + 0.5) / 30_000, turns * np.pi * (3 - 5**0.5)
    unit = np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
    unit = unit[(unit[:, 2] > -0.93) & (unit[:, 0] < 0.997)]
    return pcctool.PointCloud.from_xyz(
        unit * radius(unit)[:, None], **dict(zip(("nx", "ny", "nz"), unit.T, strict=True))
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_solid_has_a_closed_manifold_net(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(12, 13, 14)), seed / 8)
    distances = np.pad(noise + 0.5 * noise.std(), 2, constant_values=1).astype(np.float32)
    before = distances < 0
    make_well_composed(distances)
    assert (distances[before] < 0).all()
    assert_closed_and_outward(make_mesh(*surface_net(distances)))
    assert_closed_and_outward(make_mesh(*subdivided(surface_net(distances))))


@pytest.mark.parametrize("step", [0.3, 1.0, 2.5])
def test_a_raster_covers_a_sphere_evenly(step):
    mesh = surface_net(np.linalg.norm(np.indices((30, 30, 30)) - 14.5, axis=0).astype(np.float32) - 12)
    points, normals = rasterised(mesh, vertex_normals(mesh), step, np.random.default_rng(0))
    np.testing.assert_allclose(points - 14.5, 12 * normals, atol=0.6)
    assert 0.7 < len(points) * step**2 / (4 * np.pi * 12**2) < 1
    assert nearest(mesh.vertices, points)[0].max() < 1.5 * step


def test_holes_are_filled_to_their_rims_at_the_scans_spacing_and_nothing_else_is(ball):
    scan, new = ball.xyz, pcctool.complete(ball, new_only=True).xyz
    spacing, unit = np.sqrt(4 * np.pi / 60_000), new / np.linalg.norm(new, axis=1, keepdims=True)
    assert np.mean((unit[:, 2] < -0.925) | (unit[:, 0] > 0.996)) > 0.99 and (unit[:, 0] > 0.997).sum() > 50
    assert 0.7 < np.median(nearest(new, new, 5)[0][:, 1:].mean(axis=1)) / spacing < 1.3
    rim = scan[scan[:, 2] / np.linalg.norm(scan, axis=1) < -0.928]
    assert nearest(new, scan)[0].min() > 0.6 * spacing and np.quantile(nearest(rim, new)[0], 0.95) < 2 * spacing


def test_a_mesh_follows_detail_far_below_the_grid(ball):
    mesh = pcctool.complete(ball, mesh=True)
    vertices = np.asarray(mesh.vertices)
    lengths = np.linalg.norm(vertices, axis=1)
    unit = vertices / lengths[:, None]
    assert np.abs(lengths - radius(unit))[(unit[:, 2] > -0.9) & (unit[:, 0] < 0.99)].mean() < 0.002
    assert mesh.euler_poincare_characteristic() == 2


@pytest.mark.parametrize(("name", "mirror"), [("chair.stl", 1), ("vase.obj", -1), ("cabinet.glb", 1), ("vase.ply", 1)])
def test_the_command_writes_a_closed_mesh_in_the_scans_frame(examples, tmp_path, name, mirror):
    xyz = pcctool.read(examples / f"scans/{name[:-4]}.ply").xyz * [mirror * 1000, 1000, 1000] + 300
    colour = {key: np.full(len(xyz), value, np.uint8) for key, value in (("red", 255), ("green", 51), ("blue", 0))}
    pcctool.write(pcctool.PointCloud.from_xyz(xyz, **colour), tmp_path / "scan.pcd")
    arguments = ["complete", tmp_path / "scan.pcd", "-o", tmp_path / name, *["--mesh"] * name.endswith("ply")]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    mesh = pcctool.read_mesh(tmp_path / name).remove_duplicated_vertices()
    assert_closed_and_outward(mesh)
    assert np.quantile(nearest(xyz, np.asarray(mesh.vertices))[0], 0.99) < 0.01 * np.linalg.norm(np.ptp(xyz, axis=0))
    if not name.endswith("stl"):
        np.testing.assert_allclose(np.asarray(mesh.vertex_colors) - [1, 0.2, 0], 0, atol=0.01)


def test_normals_are_used_only_if_they_face_one_side(ball):
    normals = np.column_stack([ball.fields[name] for name in ball.normal_names])
    for sign in (1, -1):
        np.testing.assert_allclose(outward(ball.xyz, sign * normals, None), normals)
    assert outward(ball.xyz, normals * np.sign(normals[:, :1]), None) is None


def test_a_network_of_points_gives_a_closed_mesh_too(examples):
    weights, vase = (
        examples.parent / "tests/completion/data/version1.safetensors",
        pcctool.read(examples / "scans/vase.ply"),
    )
    assert len(pcctool.complete(vase, weights=weights)) > len(vase)
    assert_closed_and_outward(pcctool.complete(vase, weights=weights, mesh=True))

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import pcctool
from pcctool.cli import app
from pcctool.completion.compact.version1.network import Architecture, CompactGRNet
from pcctool.training.examples import Examples
from pcctool.training.grnet import losses
from pcctool.training.loop import Run, fit
from pcctool.training.optimiser import optimisers
from pcctool.training.rooms import random_scene_scan
from pcctool.training.scanner import Camera, Mesh, depth_scan, joined, outer_surface
from pcctool.training.shapes import load_meshes, unit_mesh

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
SIDES = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 4, 5], [2, 3, 6, 7], [0, 2, 4, 6], [1, 3, 5, 7]])
CUBE = unit_mesh(CORNERS, np.concatenate([SIDES[:, :3], SIDES[:, 1:]]))
HALF = 0.5 / 3**0.5


@pytest.fixture
def meshes(tmp_path):
    (tmp_path / "meshes/sub").mkdir(parents=True)
    lines = [f"v {x} {y} {z}" for x, y, z in CUBE.vertices * [300, 100, 200] + 7]
    (tmp_path / "meshes/sub/Box.OBJ").write_text("\n".join(lines + [f"f {a} {b} {c}" for a, b, c in CUBE.faces + 1]))
    return tmp_path / "meshes"


@pytest.mark.parametrize("seed", range(5))
def test_a_scan_lies_on_the_faces_that_the_camera_sees(seed):
    rng = np.random.default_rng(seed)
    camera = Camera.orbiting(*rng.uniform(-1.5, 1.5, 2), rng.uniform(0.9, 4), 40, 60)
    points = depth_scan(CUBE, camera, 0, rng)
    face = np.abs(points).argmax(axis=1)
    across = points[np.arange(len(points)), face]
    assert len(points) > 500
    np.testing.assert_allclose(np.abs(across), HALF, atol=1e-9)
    assert (np.sign(across) * (camera.axes[2] * camera.distance)[face] > HALF).all()


def test_the_outer_surface_leaves_out_what_is_inside():
    points = outer_surface(joined([CUBE, Mesh(CUBE.vertices / 2, CUBE.faces)]), 3000, np.random.default_rng(0))
    np.testing.assert_allclose(np.abs(points).max(axis=1), HALF)
    assert (np.abs(points) > HALF - 1e-9).mean(axis=0).min() > 0.28


def test_virtual_scenes_are_much_larger_than_their_objects():
    scans = [random_scene_scan([CUBE], np.random.default_rng(seed)) for seed in range(10)]
    assert np.median([np.ptp(scan, axis=0).max() for scan in scans if len(scan)]) > 3


def test_every_weight_gets_a_gradient_and_the_losses_fall():
    torch.manual_seed(0)
    model = CompactGRNet(Architecture(16, (16, 16, 32), (1, 1, 1), 32))
    batch = Examples([CUBE]).batch(2, np.random.default_rng(0), torch.device("cpu"))
    batch.sensor[0] = 1
    solvers, totals = optimisers(model, 3e-3, 0), []
    for _ in range(25):
        total = sum(losses(model, batch, np.random.default_rng(0)).values())
        model.zero_grad()
        total.backward()
        for solver in solvers:
            solver.step()
        totals.append(total.item())
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []
    assert totals[-1] < 0.8 * totals[0]


def test_a_killed_run_resumes_where_it_was(tmp_path, monkeypatch):
    class Killed(Exception):
        pass

    def train(name, kill_at=None):
        def report(progress):
            if progress.step == kill_at:
                raise Killed

        ticks = iter(range(1000))
        monkeypatch.setattr("pcctool.training.loop.time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
        torch.manual_seed(0)
        model = torch.nn.Linear(16, 16)

        def loss(rng):
            return {"size": model(torch.from_numpy(rng.random((4, 16), np.float32))).square().mean()}

        assert fit(model, loss, Run(tmp_path / name, 20, report=report), lr=0.1).step == 20
        return model.weight

    with pytest.raises(Killed):
        train("killed", kill_at=12)
    assert torch.equal(train("killed", kill_at=9), train("whole"))


def test_the_command_trains_on_a_folder_and_its_weights_complete_a_scan(meshes, tmp_path):
    output = tmp_path / "mine.safetensors"
    command = ["train", "grnet", str(meshes), "-o", str(output), "--minutes", "0.01", "--batch-size", "2"]
    assert CliRunner().invoke(app, command).exit_code == 0
    scan = depth_scan(CUBE, Camera.orbiting(0.6, 0.5, 1.5, 80, 80), 0, np.random.default_rng(0))
    ours, shipped = pcctool.complete(scan, weights=output), pcctool.complete(scan)
    assert len(ours) > len(scan) and ours.xyz.tobytes() != shipped.xyz.tobytes()
    assert "--force" in str(CliRunner().invoke(app, command).exception)
    assert "from other data" in str(CliRunner().invoke(app, [*command, "--force", "--scratch"]).exception)


def test_quads_are_split_not_dropped(tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in CORNERS] + [f"f {a} {b} {d} {c}" for a, b, c, d in SIDES + 1]
    (tmp_path / "cube.obj").write_text("\n".join(lines))
    assert len(load_meshes(tmp_path)[0].faces) == 12


def test_bad_training_data_is_named(meshes, tmp_path):
    pcctool.write(pcctool.PointCloud.from_xyz(CORNERS), meshes / "cloud.ply")
    with pytest.raises(pcctool.PcctoolError, match=r"cloud\.ply has no readable triangles"):
        load_meshes(meshes)
    np.savez(tmp_path / "other.npz", points=CORNERS)
    with pytest.raises(pcctool.PcctoolError, match="vertex_offsets"):
        load_meshes(tmp_path / "other.npz")

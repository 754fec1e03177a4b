"""Training on a user's scans, and using the result."""

import numpy as np
import pytest
import torch
from dpcc_scenes import hills
from typer.testing import CliRunner

from pcctool import compression, formats
from pcctool.cli import app
from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.stream.dpcc.network import NARROW, WIDE
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.compression.stream.dpcc.weight_files import load_weights
from pcctool.errors import PcctoolError
from pcctool.ops.neighbours import median_spacing
from pcctool.training import dpcc, dpcc_patches
from pcctool.training.optimiser import optimisers
from pcctool.training.shapes import unit_mesh


def some_patches(seed):
    return dpcc_patches.patches(dpcc_patches.in_spacings(hills(3000)), (0.9, 26), np.random.default_rng(seed))


@pytest.mark.parametrize("widths", [WIDE, NARROW], ids=["wide", "narrow"])
def test_the_loss_falls_and_every_layer_learns(widths):
    torch.manual_seed(0)
    model, errors = dpcc.TrainableNetwork(widths), []
    batch = [some_patches(seed)[0]._replace(tuning=analysis.Tuning(0, 0.7, 0.5)) for seed in (3, 4)]
    before, solvers = model.weights(), optimisers(model, 3e-3, 0)
    for step in range(16):
        terms = dpcc.batch_losses(model, batch, np.random.default_rng(step))
        model.zero_grad()
        sum(terms.values()).backward()
        for solver in solvers:
            solver.step()
        errors.append(terms["chamfer"].item())
    assert np.mean(errors[-3:]) < 0.8 * errors[0]
    unchanged = {name for name, values in model.weights().items() if np.array_equal(values, before[name])}
    assert all(name.startswith(("2.", "1.refine.features", "1.share")) for name in unchanged)  # few voxels get that far


@pytest.mark.parametrize("seed", range(4))
def test_a_mirrored_patch_is_consistent(seed):
    patch = some_patches(seed)[0].mirrored(np.random.default_rng(seed))
    skeleton, rows = Skeleton.of(patch.cells)
    inside = (patch.window >= 0) & (patch.window < len(rows))
    assert np.array_equal(skeleton.window(skeleton.whole, 2)[rows] >= 0, inside.reshape(-1, 125))
    assert len(skeleton.blocks) == patch.block.max() + 1


@pytest.mark.parametrize("seed", [2, 0, 4])  # a range image, a voxelised surface, a fused one
def test_virtual_scans_are_measured_in_spacings(seed):
    tetrahedron = unit_mesh(np.eye(4)[:, :3], np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]))
    scan = dpcc_patches.virtual_scan([tetrahedron], np.random.default_rng(seed))
    assert len(scan) > 1000 and median_spacing(scan, 2000) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(("options", "widths"), [([], WIDE), (["--narrow"], NARROW)], ids=["wide", "narrow"])
def test_weights_from_the_command_encode_and_decode(tmp_path, options, widths):
    formats.write(hills(1500), tmp_path / "scans" / "hills.PCD")
    (tmp_path / "scans" / "notes.txt").write_text("taken on a Tuesday")
    weights = tmp_path / "my.safetensors"
    result = CliRunner().invoke(
        app, ["train", "dpcc", str(tmp_path / "scans"), "-o", str(weights), "--minutes", "0.01", *options]
    )
    assert result.exit_code == 0, result.exception
    assert load_weights(weights).widths == widths
    data = compression.encode(hills(800, seed=1), quality=3, weights=weights)
    assert len(compression.decode(data, weights=weights)) == 800
    with pytest.raises(PcctoolError, match="--weights"):
        compression.decode(data)


def test_a_folder_without_scans_is_refused(tmp_path):
    result = CliRunner().invoke(app, ["train", "dpcc", str(tmp_path), "-o", str(tmp_path / "my.safetensors")])
    assert "holds no scans" in str(result.exception)

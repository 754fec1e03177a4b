import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pcctool
from benchmarks import gpu, pcn
from benchmarks.scans import generated_scan


@pytest.mark.parametrize("count", [100, 2001])
def test_generated_scans_have_the_size_asked_for(count):
    assert len(np.unique(generated_scan(count).xyz, axis=0)) == count


def test_the_plain_torch_baselines_do_the_same_work():
    for name, ours, plain in gpu.contests(torch.device("cpu"), 1, (300,)):
        expected = plain().detach()
        assert (ours() - expected).abs().max() <= 1e-4 * max(1, expected.abs().max()), name


def test_the_gpu_command_needs_only_the_numeric_stack():
    absent = ["open3d", "plyfile", "typer", "rich", "laspy", "safetensors", "PIL"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import benchmarks.gpu, pcctool.ops.selfcheck"
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 0


def test_the_pcn_table_averages_over_shapes(tmp_path):
    truth = np.eye(3, dtype=np.float32)
    for category, shape, error in [("02691156", "a", 1 / 128), ("02691156", "b", 1 / 64), ("03001627", "c", 0)]:
        pcctool.write(truth, tmp_path / "complete" / category / f"{shape}.pcd")
        pcctool.write(truth + np.float32([error, 0, 0]), tmp_path / "partial" / category / shape / "00.pcd")
    assert pcn.table(tmp_path, lambda points, rng: points)[2:] == [
        "| airplane | 2 | 3.052 | 11.719 | 0.500 |",
        "| chair | 1 | 0.000 | 0.000 | 1.000 |",
        "| overall | 3 | 2.035 | 7.812 | 0.667 |",
    ]

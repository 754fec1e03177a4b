import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import gpu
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

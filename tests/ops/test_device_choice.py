import threading

import numpy as np
import pytest
import torch

from pcctool.errors import PcctoolError
from pcctool.ops import device as devices
from pcctool.ops import search_cuda
from pcctool.ops.device import choose_device, current_device, use_device


@pytest.mark.parametrize(
    ("version", "found", "message"),
    [(None, False, "built without CUDA"), ("12.8", False, "no NVIDIA GPU"), ("12.8", True, r"pcctool\[cuda12\]")],
)
def test_asking_for_cuda_says_what_is_missing(monkeypatch, caplog, version, found, message):
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: found)
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    monkeypatch.setattr(devices, "_gpu_is_sound", devices._gpu_is_sound.__wrapped__)
    with pytest.raises(PcctoolError, match=message):
        choose_device("cuda")
    assert choose_device("auto") == "cpu" and not caplog.text


def test_auto_leaves_short_jobs_on_the_cpu_whatever_ran_before(gpu):
    assert [choose_device("auto", seconds) for seconds in (0.5, 60, 0.5)] == ["cpu", "cuda", "cpu"]


def test_a_gpu_whose_kernels_differ_is_not_trusted(gpu, monkeypatch, caplog):
    monkeypatch.setattr(search_cuda, "farthest_points", lambda cloud, count: cloud.new_zeros(len(cloud), count).long())
    assert [choose_device("auto"), choose_device("auto")] == ["cpu", "cpu"]
    (warning,) = caplog.messages
    assert "staying on the CPU" in warning and "Farthest points" in warning
    with pytest.raises(PcctoolError, match="differ from the CPU's"):
        choose_device("cuda")


def test_a_gpu_that_is_full_from_the_start_is_left_alone(gpu, caplog):
    gpu.full = True
    assert choose_device("auto") == "cpu" and "out of memory" in caplog.text


def test_cudnn_is_repeatable_until_the_last_thread_leaves(gpu):
    def settings():
        return torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32

    entered, may_leave, before = threading.Event(), threading.Event(), settings()

    def other():
        with use_device("cuda"):
            entered.set()
            may_leave.wait()

    with use_device("cuda"):
        (thread := threading.Thread(target=other)).start()
        assert entered.wait(60)
    during = settings(), current_device()
    may_leave.set()
    thread.join()
    assert during == ((True, False), "cpu") and settings() == before


def test_the_pretend_gpu_keeps_torchs_rules(gpu):
    here, there = torch.ones(3), torch.ones(3, device="cuda")
    assert (there[torch.tensor([0])] * here.sum()).is_cuda and here.to(there).is_cuda and here.is_cpu
    assert torch.nn.Linear(3, 1).to("cuda")(there).cpu().detach().numpy().shape == (1,)
    for mistake in (
        lambda: here + there,
        lambda: here[there.long()],
        lambda: np.asarray(there),
        lambda: torch.nn.Linear(3, 1)(there),
        lambda: torch.rand(3, device="cuda", generator=torch.Generator()),
    ):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()

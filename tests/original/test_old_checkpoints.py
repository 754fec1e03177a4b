import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

from pcctool import PcctoolError
from pcctool.bundled import readable_weights
from pcctool.checkpoints import read_checkpoint


def foreign_class(monkeypatch, module, name, *bases, **members):
    """Make a class that pickles as one of another code base."""
    for package in (module.partition(".")[0], module):
        monkeypatch.setitem(sys.modules, package, ModuleType(package))
    setattr(sys.modules[module], name, made := type(name, bases, {"__module__": module} | members))
    return made


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source")
def test_pointrs_pickled_metrics_are_passed_over(tmp_path, monkeypatch):
    ran = []
    loss = foreign_class(monkeypatch, "extensions.chamfer_dist", "ChamferDistanceL1", torch.nn.Module)()
    metrics = foreign_class(monkeypatch, "utils.metrics", "Metrics", __setstate__=ran.append)()
    metrics._items, metrics._values = [{"name": "CDL1", "eval_object": loss}], [np.float64(0.7), 8.8]
    saved = {"base_model": {"weight": torch.ones(2)}, "epoch": 3, "metrics": metrics, "best_metrics": metrics}
    torch.save(saved, tmp_path / "old.pth")
    assert read_checkpoint(tmp_path / "old.pth", "")["base_model"]["weight"].tolist() == [1, 1] and not ran
    torch.save(saved, tmp_path / "older.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(PcctoolError, match=r"pickled torch\.nn\.Module.*torch\.save"):
        read_checkpoint(tmp_path / "older.pth", "")


def test_any_other_object_is_named_and_refused(tmp_path, monkeypatch):
    torch.save({"config": foreign_class(monkeypatch, "easydict", "EasyDict")()}, tmp_path / "other.pth")
    with pytest.raises(PcctoolError, match=r"easydict\.EasyDict.*torch\.save"):
        read_checkpoint(tmp_path / "other.pth", "")


def test_lack_of_memory_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr(torch, "load", lambda *_, **__: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(PcctoolError, match="not enough memory"):
        read_checkpoint(Path("any.pth"), "")


def test_missing_weights_are_named(tmp_path):
    for given, remedy in ((tmp_path / "none", "check the path"), (tmp_path, "check the path"), (None, "reinstall")):
        with pytest.raises(PcctoolError, match=remedy):
            readable_weights(given, "none.safetensors")

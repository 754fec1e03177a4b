"""Safetensors files of our own networks. A file's metadata holds the sizes that its network is built with."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import nn

from pcctool.completion.compact.mirroring import MirrorJudge
from pcctool.completion.compact.network import Architecture, CompactGRNet
from pcctool.completion.compact.version1 import network as version1
from pcctool.errors import PcctoolError

_KEY, _VERSION_2_KEY, _VERSION_1_KEY = "pcctool-grnet-3", "pcctool-grnet-2", "pcctool-grnet-1"
_DISTRUST = -2.0  # the logit that an untrained judge gives every mirror plane


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def dump_weights(model: nn.Module) -> bytes:
    """Serialise a network in half precision, which is what the shipped files are measured in."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    metadata = {_KEY: json.dumps(asdict(model.architecture))} if isinstance(model, CompactGRNet) else None
    return safetensors.torch.save(tensors, metadata)


def load_compact(path: Path, device: torch.device | str) -> CompactGRNet | version1.PointGRNet:
    """Read weights written by `pcctool train grnet`, of any version."""
    model: CompactGRNet | version1.PointGRNet
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
        if _VERSION_1_KEY in metadata:
            model = version1.PointGRNet(version1.Architecture(**json.loads(metadata[_VERSION_1_KEY])))
        elif _VERSION_2_KEY in metadata:
            model = CompactGRNet(Architecture(**json.loads(metadata[_VERSION_2_KEY])))
            tensors = _blind_to_images(tensors, model)
        else:
            model = CompactGRNet(Architecture(**json.loads(metadata[_KEY])))
        model.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise PcctoolError(f"{path} is damaged, or was not written by `pcctool train grnet`") from error
    return model.to(device).eval()


def _blind_to_images(tensors: dict[str, torch.Tensor], model: CompactGRNet) -> dict[str, torch.Tensor]:
    """Version 2 has no mirror images. They are the last inputs of the layers that take them, and get no weight."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        migrated = MirrorJudge().state_dict(prefix="mirrors.") | tensors
    migrated["mirrors.compared.2.bias"].fill_(_DISTRUST)
    for name in ("box.context.weight", "context.0.weight", "down_fine.0.weight", "mlp.0.weight"):
        migrated[name] = torch.zeros_like(model.get_parameter(name))
        migrated[name][:, : tensors[name].shape[1]] = tensors[name]
    return migrated

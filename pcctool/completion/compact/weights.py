"""Safetensors files of our own networks. A file's metadata holds the sizes that its network is built with."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import nn

from pcctool.completion.compact.network import Architecture, CompactGRNet
from pcctool.completion.compact.version1 import network as version1
from pcctool.errors import PcctoolError

_KEY, _VERSION_1_KEY = "pcctool-grnet-2", "pcctool-grnet-1"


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
    """Read weights written by `pcctool train grnet`, of either version."""
    model: CompactGRNet | version1.PointGRNet
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if _VERSION_1_KEY in metadata:
            model = version1.PointGRNet(version1.Architecture(**json.loads(metadata[_VERSION_1_KEY])))
        else:
            model = CompactGRNet(Architecture(**json.loads(metadata[_KEY])))
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise PcctoolError(f"{path} is damaged, or was not written by `pcctool train grnet`") from error
    return model.to(device).eval()

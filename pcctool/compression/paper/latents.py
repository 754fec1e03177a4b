"""Decoding an .npz of latent points and features with a checkpoint of the authors' D-PCC."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcctool.checkpoints import read_checkpoint
from pcctool.cloud import NORMAL_NAMES, PointCloud
from pcctool.compression.paper.decoder import OriginalDecoder
from pcctool.errors import PcctoolError
from pcctool.ops.device import use_device
from pcctool.ops.resampling import fit_count

_NAMES = {
    "points": ("latent_xyzs", "latent_xyz", "xyzs", "xyz", "points", "dec.in_xyz"),
    "features": ("latent_feats", "feats", "features", "dec.in_feats", "feats.hat"),
    "code": ("latent_xyzs_code", "xyzs.hat"),
    "rates": ("downsample_rate",),
    "k": ("k",),
    "centres": ("centres", "centers"),
    "scale": ("scale",),
}
_CHECKPOINT = "pass the ckpt-best.pth or ckpt-epoch-NN.pth that the authors' D-PCC code saved"
_LARGEST_ARRAY = 1 << 26  # bytes
_LARGEST_BLOCK = 20_000  # latent points; the authors' blocks of at most 500,000 points have 18,519


def decode_latents(data: bytes, weights: Path | None, points: int | None, device: str) -> PointCloud:
    """Return the points of every block in the .npz, with normals if the model has them and `block` if several."""
    arrays = _read_arrays(data)
    if weights is None:
        raise PcctoolError(f"latents need the model that made them; {_CHECKPOINT} as --weights")
    checkpoint = read_checkpoint(weights, _CHECKPOINT)
    try:
        with use_device(device, cpu_seconds=arrays["features"].size * 1e-4) as where:
            blocks = _decode_blocks(arrays, checkpoint, where)
    except (KeyError, IndexError, RuntimeError) as error:
        if "can't allocate memory" in str(error):  # on the CPU; `use_device` reports a full GPU
            raise MemoryError from error
        raise PcctoolError(f"{weights} does not hold a D-PCC decoder for these latents; {_CHECKPOINT}") from error
    cloud = _assemble(blocks, arrays)
    return cloud if points is None else cloud.take(fit_count(cloud.xyz, points))


def _decode_blocks(arrays: dict[str, np.ndarray], checkpoint: Mapping[Any, Any], device: str) -> list[np.ndarray]:
    """Return each block's rows of x, y, z and, if the model has them, normals."""
    tensors = {str(name): v.to(device, torch.float32) for name, v in checkpoint.items() if isinstance(v, torch.Tensor)}
    decoder = OriginalDecoder(tensors, int(arrays["k"].item()) if "k" in arrays else 16)
    rates, blocks = _rates(arrays, decoder.stages), []
    for start, features in zip(*_blocks(arrays, decoder.channels), strict=True):
        start, features = torch.as_tensor(start, device=device), torch.as_tensor(features, device=device)
        xyz, normals = decoder.decode(start if "points" in arrays else decoder.latent_points(start), features, rates)
        blocks.append((xyz if normals is None else torch.cat([xyz, normals], dim=1)).cpu().numpy())
    return blocks


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    """Return the arrays that the file has, by their role."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            found = {role: name for role, names in _NAMES.items() for name in reversed(names) if name in file}
            if any(
                item.file_size > _LARGEST_ARRAY for item in file.zip.infolist() if item.filename[:-4] in found.values()
            ):
                raise PcctoolError("its arrays are too large to be latents; save fewer blocks in each file")
            arrays = {role: np.asarray(file[name]) for role, name in found.items()}
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError, MemoryError, RuntimeError) as error:
        raise PcctoolError("it is not a readable .npz of plain arrays; save it again with numpy.savez") from error
    if "features" not in arrays or not {"points", "code"} & arrays.keys():
        raise PcctoolError("it holds no latents; save them as numpy.savez(file, latent_xyzs=..., latent_feats=...)")
    for role, values in arrays.items():
        if values.dtype.kind not in "fiu" or not values.size or not (np.abs(values, dtype=np.float64) < 1e15).all():
            raise PcctoolError(f"{found[role]} is empty or holds more than finite numbers; save it again")
    if "k" in arrays and (arrays["k"].size > 1 or not 1 <= arrays["k"].item() <= 100):
        raise PcctoolError("k must be one number from 1 to 100, the neighbours that the model was trained with")
    return arrays


def _blocks(arrays: dict[str, np.ndarray], channels: int) -> list[np.ndarray]:
    """Return points (or their code) and features as (B, P, channels), from either order of the last two axes."""
    start, width = (arrays["points"], 3) if "points" in arrays else (arrays["code"], channels)
    pair = [values[None] if values.ndim == 2 else values for values in (start, arrays["features"])]
    if pair[0].ndim == pair[1].ndim == 3:
        layouts = [pair, [values.mT for values in pair]]
        fits = [(a, b) for a, b in layouts if a.shape[2] == width and b.shape == (*a.shape[:2], channels)]
        if len(fits) > 1:
            raise PcctoolError(f"arrays of {width} x {width} do not show which axis is the points; save latent_xyzs")
        if fits and fits[0][0].shape[1] > _LARGEST_BLOCK:
            raise PcctoolError(f"a block has over {_LARGEST_BLOCK:,} latent points; put blocks along a first axis")
        if fits:
            return [np.ascontiguousarray(values, np.float32) for values in fits[0]]
    raise PcctoolError(
        f"the latents have shapes {start.shape} and {arrays['features'].shape}, but this checkpoint needs "
        f"(P, {width}) and (P, {channels}), or the authors' (B, {width}, P) and (B, {channels}, P)"
    )


def _rates(arrays: dict[str, np.ndarray], stages: int) -> list[float]:
    rates = arrays.get("rates", np.zeros(0)).ravel().tolist()
    if rates and (len(rates) != stages or not all(1 / 16 <= rate <= 1 for rate in rates)):
        raise PcctoolError(f"downsample_rate must be {stages} numbers from 1/16 to 1, as the model was trained with")
    return rates


def _assemble(blocks: list[np.ndarray], arrays: dict[str, np.ndarray]) -> PointCloud:
    """Join the blocks, each moved to `centres[block] + scale * point` if the file says where."""
    block = np.repeat(np.arange(len(blocks), dtype=np.uint32), [len(rows) for rows in blocks])
    rows = np.concatenate(blocks)
    if not len(rows) or not np.isfinite(rows).all():
        raise PcctoolError("the checkpoint decodes these latents to NaN or infinity; use an earlier checkpoint")
    xyz = rows[:, :3]
    if "centres" in arrays or "scale" in arrays:
        centres, scale = arrays.get("centres", np.zeros((len(blocks), 3))), arrays.get("scale", np.ones(1))
        if centres.shape not in ((len(blocks), 3), (3 * len(blocks),)) or scale.size != 1:
            raise PcctoolError(f"centres must have shape ({len(blocks)}, 3) and scale must be one number")
        xyz = centres.reshape(-1, 3)[block] + scale.item() * xyz.astype(np.float64)
    fields = dict(zip(NORMAL_NAMES[0], rows[:, 3:].T, strict=False))
    return PointCloud.from_xyz(xyz, **fields, **({"block": block} if len(blocks) > 1 else {}))

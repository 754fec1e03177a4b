"""pcctool train dpcc: make weights for `encode --quality` from your own scans."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool.cli.shared import Device, DeviceName
from pcctool.cli.training import Force, Minutes, Output, Scratch, Seed, Weights, naming, save_weights, training_run
from pcctool.errors import PcctoolError, UsageError

if TYPE_CHECKING:
    import numpy as np


def dpcc(
    data: Annotated[Path, typer.Argument(exists=True, help="A scan, or a folder of scans in any format and unit.")],
    output: Output,
    minutes: Minutes = 30,
    meshes: Annotated[
        Path | None, typer.Option(exists=True, help="Add virtual scans of a folder of meshes, or of an .npz corpus.")
    ] = None,
    weights: Weights = None,
    scratch: Scratch = False,
    narrow: Annotated[
        bool, typer.Option("--narrow", help="Train the smaller, quicker network of --quality 5.")
    ] = False,
    seed: Seed = 0,
    device: Device = DeviceName.auto,
    force: Force = False,
) -> None:
    """Train the network behind `encode --quality`. After a kill, the same command resumes.

    Keep the result: streams encoded with it need the same file to decode.

    Example: pcctool train dpcc scans/ -o my.safetensors --minutes 30
    """
    if weights and (scratch or narrow):
        raise UsageError("--weights excludes --scratch and --narrow")
    with training_run(data, output, minutes, seed, force) as run:
        import torch
        from safetensors.numpy import save

        from pcctool.compression.stream.dpcc.network import NARROW, WIDE
        from pcctool.compression.stream.dpcc.weight_files import load_weights
        from pcctool.ops.device import use_device
        from pcctool.training.dpcc import train
        from pcctool.training.shapes import load_meshes

        start = None if scratch else load_weights(weights, narrow)
        widths = start.widths if start else NARROW if narrow else WIDE
        with naming(meshes):
            shapes = load_meshes(meshes) if meshes else []
        with use_device(device.value, repeatable=False) as where:
            scans, first = _read_scans(data), start.layers if start else None
            layers, progress = train(scans, shapes, widths, first, run, torch.device(where))
    save_weights(save(layers), output, force, progress.step)


def _read_scans(data: Path) -> list[np.ndarray]:
    from pcctool.batch.search import search
    from pcctool.formats import read
    from pcctool.formats.catalogue import is_cloud_file
    from pcctool.training.dpcc_patches import in_spacings

    paths = [Path(found.path) for found in search(str(data), is_cloud_file, None)] if data.is_dir() else [data]
    scans = []
    for path in paths:
        with naming(path):
            cloud = read(path)
            scans.append(in_spacings(cloud.xyz[cloud.finite]))
    if not scans:
        raise PcctoolError(f"{data} holds no scans; name a folder of PLY, PCD, LAS or other point cloud files")
    return scans

"""pcctool decode."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from pcctool.batch import Command, Input, Result, StreamReader
from pcctool.cli.shared import DeviceName, file_command
from pcctool.formats.catalogue import STREAM_MAGIC, is_stream_file


@file_command(writes_clouds=True, reads_clouds=False)
def decode(
    points: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Thin evenly, or repeat, to this many finite points; faces go."),
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="The D-PCC weights that encoding was given, or the authors' checkpoint for an .npz of latents.",
        ),
    ] = None,
    device: Annotated[DeviceName, typer.Option(help="For an .npz of latents; streams use the CPU.")] = DeviceName.auto,
) -> Command:
    """Turn compressed streams back into clouds, by default in the format that was encoded.

    Examples:

    pcctool decode latent.bin

    pcctool decode archive/ -o scans/ --to laz

    pcctool decode latents.npz --weights ckpt-best.pth -o cloud.ply
    """
    streams = StreamReader(is_stream_file if weights is None else _is_stream_or_latents, _source_format)
    task = functools.partial(_decode, points, weights and weights.resolve(), device.value)
    return Command(task, streams=streams, bytes_per_worker=256 << 10)


def _is_stream_or_latents(path: Path) -> bool:
    return is_stream_file(path) or path.suffix.lower() == ".npz"


def _source_format(path: Path) -> str | None:
    from pcctool.compression.stream.container import source_format

    with path.open("rb") as file:
        return source_format(file)


def _decode(points: int | None, weights: Path | None, device: str, source: Input[bytes]) -> Result:
    from pcctool import compression

    cloud = compression.decode(source.content, points=points, weights=weights, device=device)
    is_whole = points is None and source.content.startswith(STREAM_MAGIC)
    archive = compression.stored_archive(source.content) if is_whole else b""
    return Result(cloud, f"{len(cloud):,} points", {"points": len(cloud)}, archive=archive)

"""pcctool encode."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool.batch import Command, Input, Result
from pcctool.cli.archiving import check_existing, check_file, format_notes, keeps_everything
from pcctool.cli.shared import DeviceName, file_command

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud
    from pcctool.compression.encoder.options import FieldReport, Options
    from pcctool.compression.pipeline import Encoded


@file_command(writes_clouds=False)
def encode(
    quality: Annotated[
        int | None,
        typer.Option(min=1, max=5, metavar="1..5", help="Use D-PCC: the smallest files; 5 is closest to the scan."),
    ] = None,
    max_error: Annotated[
        float | None,
        typer.Option(
            metavar="DISTANCE", help="Move no point farther than this, in the scan's units; fields stay exact."
        ),
    ] = None,
    geometry_only: Annotated[
        bool,
        typer.Option(
            "--geometry-only", help="Leave out the points' other fields; with --max-error, points in one cell merge."
        ),
    ] = False,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="With --max-error, keep every row in its place; the file is larger.")
    ] = False,
    exact_fields: Annotated[
        bool,
        typer.Option(
            "--exact-fields", help="With --quality, copy each field from the nearest point; the file is far larger."
        ),
    ] = False,
    fast: Annotated[
        bool, typer.Option("--fast", help="Encode and decode many times quicker, in more bytes; not with --quality.")
    ] = False,
    weights: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE", help="Your own D-PCC weights.")
    ] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Decode each stream and check it before saving.")] = False,
    device: Annotated[DeviceName, typer.Option(help="For the neighbour searches of --quality.")] = DeviceName.auto,
) -> Command:
    """Compress clouds. With no option, every bit comes back.

    Examples:

    pcctool encode scan.ply

    pcctool encode survey/ -o archive/ --max-error 0.005 --verify

    pcctool encode scan.ply --quality 3 -o latent.bin
    """
    from pcctool.compression.encoder.options import Options
    from pcctool.ops.device import choose_device

    options = Options(
        quality=quality,
        max_error=max_error,
        geometry_only=geometry_only,
        keep_order=keep_order,
        exact_fields=exact_fields,
        fast=fast,
        weights=weights and weights.resolve(),
        device=device.value,
        verify=verify,
    )
    choose_device(device.value, cpu_seconds=0)  # a missing GPU fails once, and not for each file
    return Command(
        functools.partial(_encode, options),
        stream_suffix=".pcc",
        archives=keeps_everything(options),
        check_existing=functools.partial(check_existing, options) if verify else None,
        bytes_per_worker=4 << 20,
    )


def _encode(options: "Options", source: "Input[PointCloud]") -> Result:
    from pcctool.compression import describe
    from pcctool.compression.pipeline import encode_cloud

    encoded = encode_cloud(source.content, options, source.archive)
    if encoded.decoded is not None:
        check_file(encoded.decoded, source.archive)
    facts = describe(encoded.data) | {"source_bytes": source.size, "reached_error": encoded.error}
    parts = [f"{len(encoded.data):,} bytes ({len(encoded.data) / max(source.size, 1):.1%} of the file)"]
    if facts["bits_per_point"] is not None:
        parts.append(f"{facts['bits_per_point']:.3g} bits per point")
    parts += ["verified"] * options.verify
    summary = ", ".join([*parts, _outcome(source.content, encoded, options)])
    if len(encoded.reports) > 1:
        summary += "; " + ", ".join(map(_share, encoded.reports))
    if encoded.reports:
        facts["parts"] = [report._asdict() for report in encoded.reports]
    return Result(encoded.data, summary, facts | {"verified": options.verify}, notes=format_notes(source.content))


def _share(report: "FieldReport") -> str:
    """Return such as "red/green/blue 4,944 bytes at 28.1 dB"."""
    text = f"{'geometry' if report.names[0] == 'x' else '/'.join(report.names)} {report.bytes:,} bytes"
    if report.psnr is not None:
        text += f" at {report.psnr:.1f} dB"
    return text + (f" within {report.bound:.3g}" if report.bound else "")


def _outcome(cloud: "PointCloud", encoded: "Encoded", options: "Options") -> str:
    from pcctool.compression.stream.schema import has_connections

    if options.quality is None and options.max_error is None:
        return "exact; --quality or --max-error gives smaller files"
    text = f"{'D1' if options.quality else 'greatest'} error {encoded.error:.4g}"
    if encoded.points != len(cloud):
        text += f", {encoded.points:,} points for {len(cloud):,}"
    if has_connections(cloud) and options.replaces_points:
        text += ", without faces"
    return text

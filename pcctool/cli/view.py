"""pcctool view."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from pcctool.atomic import atomic_write, refuse_existing
from pcctool.cli.geometry import Vertices, read_geometry
from pcctool.cli.inputs import ColumnsOption, StreamWeights
from pcctool.cli.report import printable, say
from pcctool.errors import UsageError

_PICTURE = "Picture"
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def view(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Clouds, meshes or streams; - is stdin.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PICTURE", help="A PNG, JPEG or WebP file; - is stdout.")
    ] = None,
    colour: Annotated[
        str | None, typer.Option("--colour", "--color", metavar="FIELD", help="Colour by a field such as z, or rgb.")
    ] = None,
    reference: Annotated[str | None, typer.Option(metavar="FILE", help="Colour by distance to this one.")] = None,
    number: Annotated[
        int | None, typer.Option("--object", metavar="ID", help="Show only the object with this object_id.")
    ] = None,
    vertices: Vertices = False,
    up: Annotated[str, typer.Option(metavar="AXIS", help="Which way is up, such as y or -y.")] = "z",
    angle: Annotated[
        list[str] | None,
        typer.Option(metavar="AZIMUTH,ELEVATION", help="In degrees; repeat for more views.", rich_help_panel=_PICTURE),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A title for each file, in place of its name.", rich_help_panel=_PICTURE),
    ] = None,
    size: Annotated[int, typer.Option(min=64, max=4096, help="Pixels a panel.", rich_help_panel=_PICTURE)] = 480,
    force: Annotated[bool, typer.Option("--force", help="Replace the picture.", rich_help_panel=_PICTURE)] = False,
    weights: StreamWeights = None,
    columns: ColumnsOption = None,
) -> None:
    """Draw clouds and meshes side by side. Without -o, a window opens or, with no display, scan.ply gives scan.png.

    Examples:

    pcctool view scan.ply scan.completed.ply -o before-after.png

    pcctool view scan.pcc --reference scan.ply --angle 30,60 -o error.png

    pcctool view street.completed.ply --object 3 -o car.png
    """
    from pcctool.viewing import picture, window
    from pcctool.viewing.objects import one_object

    if colour and reference:
        raise UsageError("--colour and --reference each choose the colours; give one of them")
    if label and len(label) != len(files):
        raise UsageError(f"give --label once for each of the {len(files)} files, or not at all")
    angles = [_parse_angle(text) for text in angle] if angle else picture.ANGLES
    if output is None and (angle or label or not window.has_display()):
        output = "-" if files[0] == "-" else f"{Path(files[0]).parent / Path(files[0]).stem}.png"
    format = None if output is None else _picture_format(output, force)

    clouds = [read_geometry(name, weights, columns, vertices=vertices) for name in files]
    clouds = clouds if number is None else one_object(clouds, number)
    truth = read_geometry(reference, weights, columns, vertices=vertices) if reference else None
    names = [printable(name) for name in label or files]
    if output is None:
        window.show(clouds, ", ".join(names), colour=colour, reference=truth, up=up)
        return
    image = picture.picture(clouds, names, colour=colour, reference=truth, angles=angles, up=up, size=size)
    if output == "-":
        image.save(sys.stdout.buffer, format)
        return
    with atomic_write(output, overwrite=force) as file:
        image.save(file, format, quality=92)
    say(f"{output}: {image.width} x {image.height} pixels")


def _parse_angle(text: str) -> tuple[float, float]:
    try:
        azimuth, elevation = map(float, text.split(","))
    except ValueError:
        azimuth = elevation = math.nan
    if not math.isfinite(azimuth + elevation):
        raise UsageError(f"--angle takes two numbers of degrees, as in --angle 30,20, not {text!r}")
    return azimuth, elevation


def _picture_format(output: str, force: bool) -> str:
    """Check, before any work, that the picture can be written."""
    if output == "-":
        if sys.stdout.isatty():
            raise UsageError("the picture would go to the terminal; redirect it, or give -o a file")
        return "PNG"
    if (suffix := Path(output).suffix.lower()) not in _FORMATS:
        raise UsageError(f"cannot tell the picture format for {output}; end the name in .png, .jpg or .webp")
    if not force:
        refuse_existing(Path(output))
    return _FORMATS[suffix]

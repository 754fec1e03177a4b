"""Reading for the commands that take clouds and streams alike."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcctool import formats
from pcctool.batch.pipeline import describe_error
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import column_names

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud

StreamWeights = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="For streams that were encoded with --weights.")
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        metavar="x,y,z,...",
        show_default=False,
        help="The columns of text, .bin or a plain array, in order; _ skips one.",
    ),
]


def read_any(name: str, weights: Path | None, columns: str | None = None) -> "PointCloud":
    """Read a cloud, or decode a stream, from a file or from standard input ("-"). Errors name the file."""
    column_names(columns)  # wrong names are no fault of the file
    try:
        if name != "-" and Path(name).is_dir():
            raise PcctoolError("it is a folder; name files in it")
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read())
            is_stream = file.read(len(formats.STREAM_MAGIC)) == formats.STREAM_MAGIC
            file.seek(0)
            if not is_stream:
                return formats.load(file, name, columns=columns)
            from pcctool.compression import decode

            return decode(file.read(), weights=weights)
    except (PcctoolError, OSError) as error:
        raise PcctoolError(f"{name}: {describe_error(error)}") from error

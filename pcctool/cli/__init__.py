"""The pcctool command. Its modules import NumPy and everything heavier inside functions, so that help is quick."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from pcctool import __version__
from pcctool.batch.pipeline import describe_error
from pcctool.cli import compare, complete, convert, decode, doctor, encode, info, train, view
from pcctool.cli.help import hide_python_types
from pcctool.cli.report import announce_compilation, say
from pcctool.cli.standard_streams import drop_unwritten_output, fill_closed_streams, flushed_output
from pcctool.errors import UsageError
from pcctool.runtime.interpreter import spare_collections
from pcctool.runtime.jit import on_first_compilation

app = typer.Typer(
    name="pcctool",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(complete.complete)
app.command()(encode.encode)
app.command()(decode.decode)
app.command()(convert.convert)
app.command()(info.info)
app.command()(compare.compare)
app.command()(view.view)
app.command()(doctor.doctor)
app.add_typer(train.app, name="train")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pcctool {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Complete partial 3D scans and compress point clouds.

    Example: pcctool complete scan.ply
    """


def main() -> None:
    """Run the command line. Whatever goes wrong ends in one message and an exit code."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinds, which stops the workers
    fill_closed_streams()
    hide_python_types()
    spare_collections()
    on_first_compilation(announce_compilation)
    try:
        with flushed_output():
            app(prog_name="pcctool")
    except BrokenPipeError:  # a reader such as `head` has had enough, which needs no message
        sys.exit(1)
    except Exception as error:
        with suppress(OSError):
            say(f"error: {describe_error(error)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        drop_unwritten_output()

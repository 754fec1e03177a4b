"""The options that complete, encode, decode and convert share, declared once."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from pcctool import batch
from pcctool.batch.search import read_list
from pcctool.cli.inputs import ColumnsOption
from pcctool.cli.report import announce_compilation, report
from pcctool.errors import UsageError
from pcctool.formats.catalogue import FORMATS, MESH_ONLY, ColumnNames, WriteOptions, column_names

_FILES, _CLOUDS = "Files", "Output clouds"


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


Device = Annotated[DeviceName, typer.Option(help="Where the model runs; auto takes the GPU where it is faster.")]


def _option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **settings)


def file_command(
    *, writes_clouds: bool, reads_clouds: bool = True
) -> Callable[[Callable[..., batch.Command]], Callable[..., None]]:
    """Make a Typer command of a function that takes its own options and returns a batch.Command."""

    def decorate(build: Callable[..., batch.Command]) -> Callable[..., None]:
        groups: list[Callable[..., Any]] = [
            _run,
            build,
            *[_input_options] * reads_clouds,
            *[_cloud_options] * writes_clouds,
        ]
        parameters = {
            group: [
                p for p in inspect.signature(group, eval_str=True).parameters.values() if p.kind != p.POSITIONAL_ONLY
            ]
            for group in groups
        }

        @functools.wraps(build)
        def command(**given: Any) -> None:
            def call(group: Callable[..., Any], *arguments: Any) -> Any:
                return group(*arguments, **{p.name: given[p.name] for p in parameters[group]})

            to, write = call(_cloud_options) if writes_clouds else (None, WriteOptions())
            columns = call(_input_options) if reads_clouds else None
            raise typer.Exit(call(_run, replace(call(build), columns=columns), to, write))

        merged = [p.replace(kind=p.KEYWORD_ONLY) for group in groups for p in parameters[group]]
        command.__signature__ = inspect.Signature(merged)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in merged}
        return command

    return decorate


def _input_options(columns: ColumnsOption = None) -> ColumnNames:
    return column_names(columns)


def _cloud_options(
    to: Annotated[
        str | None,
        _option(
            _CLOUDS,
            f"One of {', '.join(FORMATS)}; for the meshes of `complete`, {', '.join(MESH_ONLY)}.",
            metavar="FORMAT",
            autocompletion=lambda: [*FORMATS, *MESH_ONLY],
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        _option(
            _CLOUDS,
            "ascii, binary (the default), compressed (PCD), big-endian (PLY), or plain (NPY, BIN: just the fields).",
            metavar="NAME",
            autocompletion=lambda: ["ascii", "binary", "compressed", "big-endian", "plain"],
        ),
    ] = None,
    fields: Annotated[str | None, _option(_CLOUDS, "Keep only these fields.", metavar="x,y,z,...")] = None,
    float32: Annotated[bool, _option(_CLOUDS, "Round coordinates to float32; prints the error.", "--float32")] = False,
    las_scale: Annotated[
        float | None, _option(_CLOUDS, "Round LAS and LAZ coordinates to this step.", metavar="DISTANCE")
    ] = None,
    drop_invalid: Annotated[bool, _option(_CLOUDS, "Leave out points with NaN coordinates.", "--drop-invalid")] = False,
    rgb8: Annotated[bool, _option(_CLOUDS, "Round colour to 8 bits, which every viewer shows.", "--rgb8")] = False,
) -> tuple[str | None, WriteOptions]:
    names = None if fields is None else tuple(name.strip() for name in fields.split(",") if name.strip())
    options = WriteOptions(encoding and encoding.lower(), names, float32, las_scale, drop_invalid, rgb8)
    if to is not None:
        to = to.lower().removeprefix(".")
    return to, options


def _run(
    command: batch.Command,
    to: str | None,
    write: WriteOptions,
    /,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT", help="Files, folders (searched recursively), or - for standard input."),
    ] = None,
    output: Annotated[
        str | None,
        _option(_FILES, "A file, a folder that mirrors the inputs, or - for stdout.", "--output", "-o", metavar="PATH"),
    ] = None,
    force: Annotated[bool, _option(_FILES, "Replace existing outputs.", "--force")] = False,
    skip_existing: Annotated[bool, _option(_FILES, "Skip inputs whose output exists.", "--skip-existing")] = False,
    from_list: Annotated[
        str | None, _option(_FILES, "Take inputs from a list, one per line or NUL-separated.", metavar="FILE|-")
    ] = None,
    as_json: Annotated[bool, _option(_FILES, "Print one JSON line per input on stdout.", "--json")] = False,
    quiet: Annotated[bool, _option(_FILES, "Print only errors on stderr.", "--quiet", "-q")] = False,
    jobs: Annotated[
        int | None, _option(_FILES, "Worker processes; by default as many as help.", "--jobs", "-j", min=1, metavar="N")
    ] = None,
    scheduler: Annotated[str | None, _option(_FILES, "Run on a Dask cluster.", metavar="tcp://HOST:PORT")] = None,
) -> int:
    if not inputs and from_list is None:
        raise UsageError("no input; name a file or a folder, or - for standard input (see --help)")
    if to is not None:
        command.check_format(to, write)
    if jobs and scheduler:
        raise UsageError("--jobs does not apply with --scheduler, where the cluster's workers decide; give one")
    names = [*(inputs or ()), *(read_list(from_list) if from_list is not None else ())]
    settings = batch.Settings(output, force, skip_existing, jobs, scheduler, to, write)
    plan = batch.make_plan(command, names, settings, listed=from_list is not None)
    for unit in plan.units:
        if unit.target in ("-", "/dev/stdout") and as_json:
            raise UsageError("--json and the output cannot share standard output; give -o a file")
        if unit.target == "-" and sys.stdout.isatty() and write.encoding != "ascii" and not _is_text(unit.format):
            raise UsageError("binary output would go to the terminal; redirect it, or give -o a file")
    with closing(batch.run(command, plan, settings, (lambda: None) if quiet else announce_compilation)) as outcomes:
        return report(outcomes, len(plan), as_json=as_json, quiet=quiet)


def _is_text(format: str | None) -> bool:
    return format is not None and (MESH_ONLY.get(format) or FORMATS[format].encodings[0]) == "ascii"

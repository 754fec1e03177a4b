"""pcctool info."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pcctool import formats
from pcctool.batch.pipeline import describe_error
from pcctool.batch.search import search
from pcctool.cli.inputs import ColumnsOption
from pcctool.cli.report import print_json, printable, say
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import ColumnNames, column_names, is_cloud_file, is_stream_file

if TYPE_CHECKING:
    from collections.abc import Iterator


def info(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Clouds, streams, folders, or - for stdin.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line per file.")] = False,
    columns: ColumnsOption = None,
) -> None:
    """Describe clouds and compressed streams.

    Example: pcctool info scan.ply scan.pcc
    """
    failed, names = False, column_names(columns)
    for number, name in enumerate(_expand(files)):
        try:
            facts = _describe(name, names)
        except Exception as error:
            failed = True
            say(f"error: {name}: {describe_error(error)}")
            if as_json:
                print_json({"input": name, "status": "failed", "error": describe_error(error)})
            continue
        if as_json:
            print_json({"input": name, "status": "done"} | facts)
        else:
            print("\n" * bool(number) + _table(name, facts), flush=True)
    raise typer.Exit(int(failed))


def _expand(names: list[str]) -> "Iterator[str]":
    for name in names:
        is_folder = name != "-" and Path(name).is_dir()
        found = search(name, lambda path: is_cloud_file(path) or is_stream_file(path), None) if is_folder else ()
        yield from [each.path for each in found] or [name]


def _describe(name: str, columns: ColumnNames) -> dict[str, Any]:
    from pcctool.summary import summarise

    path = Path(name)
    if name != "-" and path.is_dir():
        raise PcctoolError("the folder holds no point clouds or streams that can be read; check the path")
    if name != "-" and path.is_file() and not is_stream_file(path):
        return {"kind": "cloud", "bytes": path.stat().st_size} | summarise(formats.read(path, columns=columns))
    data = sys.stdin.buffer.read() if name == "-" else path.read_bytes()
    if data.startswith(formats.STREAM_MAGIC):
        from pcctool.compression import describe

        return {"kind": "stream"} | describe(data)
    return {"kind": "cloud", "bytes": len(data)} | summarise(formats.loads(data, name, columns=columns))


def _table(name: str, facts: dict[str, Any]) -> str:
    """Lay the facts out in two columns of plain text, which grep and awk can read and which needs no import."""
    rows = [(key.replace("_", " "), _lines(key, value)) for key, value in facts.items() if value not in (None, [], {})]
    width = max(len(key) for key, _ in rows)
    body = [f"  {key * (at == 0):<{width}}  {line}" for key, lines in rows for at, line in enumerate(lines)]
    return "\n".join(map(printable, [name, *body]))


def _lines(key: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        width = max(map(len, value))
        return [f"{name:<{width}}  {_text(item)}" for name, item in value.items()]
    if key in ("comments", "obj_info"):
        return list(value)
    return [f"{value:.4g}" if isinstance(value, float) else _text(value)]


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "  ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.12g}" if isinstance(value, float) else str(value)

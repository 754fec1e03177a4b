"""Put a result, and its parts, in their files."""

import io
import sys
from pathlib import Path
from typing import Any, BinaryIO

from pcctool import formats
from pcctool.atomic import atomic_write, refuse_existing
from pcctool.batch.command import Command, Result, Unit
from pcctool.errors import PcctoolError
from pcctool.formats import WriteOptions


def write_result(command: Command, options: WriteOptions, unit: Unit, result: Result) -> list[str]:
    """Write the unit's output, and return remarks. It appears after its parts, and so says that they are all there."""

    def emit(content: Any, stream: BinaryIO) -> list[str]:
        if isinstance(content, bytes):
            stream.write(content)
            return []
        source_format = None if formats.is_mesh(content) else content.meta.format
        format, remarks = unit.format or command.default_format(source_format), []
        if (
            result.archive
            and format == source_format
            and options in (WriteOptions(), WriteOptions(content.meta.encoding))
        ):
            from pcctool.formats.archive import restore

            try:
                stream.writelines(restore(content, result.archive))
                return []
            except PcctoolError as error:
                remarks.append(f"{error}, so the points were written anew")
        return remarks + formats.dump(content, stream, format, options)

    if unit.target == "-":
        with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:  # buffered, even under `python -u`
            return emit(result.content, pipe)
    if unit.rerun and not unit.overwrite and Path(unit.target).exists():
        remarks = emit(result.content, expected := io.BytesIO())
        _refuse_other(Path(unit.target), expected)
        return remarks
    with atomic_write(unit.target, overwrite=unit.overwrite) as file:
        remarks = emit(result.content, file)
        parts = {Path(unit.part(number)): io.BytesIO() for number in result.parts}
        for (path, data), content in zip(parts.items(), result.parts.values(), strict=True):
            emit(content, data)  # every refusal comes before the first file
            if not unit.overwrite:
                _refuse_other(path, data)
        for path, data in parts.items():
            if unit.overwrite or not path.exists():
                with atomic_write(path, overwrite=unit.overwrite) as part:
                    part.write(data.getbuffer())
    return remarks


def _refuse_other(path: Path, expected: io.BytesIO) -> None:
    """Raise if the file exists, unless it has the expected bytes, as when a run was stopped after writing it."""
    if path.exists() and path.read_bytes() != expected.getbuffer():
        refuse_existing(path)

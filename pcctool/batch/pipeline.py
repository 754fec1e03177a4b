"""Read, compute and write one input after another, with reading and writing overlapping the computing."""

from __future__ import annotations

import errno
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from pcctool import formats
from pcctool.batch.command import Command, Input, Outcome, Result, Unit
from pcctool.batch.saving import write_result
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats import WriteOptions

SMALL_BYTES = 128 << 10  # for smaller inputs, passing work between threads costs more than it hides
LARGE_BYTES = 128 << 20  # an input this large is never in memory beside another

Loaded = Input[Any] | Outcome


def process(command: Command, options: WriteOptions, unit: Unit) -> Outcome:
    """Do one unit from start to end."""
    return _save(command, options, unit, _compute(command, unit, _load(command, unit)))


def process_all(command: Command, options: WriteOptions, units: Sequence[Unit]) -> Iterator[Outcome]:
    """Do the units in this process."""
    if len(units) == 1:
        yield process(command, options, units[0])
        return
    ended: list[Outcome] = []
    for _ in overlap(command, options, grouped(units, command.group_size), ended.append):
        while ended:
            yield ended.pop(0)
    yield from ended


def grouped(units: Sequence[Unit], most: int) -> Iterator[list[Unit]]:
    """Cut the units into runs of at most so many, and of less than LARGE_BYTES unless alone."""
    group: list[Unit] = []
    for unit in units:
        if len(group) == most or (group and _size(group) + unit.size >= LARGE_BYTES):
            yield group
            group = []
        group.append(unit)
    if group:
        yield group


def overlap(
    command: Command, options: WriteOptions, groups: Iterator[list[Unit]], report: Callable[[Outcome], object]
) -> Iterator[None]:
    """Compute in this thread while one thread reads the next group and another writes and reports the last.

    Yields after each group is computed. `groups` may block.
    """

    def load(group: list[Unit]) -> list[Loaded]:
        return [_load(command, unit) for unit in group]

    def load_next() -> tuple[list[Unit], list[Loaded]]:
        group = next(groups, [])
        return group, load(group) if SMALL_BYTES <= _size(group) < LARGE_BYTES else []

    def save(group: list[Unit], results: list[Result | Outcome]) -> None:
        for unit, result in zip(group, results, strict=True):
            report(_save(command, options, unit, result))

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        saving: Future[None] = writer.submit(lambda: None)
        group: list[Unit] = next(groups, [])
        loaded: list[Loaded] = []
        while group:
            if not SMALL_BYTES <= _size(group) < LARGE_BYTES:
                saving.result()
                save(group, _compute_group(command, group, load(group)))
                yield
                group = next(groups, [])
                continue
            loaded, loading = loaded or load(group), reader.submit(load_next)
            results = _compute_group(command, group, loaded)
            saving.result()
            saving = writer.submit(save, group, results)
            yield
            group, loaded = loading.result()
        saving.result()


def describe_error(error: Exception) -> str:
    """Return the cause and the remedy of any error, in one message."""
    if isinstance(error, PcctoolError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; lower --jobs, or split the scan"
    if isinstance(error, BrokenPipeError):
        return "the program at the pipe's other end stopped reading; check that command"
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "make room, then run again with --skip-existing" if full else "check the path and its permissions"
        return f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}; {remedy}"
    return f"internal error ({type(error).__name__}: {error}); please report it, with the file if you can"


def _size(group: list[Unit]) -> int:
    return sum(unit.size for unit in group)


def _load(command: Command, unit: Unit) -> Loaded:
    try:
        path = None if unit.source == "-" else Path(unit.source)
        if path and path.is_file() and not command.streams:
            with formats.opened(path) as file:
                return _read_cloud(command, unit, file, unit.size)
        data = path.read_bytes() if path else sys.stdin.buffer.read()
        if command.streams:
            return Input(data, path, len(data))
        return _read_cloud(command, unit, io.BytesIO(data), len(data))
    except Exception as error:
        return _failure(unit, error)


def _read_cloud(command: Command, unit: Unit, file: BinaryIO, size: int) -> Input[Any]:
    cloud, archive = formats.load(file, unit.source, columns=command.columns), b""
    if command.archives:
        from pcctool.formats.archive import make

        archive = make(file, cloud)
    path = None if unit.source == "-" else Path(unit.source)
    return Input(cloud, path, size, command.makes_mesh(unit.format), archive)


def _compute_group(command: Command, group: list[Unit], loaded: list[Loaded]) -> list[Result | Outcome]:
    inputs = [each for each in loaded if isinstance(each, Input)]
    failure = None
    if command.together and len(inputs) > 1:
        try:
            results = iter(command.together(inputs))
            return [next(results) if isinstance(each, Input) else each for each in loaded]
        except Exception as error:  # doing each alone shows whose fault it was
            failure = describe_error(error)
    alone = [_compute(command, unit, each) for unit, each in zip(group, loaded, strict=True)]
    if failure is None or failure in [each.message for each in alone if isinstance(each, Outcome)]:
        return alone
    note = f"its batch of {len(inputs)} failed ({failure}), so it was done alone"
    return [replace(each, notes=(*each.notes, note)) for each in alone]


def _compute(command: Command, unit: Unit, loaded: Loaded) -> Result | Outcome:
    try:
        if isinstance(loaded, Outcome):
            return loaded
        return _check_existing(command, unit, loaded) if unit.existing else command.task(loaded)
    except Exception as error:
        return _failure(unit, error)


def _check_existing(command: Command, unit: Unit, source: Input[Any]) -> Outcome:
    assert command.check_existing
    try:
        finding = command.check_existing(source, Path(unit.target).read_bytes())
    except PcctoolError as error:
        cause = f"{unit.target} exists but fails the check ({str(error).partition('; ')[0]}); replace it with --force"
        return Outcome(unit.source, unit.target, "failed", cause)
    return Outcome(unit.source, unit.target, "skipped", f"{unit.target} exists, {finding}")


def _save(command: Command, options: WriteOptions, unit: Unit, result: Result | Outcome) -> Outcome:
    if isinstance(result, Outcome):
        return result
    try:
        remarks = write_result(command, options, unit, result)
    except OSError as error:
        error.filename = None
        return Outcome(unit.source, unit.target, "failed", f"cannot write {unit.target}: {describe_error(error)}")
    except Exception as error:
        return _failure(unit, error)
    if options.drop_invalid and hasattr(result.content, "finite"):
        result = _recounted(result)
    parts = {"parts": {str(number): unit.part(number) for number in result.parts}} if command.splits else {}
    return Outcome(unit.source, unit.target, "done", result.summary, result.facts | parts, (*result.notes, *remarks))


def _recounted(result: Result) -> Result:
    """Return the result with the number of points that --drop-invalid leaves."""
    before, after = len(result.content), int(result.content.finite.sum())  # type: ignore[union-attr]
    summary = f"{after:,} points" if result.summary == f"{before:,} points" else result.summary
    return replace(result, summary=summary, facts=result.facts | {"points": after})


def _failure(unit: Unit, error: Exception) -> Outcome:
    return Outcome(
        unit.source, unit.target, "misused" if isinstance(error, UsageError) else "failed", describe_error(error)
    )

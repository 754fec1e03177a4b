"""Give each input its output, and settle everything that can be known before any work."""

import functools
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcctool.atomic import is_draft, is_special, remove_drafts
from pcctool.batch.command import Command, Outcome, Settings, Unit, whole_of
from pcctool.batch.search import Found, search
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.catalogue import READABLE, format_of, is_cloud_file, mesh_format_of, output_format


@dataclass
class Plan:
    """The work to do, and the inputs that are skipped or have failed already."""

    units: list[Unit] = field(default_factory=list)
    settled: list[Outcome] = field(default_factory=list)
    uses_pipes: bool = False  # whether some input or output belongs to this process alone

    def __len__(self) -> int:
        return len(self.units) + len(self.settled)


def make_plan(command: Command, inputs: Sequence[str], settings: Settings, *, listed: bool = False) -> Plan:
    """Plan a run, or raise UsageError. `listed` inputs came from a list, so -o is a folder however few they are."""
    many = listed or len(inputs) > 1 or any(_is_folder(name) for name in inputs)
    _check_usage(inputs, settings, many)
    folder = _output_folder(settings.output, many)
    plan = Plan()
    _real_folder.cache_clear()
    pairs = []
    passed: list[Path] = []
    for found in _find(command, inputs, folder, plan, passed):
        try:
            if found.error:
                raise found.error
            pairs.append((found, _unit(command, found, folder, settings)))
        except OSError as error:
            cause = f"cannot be read: {error.strerror}; check the path and its permissions"
            plan.settled.append(Outcome(found.path, None, "failed", cause))
    pairs = _with_suffixes_kept(pairs)
    units = _untangle(command, pairs, settings, plan)
    plan.settled += _left_out(command, passed, {name for _, unit in pairs for name in (unit.source, unit.target)})
    if command.splits:
        _check_parts(units)
    if settings.force:
        _protect_inputs(command, units)
    for unit in units:
        _admit(command, unit, settings, plan)
    plan.uses_pipes = not folder and any(map(_is_pipe, [*inputs, settings.output or "."]))
    if settings.scheduler and plan.uses_pipes:
        raise UsageError("Dask workers cannot reach this process's pipes; with --scheduler, name files")
    remove_drafts(Path(unit.target) for unit in plan.units)
    return plan


def _check_usage(inputs: Sequence[str], settings: Settings, many: bool) -> None:
    if settings.force and settings.skip_existing:
        raise UsageError("--force and --skip-existing contradict each other; give one")
    if many and "-" in inputs:
        raise UsageError("standard input (-) must be the only input; to pipe in paths, use --from-list -")
    if many and settings.output == "-":
        raise UsageError("standard output (-o -) holds one file; give one input, or a folder for -o")


def _output_folder(output: str | None, many: bool) -> str | None:
    """Return -o if it names a folder."""
    if output is None or output == "-":
        return None
    if not output:
        raise UsageError("-o is empty; name a file or a folder")
    if _is_folder(output):
        return output
    if not many and not output.endswith(("/", os.sep)):
        return None
    has_suffix = format_of(output) or mesh_format_of(output) or output.endswith(".pcc")
    if Path(output).exists() or (has_suffix and not output.endswith(("/", os.sep))):
        raise UsageError(f"-o {output} names a file, but folders, lists and several inputs need a folder")
    return output


def _find(command: Command, inputs: Sequence[str], folder: str | None, plan: Plan, passed: list[Path]) -> list[Found]:
    def wanted(path: Path) -> bool:
        if _is_marked(command, path.name):
            return False
        return command.streams.recognises(path) if command.streams else is_cloud_file(path)

    files: dict[str, Found] = {}
    for name in inputs:
        found = (
            list(search(name, wanted, folder, passed.append))
            if _is_folder(name)
            else [Found(name, Path(name).name, False)]
        )
        if not found:
            kind = "compressed streams" if command.streams else f"point clouds ({', '.join(READABLE)})"
            plan.settled.append(Outcome(name, None, "failed", f"the folder holds no {kind}; check the path"))
        for each in found:
            files.setdefault(_identity(each.path), each)
    return list(files.values())


def _unit(command: Command, found: Found, folder: str | None, settings: Settings) -> Unit:
    """Name one input's output."""
    source, output = found.path, settings.output
    size = 0 if source == "-" else Path(source).stat().st_size
    if not found.searched and _is_pipe(source) and (folder or output is None):
        if folder:
            raise UsageError(f"a pipe has no name to keep in the folder {folder}; give -o a file name")
        output = "-"
    format = None if command.stream_suffix else settings.to
    if output and not folder:
        target = output
        if not command.stream_suffix and (format_of(target) or mesh_format_of(target) or not _is_pipe(target)):
            format = output_format(target, format)
    else:
        format = None if command.stream_suffix else format or _default_format(command, source)
        path = Path(folder, found.name) if folder else Path(source)
        suffix = command.stream_suffix or (path.suffix if format_of(path.name) == format else f".{format}")
        if command.streams and format_of(path.stem) == format:  # a.las.pcc
            suffix = ""
        target = str(path.with_name(path.stem + ("" if folder else command.marker) + suffix))
    if format:
        command.check_format(format, settings.write)
    return Unit(source, target, format, size, settings.force)


def _default_format(command: Command, source: str) -> str:
    format = format_of(source)
    if command.streams:
        format = None
        with suppress(PcctoolError):  # the task reports a damaged stream
            format = command.streams.source_format(Path(source))
        if format == format_of(source):  # a KITTI sweep encoded as latent.bin
            format = None
    return command.default_format(format)


def _with_suffixes_kept(pairs: list[tuple[Found, Unit]]) -> list[tuple[Found, Unit]]:
    """Where inputs that differ only in their suffix would share an output, name theirs a.las.pcc and a.laz.pcc."""
    namesakes = defaultdict(list)
    for number, (_, unit) in enumerate(pairs):
        if _identity(unit.source) != _identity(unit.target):
            namesakes[os.path.splitext(_identity(unit.source))[0], _identity(unit.target)].append(number)  # noqa: PTH122
    pairs = list(pairs)
    for number in (number for numbers in namesakes.values() if len(numbers) > 1 for number in numbers):
        found, unit = pairs[number]
        source, target = Path(unit.source), Path(unit.target)
        if source.name != target.name:
            pairs[number] = (
                found,
                replace(unit, target=str(target.with_name(source.name + target.name[len(source.stem) :]))),
            )
    return pairs


def _left_out(command: Command, passed: list[Path], taken: set[str]) -> Iterator[Outcome]:
    """Yield an outcome for each file in a searched folder that is neither an input nor one of the run's outputs."""
    known = set(map(_identity, taken)) if passed else set()
    kind = "compressed stream" if command.streams else "point cloud that pcctool reads"
    for path in passed:
        if not (_identity(str(path)) in known or _is_marked(command, path.name) or is_draft(path)):
            known.add(_identity(str(path)))
            cause = "its name is hidden" if path.name.startswith(".") else f"it does not look like a {kind}"
            yield Outcome(str(path), None, "left out", cause)


def _protect_inputs(command: Command, units: list[Unit]) -> None:
    """Refuse an output that is an input, or a link to one. A cloud may replace itself under its very own name."""
    inputs = {_identity(os.path.realpath("/dev/stdin" if each.source == "-" else each.source)): each for each in units}
    for unit in units:
        other = None if _is_pipe(unit.target) else inputs.get(_identity(os.path.realpath(unit.target)))
        in_place = _identity(unit.source) in ("-", _identity(unit.target))
        if other and (command.stream_suffix or command.streams or not in_place):
            raise UsageError(f"writing {unit.target} would replace the input {other.source}; change -o")


def _untangle(command: Command, pairs: list[tuple[Found, Unit]], settings: Settings, plan: Plan) -> list[Unit]:
    """Set aside inputs that are an earlier run's outputs, and refuse inputs that would share an output."""
    makers = {_identity(unit.target): unit for _, unit in pairs if _identity(unit.target) != _identity(unit.source)}
    owners: dict[str, Unit] = {}
    for found, unit in pairs:
        source, target = _identity(unit.source), _identity(unit.target)
        if maker := makers.get(source):
            if found.searched and (settings.output is None or source == target):
                continue
            if settings.force and not _is_marked(command, source):
                raise UsageError(f"the output of {maker.source} would replace the input {unit.source}; change -o")
            plan.settled.append(Outcome(unit.source, None, "skipped", f"it is the output of {maker.source}"))
        elif source == target and unit.target != "-" and settings.output is None:
            if settings.to is None and unit.format:
                raise UsageError(f"the output of {unit.source} would be that same file; give --to or -o")
            plan.settled.append(Outcome(unit.source, None, "skipped", "it is in that format already"))
        elif (other := owners.setdefault(target, unit)) is not unit:
            raise UsageError(
                f"{other.source} and {unit.source} would both be written to {unit.target}; "
                "rename one, or run them separately with different -o"
            )
    return list(owners.values())


def _check_parts(units: list[Unit]) -> None:
    """Refuse a run in which the parts of an output would have no name, or that of another input or output."""
    makers = {_identity(unit.target): unit for unit in units}
    for unit in units:
        if _is_pipe(unit.target):
            raise UsageError("--split writes several files; give -o a file or a folder")
        for name in (unit.source, unit.target, os.path.realpath(unit.source)):
            if (whole := whole_of(name)) and (maker := makers.get(_identity(whole))):
                raise UsageError(f"--split could write a part of {maker.target} to {name}; rename it, or change -o")


def _is_marked(command: Command, name: str) -> bool:
    """Tell whether a file is named as the command's outputs, or their parts, are."""
    return bool(command.marker) and Path(whole_of(name) or name).stem.endswith(command.marker)


def _admit(command: Command, unit: Unit, settings: Settings, plan: Plan) -> None:
    """Add the unit to the plan's work, unless its output is in the way."""
    if not os.path.exists(unit.target) or _is_pipe(unit.target):  # noqa: PTH110 (Path raises on a long name)
        plan.units.append(unit)
    elif _is_folder(unit.target):
        plan.settled.append(Outcome(unit.source, unit.target, "failed", f"{unit.target} is a folder; change -o"))
    elif settings.force:
        plan.units.append(unit)
    elif settings.skip_existing and command.check_existing:
        plan.units.append(replace(unit, existing=True))
    elif settings.skip_existing:
        plan.settled.append(Outcome(unit.source, unit.target, "skipped", f"{unit.target} exists"))
    else:
        cause = f"{unit.target} exists; replace it with --force, keep it with --skip-existing, or change -o"
        plan.settled.append(Outcome(unit.source, unit.target, "failed", cause))


def _identity(name: str) -> str:
    """Return one spelling per directory entry. Links to one file are separate inputs, as each has its own output."""
    if name == "-":
        return name
    parent, base = os.path.split(name)
    path = f"{_real_folder(parent)}{os.sep}{base}"
    return path.lower() if sys.platform in ("darwin", "win32") else path


_real_folder = functools.lru_cache(maxsize=256)(os.path.realpath)


def _is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)  # noqa: PTH112 (Path takes "" for ".", and raises on a long name)


def _is_pipe(name: str) -> bool:
    return name == "-" or is_special(Path(name))

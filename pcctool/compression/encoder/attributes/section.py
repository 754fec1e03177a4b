"""Writing the attribute section: every field of a cloud, carried over to the decoded points tile by tile."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.attributes import copies
from pcctool.compression.encoder.attributes.continuous import encode_continuous
from pcctool.compression.encoder.attributes.donors import Pool, choose_donors
from pcctool.compression.encoder.attributes.fidelity import Errors, Pairs
from pcctool.compression.encoder.attributes.matching import Matching, match_tiles, positions
from pcctool.compression.encoder.attributes.report import TILE_BITS, peak_of
from pcctool.compression.encoder.attributes.roles import Continuous, Roles
from pcctool.compression.encoder.attributes.times import Clock
from pcctool.compression.encoder.options import FieldReport
from pcctool.compression.stream import tiles
from pcctool.compression.stream.attributes.parts import COMPONENTS, EXCEPTIONS, Part, Tile
from pcctool.compression.stream.attributes.weight_file import load_model
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.schema import Field, flat_columns, gather
from pcctool.compression.stream.wire import Writer

MODEL = 1
_RIVAL_BITS = 3  # a value; a field that takes more with loss may well take fewer copied


class Points(NamedTuple):
    """What the geometry decodes to."""

    xyz: np.ndarray  # (M, 3), as D-PCC gives them
    stored: Callable[[np.ndarray], np.ndarray]  # rounds such points as the output will
    quality: int
    error: float  # D1


class Attributes(NamedTuple):
    """Encoded fields."""

    data: bytes
    fields: dict[str, np.ndarray]  # what they decode to
    donors: np.ndarray  # (M,) the original row that each point has its labels from
    continuous: list[Continuous]
    reports: list[FieldReport]


class _Written(NamedTuple):
    """Some fields of one tile."""

    parts: list[Part]
    sizes: dict[int, int]  # by column
    errors: Errors | None = None


def encode_attributes(cloud: PointCloud, points: Points) -> Attributes:
    """Code all fields but x, y and z."""
    rows = [tile.astype(np.int32) for tile in tiles.split(points.xyz, 1 << TILE_BITS)]
    matchings = match_tiles(cloud, points.xyz, rows, points.stored)
    encoder = _Encoder(cloud, points)
    by_tile = tiles.in_parallel(encoder.encode_tile, matchings)
    writer = Writer().uint(MODEL).uint(TILE_BITS)
    for written in by_tile:
        _write_parts(writer, [part for group in written for part in group.parts])
    columns, count = iter(encoder.decoded), len(points.xyz)
    fields = {name: gather(Field.of(name, cloud.fields[name]), columns, count) for name in encoder.numbers}
    return Attributes(writer.getvalue(), fields, encoder.donors, encoder.roles.continuous, encoder.reports(by_tile))


def _write_parts(writer: Writer, written: list[Part]) -> None:
    writer.uint(len(written))
    for part in written:
        for number in (part.method, *([] if part.method in COMPONENTS else [len(part.columns)]), *part.columns):
            writer.uint(number)
        writer.blob(part.data)


class _Encoder:
    """Codes tiles, on any thread, and collects what they decode to. Columns are numbered as the stream numbers them."""

    def __init__(self, cloud: PointCloud, points: Points) -> None:
        self.cloud, self.points, self.roles = cloud, points, Roles.of(cloud)
        self.columns = flat_columns(cloud)[3:]
        self.decoded = [np.empty(len(points.xyz), column.dtype) for column in self.columns]
        self.donors = np.empty(len(points.xyz), np.int32)
        counter = iter(range(len(self.columns)))
        self.numbers = {
            name: [next(counter) for _ in Field.of(name, column).dtypes]
            for name, column in cloud.fields.items()
            if name not in AXES
        }
        self.clocks = {self.numbers[name][0]: Clock.of(cloud.fields[name], points.quality) for name in self.roles.times}

    def encode_tile(self, matching: Matching) -> list[_Written]:
        """Return each continuous field, and then all the others together."""
        tile = Tile(self.points.xyz.take(matching.rows, axis=0), load_model(MODEL))
        jobs = [functools.partial(self._continuous, field) for field in self.roles.continuous]
        return tiles.in_parallel(lambda job: job(tile, matching), [*jobs, functools.partial(self._labels)])

    def reports(self, by_tile: list[list[_Written]]) -> list[FieldReport]:
        """Sum up the tiles, in the order of the cloud's fields."""
        sizes: Counter[int] = Counter()
        for written in by_tile:
            for group in written:
                sizes.update(group.sizes)
        reports = []
        for place, field in enumerate(self.roles.continuous):
            errors = Errors.total(errors for written in by_tile if (errors := written[place].errors))
            size = sum(sizes[number] for number in self._numbers_of(field.names))
            reports.append(FieldReport(field.names, size, *errors.psnrs(peak_of(self.cloud, field))))
        for name in self.roles.copied + self.roles.labels:
            bound = self.clocks[self.numbers[name][0]].bound if name in self.roles.times else None
            reports.append(FieldReport((name,), sum(sizes[number] for number in self.numbers[name]), bound=bound))
        return sorted(reports, key=lambda report: self.numbers[report.names[0]])

    def _numbers_of(self, names: list[str] | tuple[str, ...]) -> list[int]:
        return [number for name in names for number in self.numbers[name]]

    def _copied(self, numbers: list[int], rows: np.ndarray) -> dict[int, np.ndarray]:
        """Return the values of original rows, with times rounded."""
        taken = {number: self.columns[number][rows] for number in numbers}
        return {n: self.clocks[n].rounded(column) if n in self.clocks else column for n, column in taken.items()}

    def _keep(self, matching: Matching, columns: dict[int, np.ndarray]) -> None:
        for number, column in columns.items():
            self.decoded[number][matching.rows] = column

    def _continuous(self, field: Continuous, tile: Tile, matching: Matching) -> _Written:
        numbers, pairs = self._numbers_of(field.names), Pairs(self.cloud, field, matching)
        columns = self._copied(numbers, matching.nearest)
        trial = encode_continuous(tile, pairs, columns[numbers[0]].dtype)
        written = [Part(field.method, tuple(numbers), trial.data)] if trial else []
        if trial and not pairs.ordinary.all():
            exceptions = [(~pairs.ordinary).view(np.uint8), *(np.where(pairs.ordinary, 0, c) for c in columns.values())]
            written.append(Part(EXCEPTIONS, tuple(numbers), b"".join(copies.label_pieces(tile, exceptions))))
        if not trial or 8 * _size(written) > _RIVAL_BITS * len(numbers) * len(matching.rows):
            rival = copies.write_copies(tile, columns)[0]
            if not trial or _size(rival) <= _size(written):
                written, trial = rival, None
        if trial:
            lossy = zip(columns.items(), trial.columns, strict=True)
            columns = {number: np.where(pairs.ordinary, new, copied) for (number, copied), new in lossy}
        self._keep(matching, columns)
        with np.errstate(invalid="ignore"):
            errors = pairs.errors(np.stack(list(columns.values()), 1, dtype=np.float64))
        return _Written(written, {numbers[0]: _size(written)}, errors)

    def _labels(self, tile: Tile, matching: Matching) -> _Written:
        self.donors[matching.rows] = donors = self._donors(tile, matching)
        columns = self._copied(self._numbers_of(self.roles.labels), donors)
        columns |= self._copied(self._numbers_of(self.roles.copied), matching.nearest)
        self._keep(matching, columns)
        return _Written(*copies.write_copies(tile, columns))

    def _donors(self, tile: Tile, matching: Matching) -> np.ndarray:
        """Return the original row that gives each point its labels: the nearest, if a column has too many values."""
        numbers = self._numbers_of(self.roles.labels)
        if not numbers:
            return matching.nearest
        rows, places = np.unique(np.concatenate([matching.nearest, matching.originals]), return_inverse=True)
        values, used = [], 0
        for number in numbers:
            palette, column = np.unique(to_bits(self._copied([number], rows)[number]), return_inverse=True)
            if not copies.are_labels(len(palette), len(matching.rows)):
                return matching.nearest
            values.append((column + used).astype(np.int32))
            used += len(palette)
        nearest, originals = np.split(places, [len(matching.rows)])
        labels = len(numbers) - len(self.clocks)
        pool = Pool(
            positions(self.cloud, rows), np.stack(values, axis=1), labels, nearest, originals, matching.stand_ins
        )
        decoded = self.points.stored(self.points.xyz.take(matching.rows, axis=0))
        return rows[choose_donors(pool, decoded, tile.order(), self.points.quality, self.points.error)]


def _size(written: list[Part]) -> int:
    return sum(len(part.data) for part in written)

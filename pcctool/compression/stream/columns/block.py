"""A block of rows whose columns are coded one after another without loss, and how to read it back.

A column is a formula plus corrections. The formula is a scale or a dictionary applied to stored indices, a pixel grid,
or the last component of a unit vector. The encoder picks among them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcctool.compression.stream.columns.packing import unpack
from pcctool.compression.stream.columns.pixels import FLAT, Pixels
from pcctool.compression.stream.columns.scales import BITS, SMALLEST, Scale, from_bits, to_bits
from pcctool.compression.stream.wire import Reader, damaged, newer

if TYPE_CHECKING:
    from pcctool.compression.stream.columns.predictor import Neighbours, Trace
    from pcctool.compression.stream.fast.integers import History
    from pcctool.compression.stream.rangecoder import Coder

SCALED, PREDICTED, DICTIONARY, PIXELS, UNIT, PALETTE, FAST, FAST_DICTIONARY = range(8)
NO_CORRECTIONS, BY_ROW, BY_KEY = range(3)


class Links(NamedTuple):
    """How the prediction of a column uses those before it."""

    guides: int = 0  # how many of the last two predicted columns are related to it
    divisors: tuple[int, ...] = ()  # one column to divide by, or two whose hypotenuse to divide by


class Block:
    """What encoder and decoder both know as they go through the columns."""

    def __init__(
        self, count: int, find_neighbours: Callable[[], Neighbours], grids: Sequence[Pixels] = (), stride: int = 0
    ) -> None:
        self.count, self.grids, self.stride = count, grids, stride
        self.neighbours = functools.cache(find_neighbours)  # a block that predicts nothing never loads Numba
        self.columns: dict[int, np.ndarray] = {}
        self.traces: list[Trace] = []
        self.guides = 0  # how many of the traces are of real columns

    @functools.cached_property
    def history(self) -> History:
        """What the fast coder knows of the columns so far."""
        from pcctool.compression.stream.fast.integers import History

        return History(self.count, self.stride)

    def predict(
        self, coder: Coder, indices: np.ndarray, holes: np.ndarray, segments: np.ndarray, links: Links, rows: range
    ) -> Trace:
        """Encode some rows of the indices of the next column, or decode into them."""
        from pcctool.compression.stream.columns import predictor

        self.traces = self.traces or [predictor.Trace.blank(self.count)] * 2
        divisor = np.empty(self.count if links.divisors else 0)
        if links.divisors:
            first, *second = (self.columns[index][rows.start : rows.stop].astype(float) for index in links.divisors)
            part = np.sqrt(first * first + second[0] * second[0]) if second else first
            divisor[rows.start : rows.stop] = np.where((abs(part) > SMALLEST) & (abs(part) < 1 / SMALLEST), part, 1)
        column = predictor.Column(holes, segments, divisor, links.guides)
        return predictor.code(coder, indices, column, self.neighbours(), (self.traces[0], self.traces[1]), rows)

    def keep(self, trace: Trace) -> None:
        """Make a predicted column the guide of the next."""
        self.traces, self.guides = [trace, self.traces[0]], min(self.guides + 1, 2)

    def on_grid(self, grid: Pixels, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Return the values that a pixel grid gives, and keys that are equal where they are."""
        if grid.depth == FLAT:
            return grid.values(1.0, dtype), grid.pixels
        depth = self.columns[grid.depth]
        return grid.values(depth, dtype), to_bits(depth) * 2_097_169 + grid.pixels

    def completing(self, others: Sequence[int], negative: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Return the values that make unit vectors with two other columns."""
        first, second = (self.columns[index].astype(np.float64) for index in others)
        square = 1 - first * first - second * second
        return (np.sqrt(np.where(square > 0, square, 0)) * np.where(negative, -1, 1)).astype(dtype)


def read_columns(reader: Reader, block: Block, dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
    """Read a column of each type."""
    with np.errstate(all="ignore"):
        for _ in dtypes:
            index = reader.uint(len(dtypes) - 1)
            if index in block.columns:
                raise damaged("a column is stored twice")
            block.columns[index] = _read_column(reader, block, dtypes[index])
    return [block.columns[index] for index in range(len(dtypes))]


def _read_column(reader: Reader, block: Block, dtype: np.dtype) -> np.ndarray:
    method = reader.uint()
    if method in (SCALED, PREDICTED):
        return _read_scaled(reader, block.count, dtype, block if method == PREDICTED else None)
    if method == FAST:
        return _read_fast(reader, block, dtype)
    if method in (DICTIONARY, PALETTE, FAST_DICTIONARY):
        table = _read_scaled(reader, reader.uint(block.count), dtype, None)
        if method == PALETTE:
            places = unpack(reader, block.count)
        elif method == FAST_DICTIONARY:
            from pcctool.compression.stream.fast.integers import read_integers

            places = read_integers(reader, block.history)
        else:
            places = _read_predicted(reader, block, np.zeros(block.count, bool), Scale(BITS).segments(dtype))
        if not 0 <= places.min() <= places.max() < len(table):
            raise damaged("a value is not in its column's dictionary")
        return table[places]
    if method == PIXELS:
        number = reader.uint()
        if number >= len(block.grids) or block.grids[number].depth not in (FLAT, *block.columns):
            raise damaged("a column needs a pixel grid or a depth that is not there")
        return _read_corrected(reader, *block.on_grid(block.grids[number], dtype))
    if method == UNIT:
        others = _read_earlier(reader, block, 2)
        return _read_corrected(reader, block.completing(others, unpack(reader, block.count), dtype), None)
    raise newer(f"column method {method}")


def _read_earlier(reader: Reader, block: Block, count: int) -> tuple[int, ...]:
    indices = tuple(reader.uint() for _ in range(count))
    if not block.columns.keys() >= set(indices):
        raise damaged("a column depends on one that comes later")
    return indices


def _read_holes(reader: Reader, count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose values have no index on their scale, and those values."""
    if not (hole_count := reader.uint(count)):
        return np.zeros(0, np.int64), np.zeros(0, dtype)
    rows, bits = np.cumsum(unpack(reader, hole_count)), unpack(reader, hole_count)
    if not 0 <= rows.min() <= rows.max() < count:
        raise damaged("a row is outside its block")
    return rows, from_bits(bits, dtype)


def _read_scaled(reader: Reader, count: int, dtype: np.dtype, predicting: Block | None) -> np.ndarray:
    scale, (rows, filling) = Scale.read(reader), _read_holes(reader, count, dtype)
    holes = np.zeros(count, bool)
    holes[rows] = True
    indices = _read_predicted(reader, predicting, holes, scale.segments(dtype)) if predicting else unpack(reader, count)
    values = _read_corrected(reader, scale.values(indices, dtype), indices)
    values[rows] = filling
    return values


def _read_fast(reader: Reader, block: Block, dtype: np.dtype) -> np.ndarray:
    from pcctool.compression.stream.fast.integers import History, read_integers

    scale, (rows, filling) = Scale.read(reader), _read_holes(reader, block.count, dtype)
    values = scale.values(read_integers(reader, block.history), dtype)
    if reader.uint(BY_ROW) == BY_ROW:
        values = from_bits(to_bits(values) + read_integers(reader, History(block.count, block.stride)), dtype)
    values[rows] = filling
    return values


def _read_predicted(reader: Reader, block: Block, holes: np.ndarray, segments: np.ndarray) -> np.ndarray:
    from pcctool.compression.stream.rangecoder import Coder

    links = Links(reader.uint(2), _read_earlier(reader, block, reader.uint(2)))
    indices = np.zeros(block.count, np.int64)
    block.keep(block.predict(Coder(reader.blob()), indices, holes, segments, links, range(block.count)))
    return indices


def _read_corrected(reader: Reader, values: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    """Add to each value its distance from the true one, counted in values of its type."""
    form = reader.uint(BY_ROW if keys is None else BY_KEY)
    if form == NO_CORRECTIONS:
        return values
    if form == BY_KEY and keys is not None:
        from pcctool.compression.stream.columns.repeats import number_distinct

        firsts, places = number_distinct(keys)
        return from_bits(to_bits(values) + unpack(reader, len(firsts))[places], values.dtype)
    return from_bits(to_bits(values) + unpack(reader, len(values)), values.dtype)

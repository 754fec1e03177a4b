"""The coders behind --fast return what they were given, near its entropy, and survive any bytes."""

import coded_clouds as clouds
import numpy as np
import pytest

from pcctool.compression import decode, encode
from pcctool.compression.encoder.fast import rans
from pcctool.compression.encoder.fast.integers import write_integers
from pcctool.compression.encoder.fast.octree import encode_fast_cells
from pcctool.compression.stream.fast.integers import CONSTANT, LABELS, STEPS, WEIGHTED, History, read_integers
from pcctool.compression.stream.fast.octree import decode_fast_cells
from pcctool.compression.stream.wire import Reader, Writer
from pcctool.errors import PcctoolError


def columns_of_each_kind(random, count):
    pulses = random.choice([0, 111_840, 111_856, 223_680, 9**9], count, p=[0.2, 0.5, 0.2, 0.09, 0.01])
    return {
        CONSTANT: np.full(count, -(2**63)),
        LABELS: 2**62 + random.integers(5, size=count),
        STEPS: np.cumsum(pulses + (pulses == 9**9) * random.integers(10**6, size=count)),
        WEIGHTED: np.cumsum(np.cumsum(random.integers(-200, 200, count))),
    }


def written(columns, stride=3):
    writer, history = Writer(), History(len(columns[0]), stride)
    for column in columns:
        write_integers(writer, history, column)
    return writer.getvalue()


def read(data, columns, stride=3):
    reader, history = Reader(data), History(len(columns[0]), stride)
    return [read_integers(reader, history) for _ in columns]


@pytest.mark.parametrize(("kind", "bits"), [(CONSTANT, 0), (LABELS, 2.33), (STEPS, 2.05), (WEIGHTED, 8.65)])
def test_each_kind_is_chosen_and_comes_near_its_entropy(kind, bits):
    column = columns_of_each_kind(np.random.default_rng(0), 30_000)[kind]
    data = written([column])
    assert data[0] == kind and 8 * len(data) / len(column) < 1.04 * bits + 0.1


@pytest.mark.parametrize("seed", range(40))
def test_any_integers_come_back(seed):
    random = np.random.default_rng(seed)
    count, stride = random.choice([1, 2, 5, 300, 9000]), random.choice([1, 2, 3, 64, 10**6])
    columns = list(columns_of_each_kind(random, count).values())
    columns += [random.integers(-(2**63), 2**63, count) >> random.integers(64, size=size) for size in (1, count)]
    columns += [random.choice([-(2**63), 2**63 - 1, 0], count)]
    columns = [columns[index] for index in random.permutation(len(columns))]
    assert np.array_equal(read(written(columns, stride), columns, stride), columns)


def test_multiplying_by_a_reciprocal_divides_exactly():
    for size, reciprocal in enumerate(rans._RECIPROCALS.tolist()[1:], 1):
        for state in (size << 20) - 1, (size << 20) - size:
            assert state * reciprocal < 2**64 and state * reciprocal >> 44 == state // size


@pytest.mark.parametrize(("count", "bits"), [(0, 3), (1, 0), (1, 61), (900, 3), (60_000, 7), (300, 22), (50, 61)])
@pytest.mark.parametrize("body_centred", [False, True])
def test_the_octree_returns_its_cells_in_the_order_that_it_says(count, bits, body_centred):
    cells = np.random.default_rng(bits).integers(2**bits, size=(count, 3))
    cells = cells & ~1 | cells[:, :1] & 1 if body_centred else cells
    data, groups = encode_fast_cells(cells, body_centred)
    decoded = decode_fast_cells(data, count)
    assert np.array_equal(decoded[groups.of_row], cells) and len(decoded) == len(np.unique(cells, axis=0))


def test_altered_bytes_give_an_error_or_as_many_values():
    random = np.random.default_rng(5)
    columns = list(columns_of_each_kind(random, 500).values())
    streams = written(columns), encode_fast_cells(random.integers(40, size=(500, 3)), False)[0]
    refused = 0
    for attempt in range(1000):
        altered = bytearray(streams[attempt % 2])
        altered[int(len(altered) * random.random() ** 2)] = random.integers(256)
        try:
            values = decode_fast_cells(bytes(altered), 500).T if attempt % 2 else read(bytes(altered), columns)
            assert all(len(column) <= 500 for column in values)
        except PcctoolError:
            refused += 1
    assert refused > 600


def test_a_bound_far_below_the_spacing_takes_no_octree(monkeypatch):
    monkeypatch.setattr("pcctool.compression.encoder.fast.octree.encode_fast_cells", None)
    assert len(decode(encode(clouds.surface(dtype="f8"), max_error=1e-10, fast=True, verify=True))) == 4000

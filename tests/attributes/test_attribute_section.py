"""The hierarchy's invariants, forged sections, and the training of the network."""

import itertools
import os

import numpy as np
import pytest
from painted_clouds import NORMAL, terrain, with_fields
from safetensors.numpy import load_file
from scipy.spatial import cKDTree

import pcctool
from pcctool.compression.encoder.attributes.quantiser import Pass
from pcctool.compression.encoder.attributes.section import Points, encode_attributes
from pcctool.compression.stream.attributes import weight_file
from pcctool.compression.stream.attributes.hierarchy import COUNT, Hierarchy
from pcctool.compression.stream.attributes.labels import Order
from pcctool.compression.stream.attributes.parts import EXCEPTIONS, LABELS, NORMALS, SCALAR, read_attributes
from pcctool.compression.stream.attributes.transform import Model
from pcctool.compression.stream.schema import flat_columns
from pcctool.compression.stream.wire import Writer
from pcctool.errors import PcctoolError

XYZ = terrain(400).xyz


@pytest.mark.parametrize(
    "xyz",
    [XYZ, XYZ[:1], XYZ * 0, XYZ + 5e6, XYZ * 1e300, XYZ * 1e-320, np.outer(1.5 ** np.arange(400), [1, 0, 0])],
    ids=["plain", "one", "coincident", "far", "huge", "tiny", "geometric"],
)
def test_every_point_has_a_leaf_and_sees_only_what_is_known(xyz):
    tree = Hierarchy.of(xyz)
    counts, splits = tree.centres[:, COUNT], np.arange(len(xyz) - 1)
    assert sorted([*tree.leaves, *tree.parents]) == list(range(2 * len(xyz) - 1)) and (counts[tree.leaves] == 1).all()
    assert np.array_equal(counts[tree.parents], counts[2 * splits + 1] + counts[2 * splits + 2])
    assert (tree.near <= 2 * splits[:, None]).all() and np.isfinite(tree.centres).all()
    order = Order.of(tree)
    assert sorted(order.rows) == list(range(len(xyz))) and (order.voters[1:] <= splits[:, None]).all()


def test_the_first_voter_is_nearly_always_the_nearest_earlier_point():
    order = Order.of(Hierarchy.of(XYZ))
    points = XYZ[order.rows]
    nearest = [cKDTree(points[:turn]).query(points[turn])[1] for turn in range(1, len(points))]
    assert np.mean(order.voters[1:, 0] == nearest) > 0.97


def section(*parts, model=1, tile_bits=18):
    writer = Writer().uint(model).uint(tile_bits).uint(len(parts))
    for *numbers, data in parts:
        writer.raw(bytes(numbers)).blob(data)
    return writer.getvalue()


CONSTANT = b"\0\0"  # a palette of one zero


@pytest.mark.parametrize(
    ("data", "types", "cause"),
    [
        (section(model=2), "B", "attribute model 2.*upgrade"),
        (section((6, b"")), "B", "attribute method 6.*upgrade"),
        (section(tile_bits=0), "B", "cannot be cut into tiles"),
        (section(tile_bits=21), "B", "exceeds its limit"),
        (section(), "B", "a field is missing"),
        (section((LABELS, 1, 0, CONSTANT), (LABELS, 1, 0, CONSTANT)), "B", "stored twice"),
        (section((EXCEPTIONS, 1, 0, CONSTANT * 2), (LABELS, 1, 0, CONSTANT)), "B", "amended before"),
        (section((LABELS, 1, 0, CONSTANT + b"\0")), "B", "belong to nothing"),
        (section((LABELS, 1, 0, Writer().uint(400).getvalue())), "B", "exceeds its limit"),
        (section((LABELS, 1, 0, b"\1\0\2\x08" + b"\x55" * 8)), "B", "palette|ends early"),
        (section((NORMALS, 0, 1, 2, b"")), "ffd", "differ in type"),
        (section((NORMALS, 0, 1, 2, b"")), "BBB", "does not suit"),
        (section((SCALAR, 0, Writer().sint(0).sint(9).sint(10**6).sint(0).blob(b"").getvalue())), "B", "out of range"),
    ],
    ids=range(13),
)
def test_the_cause_is_named(data, types, cause):
    with pytest.raises(PcctoolError, match=cause):
        read_attributes(data, list(map(np.dtype, types)), XYZ)


def test_altered_sections_decode_or_are_refused():
    """Unlike a whole stream, a section has no checksum, so every alteration reaches the coders."""
    base, random = terrain(400), np.random.default_rng(0)
    fields = {name: base.fields[name] * np.where(np.arange(400) % 7, 1, -1).astype("f4") for name in NORMAL}
    fields |= {"curvature": np.where(XYZ[:, 0] > 0.8, np.nan, XYZ[:, 1]), "id": np.arange(400)}
    cloud = with_fields(base, "red", "green", "blue", "classification", "gps_time", **fields)
    points = XYZ + random.normal(0, 0.05, XYZ.shape)
    data = encode_attributes(cloud, Points(points, np.asarray, 3, 0.05)).data
    dtypes, refused, rounds = [c.dtype for c in flat_columns(cloud)[3:]], 0, int(os.getenv("PCCTOOL_FUZZ_ROUNDS", 200))
    for _ in range(rounds):
        altered = np.frombuffer(data, np.uint8).copy()
        start = random.integers(len(data))
        altered[start : start + random.choice([1, 1, 12])] = random.choice([0, 255, random.integers(256)])
        try:
            assert [column.dtype for column in read_attributes(altered.tobytes(), dtypes, points)] == dtypes
        except PcctoolError:
            refused += 1
    assert 0 < refused < rounds


def test_changed_weights_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(weight_file, "bundled_weights", lambda name: tmp_path / name)
    with pytest.raises(PcctoolError, match="missing or changed"):
        weight_file.load_model.__wrapped__(1)


def test_the_network_learns_from_a_scan(tmp_path, monkeypatch):
    from pcctool.training import attributes

    monkeypatch.setattr(attributes, "EXAMPLES_A_ROUND", 4)
    monkeypatch.setattr(attributes, "AIMS", [3])
    cloud, weights = terrain(2000), tmp_path / "new.safetensors"
    pcctool.write(cloud, tmp_path / "scan.ply")
    losses = list(itertools.islice(attributes.train([tmp_path / "scan.ply"], weights, seconds=600), 3))
    tree, values = Hierarchy.of(cloud.xyz), cloud.fields["red"][:, None] / 30
    models = (Model.of(layers) for layers in (load_file(weights), attributes._first_layers(np.random.default_rng(0))))
    trained, untrained = (len(Pass(tree, model, values).finish()[0]) for model in models)
    assert np.isfinite(losses).all() and trained < 0.9 * untrained

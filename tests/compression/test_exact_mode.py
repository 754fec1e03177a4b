"""Exact mode gives back every bit, and finds the structure that makes scans small."""

import lzma
import subprocess
import sys

import coded_clouds as clouds
import numpy as np
import pytest
from coded_clouds import fingerprint

from pcctool import formats
from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.compression import decode, encode
from pcctool.compression.encoder.columns.fields import encode_fields
from pcctool.compression.stream.columns import table
from pcctool.compression.stream.columns.fields import decode_fields
from pcctool.errors import PcctoolError

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def awkward_column(random, dtype, count):
    """Random bits, or a walk on some lattice with the type's extremes sprinkled in."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(count) < 0.3
    noise = random.integers(256, size=count * dtype.itemsize, dtype="u1").view(dtype)
    walk = np.cumsum(random.integers(-9, 10, count))
    style = random.integers(6)
    if style == 0:
        return noise
    if dtype.kind == "f":
        tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
        extremes = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, 0, tiny, -tiny, huge, -huge], dtype)
        column = [walk / 100, walk * 0.001 + 1234.56789, np.sin(walk / 99), walk**3 / 7e4, walk // 40 / 3][style - 1]
    else:
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        column = [walk, walk * 7 + 3, walk // 50, walk**3, walk * 2**40][style - 1]
    with np.errstate(over="ignore"):
        column = column.astype(dtype)
    rare = random.random(count) < random.choice([0, 0.002, 0.2])
    return np.where(rare, np.where(random.random(count) < 0.5, noise, random.choice(extremes, count)), column)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("fast", [False, True])
def test_any_columns_come_back(seed, fast):
    random = np.random.default_rng(seed)
    count = random.choice([0, 1, 2, 77, 3000, 3000, 3000, 5001, 5001])
    names = random.permutation(["x", "y", "z", "a", "b", "c"]).tolist()
    types = random.choice(TYPES if seed % 3 else ["f4", "f8"], 6)
    cloud = PointCloud({name: awkward_column(random, dtype, count) for name, dtype in zip(names, types, strict=True)})
    assert fingerprint(decode(encode(cloud, fast=fast))) == fingerprint(cloud)


@pytest.mark.parametrize("seed", range(12))
def test_the_field_coder_is_lossless_for_any_anchors(seed):
    random = np.random.default_rng(seed)
    count = [0, 1, 3500][min(seed, 2)]
    anchors = random.integers(-3, 2 ** random.choice([0, 3, 10, 50]), (count, 3))
    columns = [awkward_column(random, dtype, count) for dtype in random.choice(TYPES, 4)]
    decoded = decode_fields(encode_fields(columns, anchors), [c.dtype for c in columns], anchors)
    assert [column.tobytes() for column in decoded] == [column.tobytes() for column in columns]


@pytest.mark.parametrize(
    ("cloud", "share"),
    [
        (clouds.depth_image(), 0.7),
        (clouds.depth_image(organised=False), 0.7),
        (clouds.sweep(), 0.7),
        (clouds.sweep().take(np.flatnonzero(clouds.sweep().fields["z"])), 0.7),
        (clouds.marched(), 0.95),
        (clouds.survey(), 0.6),
        (clouds.voxels(), 0.8),
    ],
)
def test_scans_come_back_and_beat_xz(cloud, share):
    data = encode(cloud)
    assert fingerprint(decode(data)) == fingerprint(cloud)
    assert len(data) < share * len(lzma.compress(np.rec.fromarrays(list(cloud.fields.values())).tobytes()))


@pytest.mark.parametrize("fast", [False, True])
def test_faces_lists_and_odd_shapes_come_back(fast):
    mesh = clouds.mesh()
    nothing = Ragged(np.zeros(0, "u1"), np.zeros(0, "f8"))
    elements = mesh.meta.elements | {"bare": {}, "edge": {"a": np.zeros(0, "i4"), "b": nothing}}
    widths = {"none": np.zeros((len(mesh), 0), "f4"), "one": np.ones((len(mesh), 1), "u8"), '"\0\n': mesh.fields["x"]}
    cloud = PointCloud(mesh.fields | widths, Metadata(comments=("", "é"), elements=elements), mesh.lists)
    assert fingerprint(decode(encode(cloud, fast=fast, verify=True))) == fingerprint(cloud)


def test_blocks_join_up(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_ROWS", 3500)
    cloud = clouds.depth_image(130, 80)
    assert fingerprint(decode(encode(cloud))) == fingerprint(cloud)


@pytest.mark.parametrize(("count", "fast"), [(1000, False), (20_000, False), (40_000, True)])
def test_las_ends_up_smaller_than_laz(count, fast):
    laz = formats.dumps(PointCloud(clouds.survey(count).fields), "laz", las_scale=0.001)
    cloud = formats.loads(laz, "a.laz")
    data = encode(cloud, fast=fast)
    assert len(data) < len(laz)
    assert formats.dumps(decode(data), "laz") == formats.dumps(cloud, "laz")


def test_a_type_that_streams_cannot_hold_is_named():
    with pytest.raises(PcctoolError, match="'name' has type <U1"):
        encode(PointCloud.from_xyz(np.zeros((1, 3)), name=np.array(["a"])))


def test_a_small_file_needs_neither_numba_nor_torch():
    script = (
        "import sys, numpy, pcctool;"
        "pcctool.decode(pcctool.encode(numpy.random.rand(2000, 3)));"
        "assert not {'numba', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("fast", [False, True])
def test_a_counter_costs_next_to_nothing(fast):
    rows = np.arange(30_000)
    assert len(encode(PointCloud.from_xyz(np.zeros((len(rows), 3)), row=rows, time=rows / 8), fast=fast)) < 600


@pytest.mark.parametrize("steady", [False, True])
def test_the_default_is_no_larger_than_fast_on_a_survey(steady):
    """Where pulses are missed, the clock tells how far the next point is, which only the fast coder sees."""
    random = np.random.default_rng(0)
    pulses = np.cumsum(np.ones(20_000, int) if steady else random.integers(1, 5, 20_000))
    xyz = np.rint(np.outer(pulses, [17, 6, 0]) + random.normal(size=(20_000, 3))) / 100
    cloud = PointCloud.from_xyz(xyz, gps_time=3e5 + pulses / 7e4, classification=(pulses // 900 % 3).astype("u1"))
    assert len(encode(cloud, verify=True)) <= len(encode(cloud, fast=True))

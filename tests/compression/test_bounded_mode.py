"""--max-error is a promise. The checks here use nothing of the encoder's own bookkeeping."""

from dataclasses import replace
from fractions import Fraction

import coded_clouds as clouds
import numpy as np
import pytest
from coded_clouds import fingerprint
from scipy.spatial import cKDTree

from pcctool.cloud import AXES, Metadata, PointCloud
from pcctool.compression import decode, encode, pipeline
from pcctool.compression.encoder.grids import nearest_cells
from pcctool.compression.encoder.modes import bounded
from pcctool.compression.encoder.octree import encode_cells
from pcctool.compression.stream import container
from pcctool.compression.stream.modes.bounded import IN_ORDER, OCTREE
from pcctool.compression.stream.octree.decoding import decode_cells
from pcctool.compression.stream.octree.models import FULL, QUICK
from pcctool.compression.stream.rounding import snap
from pcctool.errors import PcctoolError, UsageError

BOTH_SPEEDS = pytest.mark.parametrize("fast", [False, True], ids=["small", "fast"])


def numbered(cloud):
    return replace(cloud, fields=cloud.fields | {"row": np.arange(len(cloud), dtype="u4")})


def assert_promise(cloud, bound, fast=False):
    """Match points by their row number, and measure the worst ones in exact arithmetic."""
    cloud = numbered(cloud)
    decoded = decode(encode(cloud, max_error=bound, fast=fast, verify=True))
    decoded = decoded.take(np.argsort(decoded.fields["row"]))
    finite = cloud.finite
    assert decoded.xyz[~finite].tobytes() == cloud.xyz[~finite].tobytes()
    with np.errstate(over="ignore"):
        errors = np.linalg.norm((decoded.xyz[finite] - cloud.xyz[finite]) / bound, axis=1)
    for row in np.flatnonzero(finite)[np.argsort(errors)[-20:]]:
        offsets = [Fraction(cloud.fields[a][row].item()) - Fraction(decoded.fields[a][row].item()) for a in AXES]
        assert sum(offset**2 for offset in offsets) <= Fraction(bound) ** 2
    assert [decoded.fields[axis].dtype for axis in AXES] == [cloud.fields[axis].dtype for axis in AXES]
    unmoved = replace(decoded, fields=decoded.fields | {axis: cloud.fields[axis] for axis in AXES})
    assert fingerprint(unmoved) == fingerprint(cloud.take(np.arange(len(cloud))))


def awkward_points(random):
    count, size = random.choice([1, 2, 40, 700]), 10.0 ** random.integers(-6, 5)
    xyz = random.normal(size=(count, 3)) * size * random.choice([0, 1, 1, 1], 3)
    if random.random() < 0.3:
        xyz = np.round(xyz / size, 1) * size
    xyz += random.choice([0, 0, 4.5e6, -1e11]) * random.random(3)
    xyz = xyz[random.integers(count, size=count)] if random.random() < 0.3 else xyz
    dtype = random.choice(["f4", "f4", "f8", "f8", "f8", "f2", "i4", "u1", "i8"])
    if dtype[0] == "f" and random.random() < 0.5:
        xyz[random.integers(count), random.integers(3)] = random.choice([1e9, -1e30, 1e300, np.nan, np.inf])
    with np.errstate(all="ignore"):
        return xyz.astype(dtype), float(size * 10 ** random.choice([-20, -7, -3, -1, -0.5, 0, 2, 30]))


@pytest.mark.parametrize("seed", range(200))
@BOTH_SPEEDS
def test_every_point_is_within_the_bound(seed, fast):
    xyz, bound = awkward_points(np.random.default_rng(seed))
    assert_promise(PointCloud.from_xyz(xyz), bound, fast)


@pytest.mark.parametrize("seed", range(200, 300))
@BOTH_SPEEDS
def test_merged_points_cover_the_scan_and_nothing_else(seed, fast):
    xyz, bound = awkward_points(np.random.default_rng(seed))
    decoded = decode(
        encode(PointCloud.from_xyz(xyz, extra=np.ones(len(xyz))), max_error=bound, geometry_only=True, fast=fast)
    )
    assert list(decoded.fields) == list(AXES)
    assert len(np.unique(decoded.xyz, axis=0)) == len(decoded)
    source = xyz[np.isfinite(xyz).all(axis=1)].astype(float)
    with np.errstate(over="ignore"):
        near = np.linalg.norm((source[:, None] - decoded.xyz) / bound, axis=2) <= 1
    assert near.any(axis=0).all() and near.any(axis=1).all()


@pytest.mark.parametrize("bound", [5e-324, 1e-300, 1e300, 1.7e308])
def test_absurd_bounds_hold(bound):
    assert_promise(clouds.surface(300, dtype="f8"), bound)


def test_integers_beyond_float64_hold():
    assert_promise(PointCloud.from_xyz(2**62 + np.arange(300).reshape(100, 3) ** 2), 10.0)


@pytest.mark.parametrize("cloud", [clouds.surface(), clouds.depth_image(), clouds.sweep(), clouds.survey()])
@pytest.mark.parametrize("bound", [0.002, 0.1])
@BOTH_SPEEDS
def test_scans_keep_the_promise(cloud, bound, fast):
    assert_promise(cloud, bound, fast)


def test_lists_follow_their_points_and_empty_clouds_work():
    assert_promise(replace(clouds.mesh(20), meta=Metadata()).take(np.random.default_rng(0).permutation(400)), 0.05)
    assert_promise(clouds.surface(0), 0.1)


@BOTH_SPEEDS
def test_faces_keep_their_vertices(fast):
    cloud = clouds.mesh()
    decoded = decode(encode(cloud, max_error=0.01, fast=fast))
    assert 0.005 < np.linalg.norm(decoded.xyz - cloud.xyz, axis=1).max() <= 0.01
    assert fingerprint(replace(decoded, fields=cloud.fields)) == fingerprint(cloud)


@pytest.mark.parametrize("geometry_only", [False, True])
def test_reordered_points_do_not_claim_to_be_an_image(geometry_only):
    camera = {"viewportx": np.array([50], "i4"), "viewporty": np.array([20], "i4")}
    meta = Metadata(obj_info=("num_cols 50", "num_rows 20", "kept"), organised=(20, 50), elements={"camera": camera})
    cloud = replace(clouds.surface(1000), meta=meta)
    decoded = decode(encode(cloud, max_error=0.01, geometry_only=geometry_only, verify=True))
    assert (decoded.meta.obj_info, decoded.meta.organised) == (("kept",), None)
    assert decoded.viewport == (None if geometry_only else (1, 1000))


def test_a_lattice_that_satisfies_the_bound_is_used():
    cloud = clouds.voxels()
    decoded = decode(encode(cloud, max_error=3**0.5 / 2, geometry_only=True))
    assert np.array_equal(np.unique(decoded.xyz, axis=0), cloud.xyz)


@pytest.mark.parametrize("bound", [0.004, 0.03, 0.5])
def test_las_points_stay_on_the_scale_of_their_file(bound):
    cloud = clouds.survey()
    decoded = decode(encode(cloud, max_error=bound, geometry_only=True))
    assert np.array_equal(snap(decoded.xyz, cloud.meta.las), decoded.xyz)
    assert cKDTree(decoded.xyz).query(cloud.xyz)[0].max() <= bound


def test_a_far_outlier_costs_only_its_own_bytes():
    xyz = clouds.surface().xyz.astype("f4")
    plain = len(encode(xyz, max_error=0.01))
    assert plain < len(xyz)
    for far in (1e6, 1e30):
        assert len(encode(np.vstack([xyz, np.float32([[far, 0, -far]])]), max_error=0.01)) < 1.1 * plain + 60


def test_the_body_centred_grid_covers_space_and_wastes_nothing():
    positions = np.random.default_rng(0).uniform(-9, 9, (200_000, 3))
    cells = nearest_cells(positions, body_centred=True)
    assert (np.ptp(cells % 2, axis=1) == 0).all()
    assert 0.98 < np.linalg.norm(cells - positions, axis=1).max() / (5**0.5 / 2) <= 1


@pytest.mark.parametrize(("count", "bits"), [(0, 3), (1, 0), (1, 61), (500, 3), (3000, 7), (300, 61)])
@pytest.mark.parametrize("model", [FULL, QUICK], ids=["full", "quick"])
def test_the_octree_returns_its_cells_in_the_order_that_it_says(model, count, bits, monkeypatch):
    monkeypatch.setattr("pcctool.compression.encoder.octree.MAX_TILE", 1000)
    drawn = np.random.default_rng(bits).integers(2**bits, size=(count, 3))
    cells = np.unique(drawn, axis=0)
    data, order = encode_cells(cells[::-1], sensor=np.array([3.0, -2, 40]), model=model)
    assert np.array_equal(decode_cells(data), cells[::-1][order])
    assert sorted(order) == list(range(len(cells)))


@pytest.mark.parametrize("fault", ["moved", "changed", "lost"])
def test_verify_catches_a_faulty_decoder(fault, monkeypatch):
    def faulty(*arguments):
        cloud = sound(*arguments)
        if fault == "lost":
            return cloud.take(np.arange(len(cloud) - 1))
        cloud.fields["x" if fault == "moved" else "red"][7] += 1
        return cloud

    sound = pipeline.read_cloud
    monkeypatch.setattr(pipeline, "read_cloud", faulty)
    with pytest.raises(PcctoolError, match="verification failed"):
        encode(clouds.surface(200), max_error=0.01, verify=True)


def test_verify_catches_a_changed_bit_in_exact_mode(monkeypatch):
    monkeypatch.setattr(pipeline, "decode", lambda *_, **__: PointCloud.from_xyz(-np.zeros((5, 3))))
    with pytest.raises(PcctoolError, match="values of 'x' differ"):
        encode(np.zeros((5, 3)), verify=True)


@pytest.mark.parametrize(
    "options",
    [
        {"max_error": 0},
        {"max_error": np.nan},
        {"max_error": 1, "quality": 1},
        {"quality": 6},
        {"weights": "w"},
        {"quality": 1, "keep_order": True},
        {"quality": 1, "fast": True},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError):
        encode(np.zeros((5, 3)), **options)


@pytest.mark.parametrize("geometry_only", [False, True])
@pytest.mark.parametrize("cloud", [clouds.surface(), clouds.depth_image(), clouds.survey()])
@BOTH_SPEEDS
def test_keep_order_leaves_every_row_in_its_place(cloud, geometry_only, fast):
    data = encode(cloud, max_error=0.1, keep_order=True, geometry_only=geometry_only, fast=fast, verify=True)
    decoded, finite = decode(data), cloud.finite
    assert np.linalg.norm(decoded.xyz[finite] - cloud.xyz[finite], axis=1).max() <= 0.1
    assert np.array_equal(decoded.finite, finite) and decoded.meta.organised == cloud.meta.organised
    assert all(np.array_equal(decoded.fields[name], cloud.fields[name]) for name in list(decoded.fields)[3:])
    assert len(data) < len(encode(cloud, geometry_only=geometry_only, fast=fast)) + 20


@pytest.mark.parametrize(
    ("cloud", "bound", "layout"),
    [(clouds.survey(20_000), 0.02, IN_ORDER), (clouds.surface(20_000), 0.004, OCTREE)],
    ids=["flight lines", "unordered"],
)
def test_only_the_smaller_layout_codes_the_whole_cloud(cloud, bound, layout, monkeypatch):
    def counting(encoder):
        return lambda part, *others, **named: coded.append(len(part)) or encoder(part, *others, **named)

    coded = []
    for name in ("in_order", "in_octree"):
        monkeypatch.setattr(bounded, name, counting(getattr(bounded, name)))
    assert container.unwrap(encode(cloud, max_error=bound))[1].uint() == layout
    assert sorted(coded)[-2] < len(cloud) / 3 and max(coded) == len(cloud)

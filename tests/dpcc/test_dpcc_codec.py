"""The codec's promises: error, count, density, coverage, and refusal of bad payloads."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from dpcc_scenes import d1, hills
from safetensors.numpy import save_file

from pcctool import compression
from pcctool.cloud import PointCloud
from pcctool.compression.encoder.dpcc import analysis, rate_control
from pcctool.compression.encoder.dpcc import encoding as encoding_module
from pcctool.compression.encoder.dpcc.encoding import encode_at, payload_bytes
from pcctool.compression.encoder.dpcc.geometry import encode_geometry
from pcctool.compression.encoder.dpcc.rate_control import AIMS
from pcctool.compression.encoder.dpcc.transfer import transfer_fields
from pcctool.compression.stream import container
from pcctool.compression.stream.dpcc import payload, synthesis
from pcctool.compression.stream.dpcc.payload import decode_geometry, read_payload
from pcctool.compression.stream.dpcc.portable import PortableNetwork
from pcctool.compression.stream.dpcc.skeleton import Skeleton
from pcctool.compression.stream.dpcc.weight_files import load_weights
from pcctool.compression.stream.octree.models import FULL, QUICK
from pcctool.errors import PcctoolError
from pcctool.ops.neighbours import median_spacing, nearest
from pcctool.ops.resampling import fit_count


def round_trip(xyz, quality=3, weights=None):
    geometry = encode_geometry(xyz, quality, weights)
    decoded, frame = decode_geometry(geometry.payload, len(geometry.xyz), geometry.weights_id, weights)
    assert decoded.tobytes() == geometry.xyz.tobytes()
    assert frame == geometry.frame and frame.anchors(decoded, 0).min() >= 0
    assert len(decoded) == len(xyz)
    assert geometry.error == pytest.approx(d1(xyz, decoded))
    return geometry


def test_each_quality_meets_its_aim_with_more_bytes():
    xyz = hills(6000)
    results = {quality: round_trip(xyz, quality) for quality in AIMS}
    for quality, geometry in results.items():
        assert geometry.error / median_spacing(xyz) == pytest.approx(AIMS[quality], rel=0.1)
    assert np.all(np.diff([len(geometry.payload) for geometry in results.values()]) > 0)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e7, -3e7), (80, (512_345.6, 4_812_345.6, 310))])
def test_unit_and_position_do_not_matter(unit, offset):
    xyz = hills(4000) * unit + offset
    assert round_trip(xyz).error / median_spacing(xyz) == pytest.approx(AIMS[3], rel=0.1)


@pytest.mark.parametrize(("quality", "model"), [(3, FULL), (5, QUICK)])
def test_only_a_fine_skeleton_takes_the_quick_octree(monkeypatch, quality, model):
    used, encode_cells = [], encoding_module.encode_cells
    monkeypatch.setattr(encoding_module, "_FEW_VOXELS", 100)
    monkeypatch.setattr(
        encoding_module, "encode_cells", lambda cells, **how: used.append(how["model"]) or encode_cells(cells, **how)
    )
    round_trip(hills(4000), quality)
    assert used == [model]


def test_the_error_allows_for_rounding_of_the_output():
    xyz = np.unique(np.rint(hills(20_000) * 60), axis=0)
    geometry = encode_geometry(xyz, 4, None, np.rint)
    assert geometry.error == pytest.approx(d1(xyz, np.rint(geometry.xyz)))
    assert geometry.error < 1.06 * AIMS[4]


def test_the_best_trial_is_returned_when_it_is_not_the_last(monkeypatch):
    sizes, encode = iter([5.0, 30.0, 30.0, 30.0]), encode_at
    monkeypatch.setattr(
        rate_control, "encode_at", lambda net, xyz, spacing, _, tuning: encode(net, xyz, spacing, next(sizes), tuning)
    )
    geometry = round_trip(xyz := hills(3000), 1)
    assert next(sizes, None) is None
    assert geometry.frame.size == pytest.approx(5 * median_spacing(xyz), rel=0.01)


def test_density_follows_the_original():
    xyz = hills(20_000)
    xyz = np.vstack([xyz, np.full((1500, 3), 2.0)])  # a sensor's missing returns, all in one place
    before, after = (np.histogram(p[:, 0], [-1, 0.25, 0.5, 0.75, 1.5, 3])[0] for p in (xyz, round_trip(xyz, 1).xyz))
    np.testing.assert_allclose(after, before, rtol=0.2)


def test_no_region_is_dropped_however_sparse():
    rng = np.random.default_rng(1)
    strays = np.vstack([rng.uniform(-30, 30, (20, 3)), [[1e9, -1e9, 1e9]]])
    xyz = np.vstack([hills(5000), strays])
    assert nearest(xyz, round_trip(xyz, 1).xyz)[0].max() < 50 * median_spacing(xyz)


@pytest.mark.parametrize(
    "xyz",
    [[[0, 0, 0]], [[1.5, -2, 7e6]], [[3, 3, 3]] * 5000, [[0, 0, 0], [1, 0, 0]], [[i, 2 * i, 0] for i in range(300)]],
    ids=["zero", "one", "coincident", "two", "line"],
)
def test_degenerate_clouds(xyz):
    xyz = np.array(xyz, np.float64)
    assert round_trip(xyz, 5).error <= max(0.55 * median_spacing(xyz), 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_random_clumps_stay_within_the_aim(seed):
    rng = np.random.default_rng(seed)
    shapes = rng.normal(size=(4, 3, 3)) * 10 ** rng.uniform(-2, 0, (4, 3, 1))
    xyz = np.vstack([rng.normal(size=(rng.integers(2, 400), 3)) @ shape + rng.normal(0, 3, 3) for shape in shapes])
    assert round_trip(xyz, seed % 5 + 1).error < 1.06 * AIMS[seed % 5 + 1] * median_spacing(xyz)


@pytest.mark.parametrize("far", [3e38, 1e300])
def test_an_absurd_outlier_is_refused(far):
    with pytest.raises(PcctoolError, match="too large for the spacing"):
        encode_geometry(np.vstack([hills(100), [[far, 0, 0]]]), 3, None)


def test_tiles_leave_no_seams(monkeypatch):
    """Tiles share out their own points, but every voxel sees the same surroundings as in a single tile."""
    xyz, network, seen = hills(6000), PortableNetwork(load_weights(None)), []
    place = synthesis._place
    monkeypatch.setattr(synthesis, "in_parallel", lambda work, items: list(map(work, items)))
    monkeypatch.setattr(synthesis, "_place", lambda *given: (seen[-1].append(given[1]), place(*given)))
    for tile in (10**6, 200):
        monkeypatch.setattr(synthesis, "TILE", tile)
        monkeypatch.setattr(payload, "TILE", tile)
        monkeypatch.setattr(encoding_module, "TILE", tile)
        seen.append([])
        encoding, decoded = encode_at(network, xyz, median_spacing(xyz), 4, analysis.Tuning(0, 0.7, 0.4))
    assert len(seen[0]) == 1 and len(seen[1]) > 5
    assert np.array_equal(np.vstack(seen[0]), np.vstack(seen[1]))
    assert np.array_equal(read_payload(network, payload_bytes(encoding), len(xyz))[0], decoded)


@pytest.mark.parametrize("spread", [6, 40, 2**40])
def test_windows_match_a_dictionary(spread):
    rng = np.random.default_rng(2)
    cells = rng.integers(-spread, spread, (40, 1, 3)) + rng.integers(-4, 4, (40, 15, 3))
    skeleton, voxel = Skeleton.of(cells.reshape(-1, 3))
    found = skeleton.cells(skeleton.whole)
    assert np.array_equal(found[voxel], cells.reshape(-1, 3))
    rows = {tuple(cell): row for row, cell in enumerate(found.tolist())}
    around = found[:, None] + np.indices((5, 5, 5)).reshape(3, -1).T - 2
    expected = [[rows.get(tuple(cell), -1) for cell in window] for window in around.tolist()]
    assert np.vstack([skeleton.window(tile, 2) for tile in skeleton.tiles(100)]).tolist() == expected


@pytest.mark.parametrize("price", [0, 0.3, 1000])
def test_simplifying_keeps_a_voxel_beside_every_point(price):
    xyz = hills(3000) * 40
    before = analysis.Binned.of(xyz)
    after = before.simplified(price)
    centres = after.skeleton.cells(after.skeleton.whole)[after.voxel]
    np.testing.assert_allclose(centres + after.offsets, xyz, atol=1e-5)
    assert np.abs(after.offsets).max() <= 1.5 and len(after.skeleton) <= len(xyz)


@pytest.mark.parametrize("quality", [3, 5])
def test_damaged_payloads_raise_or_decode_within_bounds(monkeypatch, quality):
    monkeypatch.setattr(encoding_module, "_FEW_VOXELS", 100)
    geometry, rng = encode_geometry(hills(700), quality, None), np.random.default_rng(3)
    for _ in range(200):
        altered = bytearray(geometry.payload)
        altered[rng.integers(len(altered))] = rng.integers(256)
        altered = altered[: rng.integers(len(altered))] if rng.random() < 0.2 else altered
        with contextlib.suppress(PcctoolError):
            xyz, _ = decode_geometry(bytes(altered), 700, geometry.weights_id, None)
            assert xyz.shape == (700, 3) and np.isfinite(xyz).all()
    for count in (3, 2**31 - 1):
        with pytest.raises(PcctoolError, match="damaged"):
            decode_geometry(geometry.payload, count, geometry.weights_id, None)


def test_a_stream_asks_for_its_own_weights(tmp_path):
    layers = load_weights(None).layers
    for name, change in (("mine", 0.5), ("other", 0.25)):
        save_file(layers | {"count": layers["count"] * np.float16(change)}, tmp_path / name)
    save_file({"count": layers["count"]}, tmp_path / "partial")
    geometry = round_trip(hills(500), weights=tmp_path / "mine")
    for name, cause in (("", "do not ship"), ("other", "but .* is"), ("partial", "does not hold"), ("no", "be read")):
        with pytest.raises(PcctoolError, match=cause):
            decode_geometry(geometry.payload, 500, geometry.weights_id, tmp_path / name if name else None)


def test_fields_come_from_the_nearest_point():
    xyz, moved = hills(900), hills(800, seed=1)
    normals = {name: np.float32(np.sin(9 * column)) for name, column in zip(("nx", "ny", "nz"), xyz.T, strict=True)}
    cloud = PointCloud.from_xyz(xyz, label=np.arange(900, dtype=np.uint16) * 7, **normals)
    result, rows = transfer_fields(cloud, moved), nearest(moved, xyz)[1][:, 0]
    assert np.array_equal(result.fields["label"], rows * 7)
    np.testing.assert_allclose(result.fields["ny"], normals["ny"][rows], atol=1 / 512)
    assert [column.dtype for column in result.fields.values()] == [column.dtype for column in cloud.fields.values()]


def test_fields_are_coded_on_anchors_as_coarse_as_the_points_allow():
    xyz = hills(3500)
    cloud = PointCloud.from_xyz(xyz, shade=(xyz[:, 2] * 800 + 128).astype(np.uint8))
    streams = [compression.encode(cloud, quality=quality, exact_fields=True, verify=True) for quality in (1, 5)]
    (coarse, _), (fine, body) = map(container.unwrap, streams)
    assert coarse.coarsening < fine.coarsening
    with pytest.raises(PcctoolError, match="damaged"):
        compression.decode(container.wrap(replace(fine, coarsening=7), body.rest()))


def test_fitting_a_count():
    xyz = hills(500) + 5e6
    fewer, more = fit_count(xyz, 50), fit_count(xyz, 1200)
    assert nearest(xyz, xyz[fewer])[0].max() <= nearest(xyz[fewer], xyz[fewer], 2)[0][:, 1].min() + 1e-6
    assert len(fewer) == 50 and len(more) == 1200 and set(np.bincount(more)) == {2, 3}
    assert len(set(fit_count(xyz[:5].repeat(10, axis=0), 30))) == 30

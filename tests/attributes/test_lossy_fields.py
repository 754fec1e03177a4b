"""Colour, intensity and normals stay within 1 dB of copying, in few bytes, whatever their types and values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from painted_clouds import NORMAL, RGB, errors, loss, pairs, stacked, terrain, with_fields
from typer.testing import CliRunner

import pcctool
from pcctool.cli import app
from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.compression import decode, encode
from pcctool.compression.encoder.attributes import continuous, section
from pcctool.compression.encoder.attributes.report import check_fidelity
from pcctool.compression.encoder.attributes.roles import Roles
from pcctool.compression.encoder.options import Options
from pcctool.compression.pipeline import encode_cloud
from pcctool.errors import PcctoolError, UsageError

TERRAIN = terrain()


def coded(cloud, quality=3):
    """Return the decoded cloud, and the reports by their first names."""
    encoded = encode_cloud(cloud, Options(quality=quality, verify=True))
    return encoded.decoded, {report.names[0]: report for report in encoded.reports}


def test_every_quality_keeps_the_promise_and_a_higher_one_is_larger():
    sizes = []
    for quality in range(1, 6):
        encoded = encode_cloud(TERRAIN, Options(quality=quality, verify=True))
        reports = {report.names: report for report in encoded.reports}
        for names, peak in ((RGB, 255), (NORMAL, 1), (("intensity",), float(TERRAIN.fields["intensity"].max()))):
            psnr, copying = (10 * np.log10(peak**2 / error) for error in errors(TERRAIN, encoded.decoded, names))
            assert copying - 1 <= psnr < copying
            assert (reports[names].psnr, reports[names].copying_psnr) == pytest.approx((psnr, copying), abs=0.01)
        assert 0 < len(encoded.data) - sum(report.bytes for report in encoded.reports) < 120
        assert np.allclose(np.linalg.norm(stacked(encoded.decoded, NORMAL), axis=1), 1, atol=1e-6)
        sizes.append(len(encoded.data))
    assert sizes == sorted(sizes)


def test_exact_fields_are_those_of_the_nearest_point_and_far_larger():
    cloud = with_fields(TERRAIN, *RGB, "intensity", "gps_time")
    data = encode(cloud, quality=2, exact_fields=True, verify=True)
    decoded = decode(data)
    names = (*RGB, "intensity", "gps_time")
    assert np.array_equal(stacked(decoded, names), stacked(cloud, names)[pairs(cloud, decoded)[1]])
    assert len(data) > 4 * len(encode(cloud, quality=2))
    with pytest.raises(UsageError, match="give one of them"):
        encode(cloud, quality=2, exact_fields=True, geometry_only=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_types_scales_and_sizes(seed):
    random = np.random.default_rng(seed)
    base = terrain(int(2 ** random.uniform(6, 11)), seed)
    dtype = np.dtype(["u1", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8", "f4", "f8", "u4"][seed])
    wave = np.sin(base.xyz @ random.normal(0, 4, (3, 4))) + random.normal(
        0, 10 ** random.uniform(-3, 0), (len(base), 4)
    )
    if dtype.kind == "f":
        values = (wave + random.normal(0, 3)) * 10 ** random.uniform(-3, 3)
    else:
        values = np.interp(wave, (-1, 1), (np.iinfo(dtype).min * 0.99, np.iinfo(dtype).max * 0.99))
    cloud = with_fields(base, **dict(zip((*RGB, "intensity"), values.astype(dtype).T, strict=True)))
    decoded, _ = coded(cloud, int(random.integers(1, 6)))
    for names in (RGB, ("intensity",)):
        assert loss(cloud, decoded, names) <= 1
        ours, theirs = stacked(cloud, names), stacked(decoded, names)
        assert ours.min() <= theirs.min() <= theirs.max() <= ours.max()
    assert decoded.fields["intensity"].dtype == dtype


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_a_few_points_and_points_in_one_place(count):
    cloud = terrain(count)
    assert len(coded(cloud)[0]) == count
    assert len(coded(replace(cloud, fields=cloud.fields | dict.fromkeys("xyz", np.ones(count))))[0]) == count


def test_voxels_whose_nearest_points_tie():
    cells, rows = np.unique(np.rint(terrain(30_000).xyz * 30).astype("i2"), axis=0, return_index=True)
    cloud = PointCloud.from_xyz(cells, **{name: terrain(30_000).fields[name][rows] for name in RGB})
    for quality in (2, 4, 5):
        ours, copying = errors(cloud, coded(cloud, quality)[0], RGB)
        assert ours <= copying * 10**0.1


@pytest.mark.parametrize("marker", [np.nan, np.inf, -9999, np.finfo("f4").max])
def test_no_data_is_copied_and_never_averaged(marker):
    missing = np.hypot(*TERRAIN.xyz.T[:2]) < 0.4
    cloud = with_fields(TERRAIN, intensity=np.where(missing, marker, TERRAIN.fields["intensity"] * 1.0).astype("f4"))
    decoded, reports = coded(cloud)
    theirs, still_missing = decoded.fields["intensity"], missing[pairs(cloud, decoded)[1]]
    np.testing.assert_array_equal(theirs[still_missing], np.float32(marker))
    assert 300 < theirs[~still_missing].min() < theirs[~still_missing].max() < 1500
    assert reports["intensity"].bytes < 800


def test_missing_normals_stay_missing():
    normals = stacked(TERRAIN, NORMAL).astype("f4")
    normals[:300], normals[-300:] = np.nan, 0
    cloud = with_fields(TERRAIN, **dict(zip(NORMAL, normals.T, strict=True)))
    decoded, _ = coded(cloud)
    lengths = np.linalg.norm(stacked(decoded, NORMAL), axis=1)
    np.testing.assert_allclose(lengths, np.linalg.norm(normals, axis=1)[pairs(cloud, decoded)[1]], atol=1e-5)


@pytest.mark.parametrize("flipped", [0.03, 0.5])
def test_unoriented_normals_keep_their_lines_and_signs(flipped):
    signs = np.where(np.random.default_rng(0).random(len(TERRAIN)) < flipped, -1, 1).astype("f4")
    cloud = with_fields(TERRAIN, **{name: TERRAIN.fields[name] * signs for name in NORMAL})
    decoded, reports = coded(cloud)
    assert max(loss(cloud, decoded, NORMAL), loss(cloud, decoded, NORMAL, signed=False)) <= 1
    assert reports["nx"].bytes < 1.2 * coded(with_fields(TERRAIN, *NORMAL))[1]["nx"].bytes + len(cloud) / 7


def test_normals_cost_less_for_what_the_surface_tells(monkeypatch):
    u, v = np.random.default_rng(0).random((2, 8000)) * 2 - 1
    normals = np.stack([-np.cos(20 * u) * np.cos(20 * v), np.sin(20 * u) * np.sin(20 * v), np.ones(len(u))])
    fields = dict(zip(NORMAL, normals / np.linalg.norm(normals, axis=0), strict=True))
    cloud = PointCloud.from_xyz(np.column_stack([u, v, np.sin(20 * u) * np.cos(20 * v) / 20]), **fields)
    guided = coded(cloud, 5)[1]["nx"].bytes
    monkeypatch.setattr(continuous, "_TRUST_ROUNDS", 0)
    assert guided < 0.95 * coded(cloud, 5)[1]["nx"].bytes


def test_fields_are_known_by_name_type_and_values():
    smooth, few = TERRAIN.fields["intensity"], TERRAIN.fields["classification"]
    fields = dict.fromkeys(["scalar_Intensity", "R", "G", "B", "GpsTime", "object", "signal", *NORMAL], smooth)
    cloud = with_fields(TERRAIN, **fields, reflectance=few, range=np.column_stack([smooth, smooth]))
    roles = Roles.of(replace(cloud, meta=Metadata(words={"signal": ("red", "amber")})))
    scalars = [("nx",), ("ny",), ("nz",), ("scalar_Intensity",)]  # these normals are no unit vectors
    assert [field.names for field in roles.continuous] == [("R", "G", "B"), *scalars]
    assert (roles.copied, roles.labels) == (["reflectance"], ["object", "signal", "range", "GpsTime"])
    assert Roles.of(with_fields(TERRAIN, t=smooth)).times and not Roles.of(with_fields(TERRAIN, s=few, t=smooth)).times


def test_colours_that_paint_classes_are_not_mixed():
    palette = np.array([[200, 0, 0], [0, 90, 0], [20, 20, 255]], "u1")
    colours = palette[(TERRAIN.xyz[:, 0] * 4 % 3).astype(int)]
    cloud = with_fields(TERRAIN, **dict(zip(RGB, colours.T, strict=True)))
    decoded, _ = coded(cloud, 1)
    assert np.array_equal(stacked(decoded, RGB), colours[pairs(cloud, decoded)[1]])
    assert Roles.of(with_fields(TERRAIN, intensity=TERRAIN.fields["intensity"] // 60)).continuous  # few, but noisy


def test_tiles_keep_the_promise_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(section, "TILE_BITS", 10)
    cloud = replace(TERRAIN, lists={"views": Ragged(np.ones(len(TERRAIN), "u1"), TERRAIN.fields["classification"])})
    streams = set()
    for threads in (1, 3):
        monkeypatch.setattr("pcctool.runtime.threads.thread_count", lambda threads=threads: threads)
        streams.add(encode(cloud, quality=4, verify=True))
    decoded = decode(*streams)
    assert all(loss(cloud, decoded, names) <= 1 for names in (RGB, NORMAL, ("intensity",)))
    assert np.array_equal(decoded.lists["views"].values, decoded.fields["classification"])


def test_verification_measures_the_fields_anew():
    cloud = with_fields(TERRAIN, "intensity")
    (decoded, reports), fields = coded(cloud), Roles.of(cloud).continuous
    brighter = with_fields(decoded, intensity=decoded.fields["intensity"] + 30)
    with pytest.raises(PcctoolError, match="dB below copying"):
        check_fidelity(cloud, brighter, fields, list(reports.values()))
    with pytest.raises(PcctoolError, match="less than the encoder measured"):
        check_fidelity(cloud, decoded, fields, [reports["intensity"]._replace(psnr=reports["intensity"].psnr + 0.1)])


def test_the_command_reports_each_field(tmp_path):
    cloud = with_fields(TERRAIN, *RGB, "gps_time", **{"[red]": TERRAIN.fields["red"] // 99})
    pcctool.write(cloud, tmp_path / "scan.ply")
    command = ["encode", str(tmp_path / "scan.ply"), "--quality", "3", "--verify", "-o"]
    said = " ".join(CliRunner().invoke(app, [*command, str(tmp_path / "a.pcc")]).output.split())
    facts = json.loads(CliRunner().invoke(app, [*command, str(tmp_path / "b.pcc"), "--json"]).stdout)
    geometry, colour, time, odd = facts["parts"]
    assert (
        f"geometry {geometry['bytes']} bytes, red/green/blue {colour['bytes']} bytes at {colour['psnr']:.1f} dB" in said
    )
    assert f"within {time['bound']:.3g}, [red] {odd['bytes']} bytes" in said and facts["lossy_fields"]
    exact = CliRunner().invoke(app, [*command, str(tmp_path / "c.pcc"), "--json", "--exact-fields"])
    assert not json.loads(exact.stdout)["lossy_fields"]

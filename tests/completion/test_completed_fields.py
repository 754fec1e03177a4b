import numpy as np
import pytest

import pcctool
from pcctool.cloud import Metadata, PointCloud, Ragged
from pcctool.ops.neighbours import nearest


def test_measured_points_and_metadata_are_untouched(chair):
    rng, count = np.random.default_rng(0), len(chair) // 2 * 2
    xyz = chair[:count].astype(np.float32)
    xyz[::50] = np.nan
    extra = {
        "time": rng.random(count),
        "label": rng.choice([3, 900], count).astype(np.uint16),
        "fpfh": rng.random((count, 4)),
    }
    faces = {"face": {"vertex_indices": Ragged(np.array([3], np.uint8), np.array([1, 2, 3], np.int32))}}
    lists = {"views": Ragged(np.ones(count, np.uint8), np.arange(count, dtype=np.int32))}
    meta = Metadata("ply", comments=("scanner 7",), organised=(2, count // 2), elements=faces)
    scan = PointCloud(PointCloud.from_xyz(xyz, **extra).fields, meta, lists)

    result = pcctool.complete(scan)

    assert list(result.fields) == [*scan.fields, "generated", "confidence"]
    for name, column in scan.fields.items():
        assert result.fields[name].dtype == column.dtype
        assert result.fields[name][:count].tobytes() == column.tobytes()
    generated, confidence = result.fields["generated"], result.fields["confidence"]
    assert generated.dtype == np.uint8 and not generated[:count].any() and generated[count:].all()
    assert (confidence[:count] == 1).all() and confidence.min() >= 0 and confidence.max() <= 1
    assert set(result.fields["label"][count:]) == {3, 900}
    assert (result.meta.comments, result.meta.elements, result.meta.organised) == (meta.comments, faces, None)
    assert result.lists["views"].lengths.tolist() == [1] * count + [0] * (len(result) - count)


def test_colour_continues_at_the_rim_and_blends_further_out(examples):
    vase = pcctool.read(examples / "scans/vase.ply").xyz
    stripes = np.where(vase[:, 2] // 0.03 % 2, 255, 0).astype(np.uint8)
    result = pcctool.complete(PointCloud.from_xyz(vase, red=stripes, green=stripes, blue=np.full_like(stripes, 77)))
    new, red = result.xyz[len(vase) :], result.fields["red"][len(vase) :].astype(float)
    gaps, closest = (column[:, 0] for column in nearest(new, vase))
    assert (result.fields["blue"] == 77).all()
    assert np.abs(red - stripes[closest])[gaps < np.quantile(gaps, 0.03)].mean() < 60
    assert np.abs(red[nearest(new, new, 2)[1][:, 1]] - red)[gaps > np.median(gaps)].max() < 60


@pytest.mark.parametrize("facing", [1, -1])
def test_new_normals_face_the_way_the_measured_ones_do(examples, facing):
    def radial(points):
        return points * [1, 1, 0] / np.linalg.norm(points[:, :2], axis=1, keepdims=True)

    vase = pcctool.read(examples / "scans/vase.ply").xyz
    nx, ny, nz = facing * radial(vase).T
    result = pcctool.complete(PointCloud.from_xyz(vase, nx=nx, ny=ny, nz=nz))
    points, normals = (
        result.xyz[len(vase) :],
        np.column_stack([result.fields[n][len(vase) :] for n in ("nx", "ny", "nz")]),
    )
    side = (points[:, 2] > 0.05) & (points[:, 2] < 0.35)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)
    assert np.mean(facing * (normals * radial(points)).sum(axis=1)[side] > 0.5) > 0.85


@pytest.mark.parametrize("own", [np.float32(162.4), np.float32(0.5), np.float32(1), np.uint8(2)])
def test_a_scans_own_fields_are_never_mixed_with_ours(chair, own):
    scan = PointCloud.from_xyz(chair, confidence=np.full(len(chair), own), generated=np.full(len(chair), 2024))
    result = pcctool.complete(scan)
    assert (result.fields["confidence"] == own).all() and (result.fields["generated"] == 2024).all()
    assert result.fields["generated_2"].sum() == len(result) - len(chair) > 0
    assert 0 < result.fields["confidence_2"][len(chair) :].mean() < 1
    assert list(pcctool.complete(result).fields) == list(result.fields)


def test_completing_again_adds_only_what_was_left_out(chair):
    once, sure = pcctool.complete(chair), pcctool.complete(chair, min_confidence=0.8)
    twice, rest = pcctool.complete(once, seed=1), pcctool.complete(sure)
    assert list(twice.fields) == list(once.fields) and len(twice) == len(once)
    assert len(sure) <= len(rest) <= len(once) and rest.fields["generated"].sum() == len(rest) - len(chair)


def test_new_only_gives_the_new_rows_alone(chair):
    whole, new = pcctool.complete(chair), pcctool.complete(chair, new_only=True)
    assert all(np.array_equal(column[len(chair) :], new.fields[name]) for name, column in whole.fields.items())


def test_integer_coordinates_are_rounded_and_never_wrap(chair):
    voxels = np.rint((chair - chair.min(axis=0)) * 250).astype(np.uint8)
    result = pcctool.complete(voxels)
    assert result.fields["x"].dtype == np.uint8 and len(result) > len(voxels)
    assert result.xyz[:, :2].max() < 150
    assert len(np.unique(result.xyz[len(voxels) :], axis=0)) == len(result) - len(voxels)


def test_las_output_keeps_its_scale(chair, tmp_path):
    pcctool.write(PointCloud.from_xyz(np.round(chair + np.array([6e5, 5e6, 0]), 3)), tmp_path / "scan.las")
    scan = pcctool.read(tmp_path / "scan.las")
    result = pcctool.complete(scan)
    pcctool.write(result, tmp_path / "completed.las")
    back = pcctool.read(tmp_path / "completed.las")
    assert back.meta.las.scale == scan.meta.las.scale
    np.testing.assert_allclose(back.xyz, result.xyz, rtol=0, atol=1e-8)
    assert list(back.fields) == list(result.fields)
    np.testing.assert_array_equal(back.fields["generated"], result.fields["generated"])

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
    meta = Metadata(comments=("scanner 7",), organised=(2, count // 2), elements=faces)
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


def test_colour_comes_from_the_nearest_measured_point(chair):
    red = np.where(chair[:, 2] > 0.55, 255, 0).astype(np.uint8)
    result = pcctool.complete(PointCloud.from_xyz(chair, red=red))
    closest = nearest(result.xyz[len(chair) :], chair)[1][:, 0]
    assert np.mean(result.fields["red"][len(chair) :] == red[closest]) > 0.99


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


def test_a_scans_own_confidence_survives(chair):
    shared = pcctool.complete(PointCloud.from_xyz(chair, confidence=np.full(len(chair), 7, np.float32)))
    assert (shared.fields["confidence"][: len(chair)] == 7).all() and shared.fields["confidence"][
        len(chair) :
    ].max() <= 1
    apart = pcctool.complete(PointCloud.from_xyz(chair, confidence=np.full(len(chair), 2, np.uint8)))
    assert (apart.fields["confidence"] == 2).all() and apart.fields["confidence_2"].dtype == np.float32


def test_completing_twice_keeps_the_first_flags(chair):
    once = pcctool.complete(chair)
    twice = pcctool.complete(once)
    assert list(twice.fields) == list(once.fields)
    assert twice.fields["generated"].sum() == len(twice) - len(chair)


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

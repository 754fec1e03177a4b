import numpy as np
import pytest
from toy_shapes import BAR, box, box_distance

from pcctool.cloud import PointCloud
from pcctool.training.scanner import Mesh, face_normals, joined, sample_surface
from pcctool.training.solids import CELL, STEP
from pcctool.training.subjects import CloudSubject, MeshSubject
from pcctool.training.triangulation import triangulated


def places_of(solid):
    return (np.moveaxis(np.indices(solid.shape), 0, -1) - (np.array(solid.shape) - 1) / 2) * CELL


def at(solid, *place):
    return STEP * solid[tuple(np.rint(np.array(place) / CELL + (np.array(solid.shape) - 1) / 2).astype(int))]


def without(mesh, normal):
    return Mesh(mesh.vertices, mesh.faces[face_normals(mesh)[0] @ normal < 0.5])


def cloud_solid(points):
    return CloudSubject(PointCloud.from_xyz(points), None, (), np.eye(3)).solid


@pytest.mark.parametrize(
    "mesh",
    [BAR, Mesh(BAR.vertices, BAR.faces[:, ::-1]), joined([BAR, Mesh(BAR.vertices / 2, BAR.faces)])],
    ids=["plain", "inside out", "faces inside"],
)
def test_the_solid_of_a_box_is_its_signed_distance(mesh):
    solid = MeshSubject(mesh, None).solid
    errors = np.abs(STEP * solid - box_distance(places_of(solid), BAR))
    assert errors.mean() < 0.001 and errors.max() < 1.5 * CELL


def test_a_missing_back_is_closed_but_an_open_top_is_not():
    assert at(MeshSubject(without(BAR, [1, 0, 0]), None).solid, 0, 0, 0) < -0.05
    assert at(MeshSubject(without(BAR, [0, 1, 0]), None).solid, 0, 0, 0) > 0.05


def test_a_vehicle_without_glass_is_solid_from_floor_to_roof():
    frame = without(without(BAR, [0, 0, 1]), [0, 0, -1])
    frame = Mesh(frame.vertices, np.concatenate([frame.faces, frame.faces[:, ::-1]]))
    assert at(MeshSubject(frame, "car").solid, 0, 0, 0) < -0.05 and at(MeshSubject(frame, None).solid, 0, 0, 0) > 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_cloud_gives_the_solid_of_its_shape(seed):
    solid = cloud_solid(sample_surface(BAR, 2048, np.random.default_rng(seed)))
    truth = box_distance(places_of(solid), BAR)
    assert np.abs(STEP * solid - truth).mean() < 0.002 and np.mean(solid[truth < -0.02] < 0) > 0.99


def test_a_sparse_cloud_keeps_its_sheets_thin_and_unbroken_and_the_gap_between_them_open():
    whole = box(4, 1, 2)
    solid = cloud_solid(sample_surface(Mesh(whole.vertices, whole.faces[[2, 3, 8, 9]]), 2048, np.random.default_rng(0)))
    x, y, z = np.moveaxis(np.abs(places_of(solid)), -1, 0)
    length, height, width = whole.vertices.max(axis=0)
    within = (x < length - 0.04) & (z < width - 0.04)
    assert np.quantile(np.abs(STEP * solid - np.abs(y - height))[within], 0.999) < CELL


def test_triangles_cover_a_sphere_about_once():
    points = np.random.default_rng(0).normal(size=(2000, 3))
    areas = face_normals(triangulated(points / np.linalg.norm(points, axis=1, keepdims=True)))[1]
    assert 0.97 < areas.sum() / 2 / (4 * np.pi) < 1.1

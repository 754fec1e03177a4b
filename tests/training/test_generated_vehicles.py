import numpy as np
import pytest

from pcctool.training.subjects import MeshSubject
from pcctool.training.vehicles import generated_vehicle


@pytest.mark.parametrize("label", ["car", "truck"])
def test_vehicles_are_symmetric_wound_outwards_and_stand_on_their_wheels(label):
    for seed in range(40):
        vertices, faces = generated_vehicle(label, np.random.default_rng(seed))
        width, height, length = np.ptp(vertices, axis=0)
        a, b, c = vertices[faces].transpose(1, 0, 2)
        assert 0.15 < np.einsum("nd,nd", a, np.cross(b, c)) / 6 / (width * height * length) < 1
        assert length > 1.3 * max(width, height)
        np.testing.assert_allclose(np.sort(vertices[:, 0]), np.sort(-vertices[:, 0]), atol=1e-9)
        x, _, z = vertices[vertices[:, 1] < 1e-6 - height / 2].T
        assert np.abs(x).min() > 0.15 * width and z.min() < -0.2 * length and z.max() > 0.2 * length


@pytest.mark.parametrize(("label", "generated"), [("car", True), ("pedestrian", False), (None, False)])
def test_only_vehicles_come_back_as_generated_ones(label, generated):
    rng = np.random.default_rng(0)
    subject = MeshSubject(generated_vehicle("truck", rng), label)
    own = [len(subject.variant(rng).mesh.faces) == len(subject.mesh.faces) for _ in range(20)]
    assert any(own) and all(own) != generated

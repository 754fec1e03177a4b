import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from pcctool.completion.compact import onednn
from pcctool.completion.compact.inputs import PackedInputs
from pcctool.completion.compact.mirroring import best_images, mirrored
from pcctool.completion.models import load_completer
from pcctool.completion.paper.pose import Pose
from pcctool.completion.prepare.frame import Frame
from pcctool.completion.scan import Hints, Scan
from pcctool.completion.surface.field import Field
from pcctool.completion.surface.images import with_images
from pcctool.completion.symmetry.mirrors import find_mirrors
from pcctool.formats.boxes import Box
from pcctool.ops.neighbours import nearest

UNKNOWN = np.zeros(3)


def lumpy(rng):
    """Return points and normals of balls that are symmetric about x = 0 and nothing else."""
    normals = rng.normal(size=(6000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    ball = rng.integers(3, size=len(normals))
    centres = np.array([[0.12, 0.15, 0], [0.2, -0.1, 0.1], [0.1, -0.1, -0.2]])
    sides = np.column_stack([rng.choice([-1, 1], len(ball)), np.ones((len(ball), 2))])
    return (centres[ball] + np.array([0.1, 0.07, 0.05])[ball, None] * normals) * sides, normals * sides


@pytest.mark.parametrize("seed", range(5))
def test_the_true_plane_is_a_candidate_in_any_pose(seed):
    rng = np.random.default_rng(seed)
    (points, normals), pose = lumpy(rng), Rotation.from_quat(rng.normal(size=4)).as_matrix()
    seen = (points[:, 0] > 0) | (points[:, 1] < 0.1)
    planes, clues = find_mirrors((points[seen] + 0.03) @ pose, normals[seen] @ pose, UNKNOWN, UNKNOWN, UNKNOWN)
    true = np.append(pose[0], 0.03)
    errors = np.minimum(np.abs(planes - true).max(axis=1), np.abs(planes + true).max(axis=1))
    assert errors.min() < 0.01
    assert 0.05 < clues[errors.argmin(), 0] ** 2 < 0.25  # the part that was cut away


def test_a_box_gives_its_lengthwise_plane_and_a_few_points_give_none():
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (40, 3))
    boxed = Scan(points, rng, Hints(box=Box.upright([0, 0, 0], [4, 1.5, 2], 0.3)))
    inputs = PackedInputs.of([boxed, Scan(points[:33], rng)]).padded()
    images = best_images(inputs, torch.zeros(inputs.planes.shape[:2]))
    assert images.trust.tolist() == [[0.5, 0], [0, 0]]
    assert torch.allclose(images.points[0, 0], inputs.points[0] * torch.tensor([1, 1, -1]), atol=1e-6)


def test_mirroring_twice_changes_nothing():
    points, plane = torch.randn(50, 3, generator=torch.manual_seed(0)), torch.tensor([0.6, 0, 0.8, 0.2])
    assert torch.allclose(mirrored(mirrored(points, plane), plane), points, atol=1e-5)
    assert torch.allclose((mirrored(points, plane) + points) / 2 @ plane[:3], plane[3], atol=1e-5)


def test_images_stand_in_only_off_the_scan_and_near_the_predicted_surface():
    ball = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0).astype(np.float32) - 10
    field = Field(Frame(np.zeros(3), np.eye(3), 1), ball, np.zeros_like(ball), np.array([[1.0, 0, 0, 20]]))
    side, top, handle = [30, 20, 20], [20.5, 20, 30], [38, 20, 20]
    points, facing = with_images(field, np.array([side, top, handle]), np.eye(3)[[0, 2, 0]])
    assert points[3:].tolist() == [[10, 20, 20]] and facing[3:].tolist() == [[-1, 0, 0]]


def test_a_hole_in_one_ear_is_filled_from_the_other():
    rng = np.random.default_rng(0)
    points, normals = lumpy(rng)
    pose, seen = Rotation.from_quat(rng.normal(size=4)).as_matrix(), (points[:, 0] > 0) | (points[:, 1] < 0.17)
    scan = Scan(7 * points[seen] @ pose + 100, rng, normals=normals[seen] @ pose)
    (field,) = load_completer(None, Pose(), "cpu")([scan])
    shown = field.frame.to_model(scan.points)
    images = (field.frame.to_scan(with_images(field, shown, np.zeros_like(shown))[0][len(shown) :]) - 100) @ pose.T / 7
    assert len(images) > (~seen).sum() / 2 and np.median(nearest(images, points[~seen])[0]) < 0.01


def test_the_layers_infer_what_they_train():
    torch.manual_seed(0)
    features = torch.randn(1, 8, 6, 6, 6).contiguous(memory_format=torch.channels_last_3d)
    for layer in (onednn.Conv3d(8, 4, 3, padding=1), onednn.Conv3d(8, 4, 2, 2, bias=False), onednn.Linear(6, 5)):
        trained = layer(features)
        with torch.inference_mode():
            assert torch.allclose(layer(features), trained, atol=1e-5)

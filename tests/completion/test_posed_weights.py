from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pcctool import Box, PcctoolError, Pose, read_boxes
from pcctool.completion.paper.inference import PosedCompleter, training_frame
from pcctool.completion.scan import Hints, Scan
from pcctool.errors import UsageError

REFERENCE = Path(__file__).parents[1] / "ops/data/grnet_ops.npz"
CAR = np.random.default_rng(0).uniform(-0.5, 0.5, (4000, 3)) * [4, 1.8, 1.4]  # length, width, height


def scan_of(points, box=None):
    return Scan(points, np.random.default_rng(0), Hints(box=box))


def test_up_and_front_become_y_and_x():
    frame = training_frame(scan_of(CAR + 1e6), Pose(up="-X", front="z"))
    np.testing.assert_allclose(frame.axes @ [-1, 0, 0], [0, 1, 0])
    np.testing.assert_allclose(frame.axes @ [0, 0, 1], [1, 0, 0])
    points = frame.to_model(CAR + 1e6)
    np.testing.assert_allclose(points.min(axis=0), -points.max(axis=0), atol=1e-9)
    assert np.linalg.norm(np.ptp(points, axis=0)) == pytest.approx(1)


@pytest.mark.parametrize("heading", [0, 37, 100, 215])
def test_without_a_front_the_length_lies_along_x(heading):
    points = Rotation.from_euler("z", heading, degrees=True).apply(CAR)
    sides = np.ptp(training_frame(scan_of(points), Pose()).to_model(points), axis=0)
    np.testing.assert_allclose(sides, np.array([4, 1.4, 1.8]) / np.linalg.norm([4, 1.4, 1.8]), atol=0.01)


def test_a_box_gives_the_kitti_frame_of_the_release(tmp_path):
    reference = np.load(REFERENCE)
    np.savetxt(tmp_path / "box.txt", reference["kitti.box"])
    frame = training_frame(scan_of(reference["kitti.points"], *read_boxes(tmp_path / "box.txt")), Pose())
    np.testing.assert_allclose(frame.to_model(reference["kitti.points"]), reference["kitti.out"], atol=1e-5)


@pytest.mark.parametrize(
    ("pose", "box"),
    [(Pose("y"), None), (Pose(frame="unit-sphere"), None), (Pose(), Box.upright([9, 9, 9], [5, 5, 2], 1))],
)
def test_predictions_return_to_the_scans_frame(pose, box):
    surface = PosedCompleter(lambda points, rng: points[:100], pose).complete(scan_of(CAR + 9, box))
    np.testing.assert_allclose(surface.points, CAR[:100] + 9)


def test_as_is_leaves_the_scan_alone_and_refuses_one_off_the_grid():
    completer = PosedCompleter(lambda points, rng: points * 0 + 0.25, Pose(frame="as-is"))
    assert (completer.complete(scan_of(CAR / 5)).points == 0.25).all()
    with pytest.raises(PcctoolError, match="not in the weights' frame"):
        completer.complete(scan_of(CAR))


@pytest.mark.parametrize("options", [{"up": "w"}, {"front": "-z"}, {"frame": "kitti"}, {"frame": "as-is", "up": "y"}])
def test_contradictory_poses_are_usage_errors(options):
    with pytest.raises(UsageError):
        Pose(**options)

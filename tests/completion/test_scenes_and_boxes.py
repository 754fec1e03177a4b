import itertools
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcctool
from pcctool import Box, PcctoolError, read_boxes

CALIBRATION = """P0: 1 0 0 0 0 1 0 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.1 1 0 0 -0.3
"""
LABELS = """Car 0 0 0 1 2 3 4 1.5 1.6 4.0 2.0 1.7 10.0 -1.5707963
DontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10
"""


@pytest.fixture(scope="module")
def room(examples):
    return pcctool.read(examples / "room.ply").xyz, read_boxes(examples / "room.json")


def test_boxes_are_completed_in_place_and_numbered(room):
    scan, boxes = room
    empty = Box.upright([0, 0, 9], [1, 1, 1])
    result = pcctool.complete(scan, boxes=[boxes[0], empty, boxes[1]])
    number, new = result.fields["object_id"], result.fields["generated"] == 1
    np.testing.assert_array_equal(result.xyz[: len(scan)], scan)
    assert set(number[new]) == {1, 3} and set(number[~new]) == {0, 1, 3}
    for label, box in ((1, boxes[0]), (3, boxes[1])):
        assert box.contains(result.xyz[number == label], 1.051).all()
    back_of_cabinet = boxes[1].relative(result.xyz[new & (number == 3)])[:, 1] > 0.8
    assert back_of_cabinet.sum() > 500


def test_boxes_in_another_frame_are_refused(room):
    with pytest.raises(PcctoolError, match="no box lies near"):
        pcctool.complete(room[0], boxes=[Box.upright([800, 400, 460], [460, 460, 920])])
    assert len(pcctool.complete(room[0], boxes=[Box.upright([1, -1, 1.8], [0.1, 0.1, 0.1])])) == len(room[0])


@pytest.mark.parametrize(("scene", "seed"), [(True, 0), (None, 1), (None, 2)])
def test_a_room_gains_points_only_on_its_objects(room, scene, seed):
    scan, boxes = room
    turn = Rotation.random(rng=seed).as_matrix()
    result = pcctool.complete(scan @ turn * 1000, scene=scene)
    new, number = result.xyz[len(scan) :] @ turn.T / 1000, result.fields["object_id"][len(scan) :]
    inside = [box.contains(new, 1.3) for box in boxes]
    assert np.mean(inside[0] | inside[1]) > 0.97
    assert [len(set(number[rows])) for rows in inside] == [1, 1]
    assert new[:, 2].min() > -0.03


def test_bare_ground_gains_nothing():
    ground = np.random.default_rng(0).random((20_000, 3)) * [50, 50, 0.02]
    assert len(pcctool.complete(ground, scene=True)) == len(ground)


def test_kitti_labels_land_in_the_sensor_frame(tmp_path):
    for folder, text in (("label_2", LABELS), ("calib", CALIBRATION)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "000001.txt").write_text(text)
    (box,) = read_boxes(tmp_path / "label_2/000001.txt")
    np.testing.assert_allclose(box.centre, [10.3, -2, -1.05])
    np.testing.assert_allclose(box.axes, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(box.size, [4, 1.6, 1.5])


@pytest.mark.parametrize("seed", range(6))
def test_corner_files_and_json_give_the_same_box(tmp_path, seed):
    rng = np.random.default_rng(seed)
    centre, size, yaw = rng.normal(0, 20, 3), rng.uniform(1, 5, 3), rng.uniform(-3, 3)
    signs = [(x, y, z) for z, (x, y) in itertools.product((-1, 1), [(-1, 1), (-1, -1), (1, -1), (1, 1)])]
    corners = Rotation.from_euler("z", yaw).apply(signs * size / 2) + centre
    np.savetxt(tmp_path / "corners.txt", corners, delimiter=" ,\t;"[seed % 4], newline="\r\n\r\n", header="a car")
    entry = {"Center": centre.tolist(), "size": size.tolist(), "yaw": yaw}
    (tmp_path / "box.json").write_text(json.dumps({"boxes": [entry]}), "utf-8-sig")
    (ours,), (theirs,) = read_boxes(tmp_path / "box.json"), read_boxes(tmp_path / "corners.txt")
    for part in ("centre", "axes", "size"):
        np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part), atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LABELS, "--calib"),
        ("1 2 3\n" * 7, "7 corners"),
        ("1 2\n", "expected JSON"),
        ('[{"center": [0, 0, 0], "size": [1, 1, 1], "heading": 1}]', "heading"),
        ('[{"center": [0, 0, 0], "size": [1, 1, 1], "yaw": 90}]', "degrees"),
        ('[{"center": [0, 0, 0], "size": [1, 0, 1]}]', "above zero"),
        ('[{"center": [0, 0], "size": [1, 1, 1]}]', "three numbers"),
        ('[{"center": ', "line 1"),
    ],
)
def test_bad_box_files_name_their_fault(tmp_path, text, cause):
    (tmp_path / "boxes.txt").write_text(text)
    with pytest.raises(PcctoolError, match=cause):
        read_boxes(tmp_path / "boxes.txt")

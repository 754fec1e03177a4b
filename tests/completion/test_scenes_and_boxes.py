import itertools
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcctool
from pcctool import Box, PcctoolError, read_boxes
from pcctool.completion import objects
from pcctool.completion.labels import known_label
from pcctool.completion.models import load_completer
from pcctool.completion.paper.pose import Pose
from pcctool.completion.scan import Scan
from pcctool.completion.scenes.clusters import separate_objects
from pcctool.completion.scenes.target import Target
from pcctool.completion.surface.closed import ClosedSurface, Measured
from pcctool.ops.neighbours import nearest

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
        pcctool.complete(room[0], boxes=[Box.upright([800, 900, 1], [1, 1, 1])])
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


@pytest.mark.parametrize("factor", [1000, 100, 0.01, 0.001])
def test_boxes_in_another_unit_are_refused(room, factor):
    boxes = [Box(box.centre * factor, box.axes, box.size * factor) for box in room[1]]
    with pytest.raises(PcctoolError, match="unit"):
        pcctool.complete(room[0], boxes=boxes)


def test_a_repeated_box_adds_nothing_twice(room):
    scan, (box, _) = room
    again = Box(box.centre + 0.01, box.axes, box.size * 1.03)
    assert len(pcctool.complete(scan, boxes=[box, again, box])) == len(pcctool.complete(scan, boxes=[box]))


def test_five_points_in_a_labelled_box_make_an_unsure_car():
    few = np.array([[8, -0.5, -1.1], [8, 0, -1.1], [8, 0.5, -1.1], [8.1, -0.3, -0.8], [8.1, 0.3, -0.8]])
    size = [4.2, 1.8, 1.5]
    assert len(pcctool.complete(few, boxes=[Box.upright([10, 0, -0.95], size)])) == 5
    car = pcctool.complete(few, boxes=[Box.upright([10, 0, -0.95], size, label="vehicle.car")], new_only=True)
    filled = np.ptp(car.xyz, axis=0) / size
    assert (filled > [0.85, 0.7, 0.6]).all() and (filled < 1.06).all()
    assert car.fields["confidence"].mean() < 0.7


@pytest.mark.parametrize(
    ("names", "label"),
    [
        ("Car Van vehicle.car TYPE_VEHICLE vehicle.emergency.police", "car"),
        ("Truck bus vehicle.bus.rigid construction_vehicle vehicle.construction vehicle.trailer", "truck"),
        ("Cyclist TYPE_CYCLIST vehicle.bicycle motorcycle", "bicycle"),
        ("Pedestrian Person_sitting human.pedestrian.adult TYPE_PEDESTRIAN", "pedestrian"),
        ("Misc TYPE_SIGN movable_object.barrier static_object.bicycle_rack", None),
    ],
)
def test_the_data_sets_names_are_known(names, label):
    assert {known_label(name) for name in names.split()} == {label}


def test_two_objects_with_no_floor_are_two_objects(examples, chair):
    vase = pcctool.read(examples / "scans/vase.ply").xyz + np.array([1.5, 0, 0])
    parts = pcctool.complete(np.concatenate([chair, vase]), split=True, new_only=True)
    assert sorted(round(part.xyz[:, 0].mean() * 2) / 2 for part in parts.values()) == [0, 1.5]


def test_a_gap_in_a_stem_does_not_make_two_objects():
    turn, along = np.random.default_rng(0).random((2, 20_000))
    stem = np.column_stack([0.04 * np.cos(7 * turn), 0.04 * np.sin(7 * turn), along])
    assert len(separate_objects(stem[np.abs(along - 0.5) > 0.06], None)) == 1
    ball = np.random.default_rng(0).normal(size=(10_000, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    assert len(separate_objects(np.concatenate([ball, ball + np.array([3, 0, 0])]), None)) == 2


def test_a_long_road_is_a_scene_and_not_a_line():
    road = np.random.default_rng(0).random((40_000, 3)) * [2000, 8, 0.02]
    assert len(pcctool.complete(road)) == len(road)


def test_a_bush_is_left_alone_and_no_point_lies_where_the_sensor_saw_through():
    rng, sensor = np.random.default_rng(0), np.array([0, 0, 1.7])
    elevation, azimuth = np.radians(np.mgrid[-24:2:0.42, -40.1:40:0.2]).reshape(2, -1)
    rays = np.column_stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )

    def to_box(low, high, rays=rays):
        ends = np.sort([(low - sensor) / rays, (high - sensor) / rays], axis=0)
        return np.where(ends[0].max(axis=1) < ends[1].min(axis=1), ends[0].max(axis=1), np.inf)

    body, cabin = ([8, 2, 0.25], [12.2, 3.8, 0.85]), ([8.8, 2.2, 0.8], [11, 3.6, 1.4])
    car = [body, cabin, ([8.5, 1.98, 0], [9.1, 3.82, 0.6]), ([11.1, 1.98, 0], [11.7, 3.82, 0.6])]
    to_bush = to_box([8, -4, 0], [10, -2, 1.5]) + rng.exponential(0.35, len(rays))
    to_ground = np.where(rays[:, 2] < -0.04, -sensor[2] / rays[:, 2], np.inf)
    ranges = np.min([to_ground, to_bush, *(to_box(*part) for part in car)], axis=0)
    sweep = (rays * (ranges + rng.normal(0, 0.01, len(rays)))[:, None])[np.isfinite(ranges)]
    new = pcctool.complete(sweep, scene=True, new_only=True).xyz
    assert len(new) > 500 and new[:, 1].min() > 1 and new[:, 2].min() > -1.75
    reach = np.linalg.norm(new, axis=1)
    beside = nearest(new / reach[:, None], rays)[1][:, 0]
    assert np.mean(np.isfinite(ranges[beside]) & (ranges[beside] > reach + 0.15)) < 0.01


def test_a_thing_scanned_in_rings_gains_points_at_its_mean_spacing():
    heights, turns = np.mgrid[0.04:1:0.03, -1.5:1.5:0.008].reshape(2, -1)
    drum = np.column_stack([0.3 * np.cos(turns), 0.3 * np.sin(turns), heights])
    floor = np.mgrid[-2:2:0.02, -2:2:0.02, 0:1].reshape(3, -1).T
    new = pcctool.complete(np.concatenate([floor, drum]), scene=True, new_only=True).xyz
    assert 0.007 < np.median(nearest(new, new, 2)[0][:, 1]) < 0.02  # along a ring, 0.0024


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
    assert box.label == "Car"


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


@pytest.mark.parametrize(("kept", "label", "completed"), [(3000, None, True), (300, None, False), (300, "chair", True)])
def test_a_thing_in_a_scene_is_not_made_up_from_a_few_points(chair, kept, label, completed):
    scan = Scan(np.random.default_rng(0).permutation(chair)[:kept], np.random.default_rng(0))
    (field,) = load_completer(None, Pose(), "cpu")([scan])
    surface = ClosedSurface(field, scan, Measured(scan.points, None, np.empty((0, 3))), for_mesh=False)
    rows = np.arange(len(scan.points))
    target = Target(1, label, rows, rows, scan, doubtful=True)
    outcome = objects.from_field(target, surface, surface.new_points((0, 1), scan.rng), mesh=False)
    assert getattr(outcome, "reason", None) == (None if completed else "too little of it was seen")

import functools
import pickle
import threading

import numpy as np
import pytest
import torch
from toy_shapes import BAR, CAMERA, CORNERS, SIDES, box_distance, write_obj, write_pairs

import pcctool
from pcctool.training import feed, grnet, pool, subjects
from pcctool.training.data import open_data
from pcctool.training.examples import Batch, Examples
from pcctool.training.grnet import case_of
from pcctool.training.scanner import Mesh, sample_surface
from pcctool.training.shapes import load_meshes
from pcctool.training.validation import cases_of


def to_survey(points):
    return 40 * points + [5e5, 4e6, 100]


def write_clouds(folder):
    pcctool.write(to_survey(sample_surface(BAR, 3000, np.random.default_rng(0))), folder / "a/bar.ply")


def write_meshes(folder):
    write_obj(folder / "sub/Bar.OBJ", Mesh(300 * BAR.vertices + 7, BAR.faces))


def write_mvp(folder):
    h5py = pytest.importorskip("h5py")
    write_pairs(folder / ".pairs", 1)
    with h5py.File(folder / "MVP_Train_CP.h5", "w") as file:
        file["complete_pcds"] = [np.load(folder / ".pairs/complete/bars/0.npy")]
        file["incomplete_pcds"] = [np.load(folder / ".pairs/partial/bars/0/00.npy")] * 26


@pytest.mark.parametrize(
    "write", [write_meshes, write_clouds, write_mvp, functools.partial(write_pairs, count=1, place=to_survey)]
)
def test_each_kind_of_data_gives_scans_that_lie_on_their_solid(tmp_path, write):
    write(tmp_path)
    data = open_data(tmp_path)
    assert len(data.training) == 1 and data.held_out is None
    examples, rng = Examples(data.training), np.random.default_rng(0)
    batch = Batch.of([examples(rng) for _ in range(6)])
    inputs = batch.inputs.padded()
    for distances, mask in zip(batch.distances(inputs.points), inputs.mask, strict=True):
        assert distances[mask].abs().median() < 0.008
    assert (batch.distances(batch.box.mean(1, keepdim=True)) < -0.04).all()


def test_the_sensor_of_a_pair_is_found(tmp_path):
    seen = open_data(write_pairs(tmp_path, 1, to_survey)).training[0].measurement(np.random.default_rng(0))
    assert np.linalg.norm(seen.hints.sensor - CAMERA.distance * CAMERA.axes[2]) < 0.15


def test_another_up_axis_is_turned_to_y(tmp_path):
    write_meshes(tmp_path / "meshes")
    write_clouds(tmp_path / "clouds")
    for folder in tmp_path.iterdir():
        whole = open_data(folder, "z").training[0].whole(np.random.default_rng(0))
        assert np.abs(box_distance(whole[:, [0, 2, 1]], BAR)).max() < 0.005


def test_held_out_shapes_are_apart_from_the_rest_and_the_same_each_time(tmp_path):
    training, held_out, _ = open_data(write_pairs(tmp_path / "train", 20))
    assert len(held_out) == 2 and sorted([*training.numbers, *held_out.numbers]) == list(range(20))
    assert (open_data(tmp_path).held_out.numbers == held_out.numbers).all()
    write_pairs(tmp_path / "val", 3)
    training, held_out, _ = open_data(tmp_path)
    assert (len(training), len(held_out), held_out.path) == (20, 3, tmp_path / "val")


def test_no_scan_is_scored_twice(tmp_path):
    shapes = open_data(write_pairs(tmp_path, 3)).training
    assert 3 <= len(cases_of(shapes, case_of)) <= sum(len(shapes[index].views) for index in range(3)) < 12


def test_a_test_set_of_meshes_is_not_trained_on(tmp_path):
    write_meshes(tmp_path / "train")
    write_meshes(tmp_path / "test")
    assert len(open_data(tmp_path).training) == 1


@pytest.mark.parametrize(("kind", "most", "made"), [("pairs", 4, 2 + 20), ("meshes", 9, 9 + 1)])
def test_the_pool_stays_small_or_else_makes_only_variants(tmp_path, monkeypatch, kind, most, made):
    solids = []
    for subject in (subjects.MeshSubject, subjects.CloudSubject):
        monkeypatch.setattr(subject, "make_solid", lambda self: solids.append(self) or np.zeros(100))
    for name, value in {"_FIRST_SUBJECTS": 2, "_LEAST_ROOM": 4, "_DRAWS_A_SUBJECT": 3}.items():
        monkeypatch.setattr(pool, name, value)
    for number in range(10 * (kind == "meshes")):
        write_obj(tmp_path / f"{number}.obj", BAR)
    members, rng = (
        pool.Pool(open_data(write_pairs(tmp_path, 10 * (kind == "pairs"))).training),
        np.random.default_rng(0),
    )
    sizes = [len(members.current(rng)) for _ in range(60)]
    assert (sizes[0], max(sizes), len(solids)) == (2, most, made)


def test_a_file_that_goes_bad_later_is_left_out_with_a_warning(tmp_path, caplog):
    training = open_data(write_pairs(tmp_path, 2)).training
    (tmp_path / "complete/bars/1.npy").write_bytes(b"?")
    assert len(pool.Pool(training).current(np.random.default_rng(0))) == 1 and "1.npy" in caplog.text


def test_a_spawned_worker_makes_the_same_batches_and_passes_on_errors(tmp_path, monkeypatch):
    training = open_data(write_pairs(tmp_path, 1)).training
    make = functools.partial(grnet._batch, Examples(training), 2, 0)
    expected = pickle.loads(pickle.dumps(make))(7)
    monkeypatch.setattr(feed, "worker_count", lambda device: 1)
    with feed.Feed(make, torch.device("cpu")) as batches:
        assert torch.equal(batches.batch(7).inputs.rows, expected.inputs.rows)
    (tmp_path / "complete/bars/0.npy").unlink()
    assert "none of its shapes" in str(feed._Parcels(make, tmp_path)[0])


@pytest.mark.parametrize("seed", range(8))
def test_a_variant_is_another_shape_of_unit_size(seed):
    rng = np.random.default_rng(seed)
    mesh = Mesh(sample_surface(BAR, 300, rng), np.arange(300).reshape(-1, 3))
    variants = [subjects.MeshSubject(mesh, None).variant(rng).mesh.vertices for _ in range(5)]
    assert max(np.abs(vertices - mesh.vertices).max() for vertices in variants) > 0.005
    for vertices in variants:
        assert np.linalg.norm(np.ptp(vertices, axis=0)) == pytest.approx(1)
        assert np.abs(vertices - mesh.vertices).max() < 0.3


def test_batches_are_shown_again_only_while_the_next_is_late(monkeypatch):
    monkeypatch.setattr(feed, "worker_count", lambda device: 1)
    monkeypatch.setattr(feed.EchoingFeed, "_is_crowded", lambda self: False)
    ready = threading.Event()

    def made():
        yield torch.tensor(0)
        while ready.wait():
            yield torch.tensor(1)

    monkeypatch.setattr(feed.Feed, "_start", lambda self, step: made())
    with feed.EchoingFeed(None, torch.device("cpu")) as batches:
        late = [batches.batch(step).item() for step in range(feed._MOST_USES)]
        ready.set()
        assert late == [0] * feed._MOST_USES and batches.batch(len(late)) == 1


def test_quads_are_split_not_dropped(tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in CORNERS] + [f"f {a} {b} {d} {c}" for a, b, c, d in SIDES + 1]
    (tmp_path / "cube.obj").write_text("\n".join(lines))
    assert len(load_meshes(tmp_path)[0].faces) == 12


def test_bad_training_data_is_named_at_the_start(tmp_path):
    write_meshes(tmp_path / "meshes")
    pcctool.write(CORNERS, tmp_path / "meshes/cloud.ply")
    pcctool.write(CORNERS, tmp_path / "clouds/few.ply")
    np.savez(tmp_path / "other.npz", points=CORNERS)
    pcctool.write(CORNERS + 9, write_pairs(tmp_path / "pairs", 2) / "partial/bars/1/01.ply")
    pcctool.write(np.linspace(CORNERS[::2], CORNERS[1::2], 500).reshape(-1, 3), tmp_path / "wires/wires.ply")
    (tmp_path / "empty").mkdir()
    causes = {
        "meshes": r"cloud\.ply has no readable triangles",
        "clouds": r"few\.ply: only 8",
        "other.npz": "vertex_offsets",
        "pairs": r"01\.ply does not lie on its whole cloud",
        "wires": r"wires\.ply: the points lie on lines",
        "empty": "holds no cloud",
    }
    for name, cause in causes.items():
        with pytest.raises(pcctool.PcctoolError, match=cause):
            open_data(tmp_path / name)

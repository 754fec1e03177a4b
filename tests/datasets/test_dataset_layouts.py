import pickle
import sys

import h5py
import numpy as np
import pytest

import pcctool
from pcctool import PcctoolError
from pcctool.datasets import find_split, holds_pairs, open_dataset


def write(folder, **names):
    """Each cloud holds its number, by which it is known again."""
    for name, number in names.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".h5":
            write_hdf5(path, data=np.full((4, 3), number, np.float32))
        else:
            pcctool.write(np.full((4, 3), number, np.float32), path)


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def stack(*bounds):
    return np.arange(*bounds, dtype=np.float32)[:, None, None] + np.zeros((4, 3), np.float32)


def contents(dataset):
    dataset = pickle.loads(pickle.dumps(dataset))
    return [
        (shape.category, shape.whole.read().xyz[0, 0], [view.read().xyz[0, 0] for view in shape.views])
        for shape in dataset
    ]


def test_pcn(tmp_path):
    files = {"complete/02691156/a.pcd": 1, "partial/02691156/a/00.pcd": 2, "partial/02691156/a/01.pcd": 3}
    files |= {"complete/04099429/b.pcd": 4, "partial/04099429/b/00.pcd": 5, "complete/04099429/c.pcd": 6}
    write(tmp_path / "train", **files)
    write(tmp_path / "test", **{"complete/x.pcd": 7, "partial/x/00.pcd": 8})
    dataset = open_dataset(tmp_path)
    assert contents(dataset) == [("airplane", 1, [2, 3]), ("04099429", 4, [5])]
    assert dataset[0].name == "02691156/a" and "c.pcd" in dataset.remarks[0]
    assert contents(open_dataset(tmp_path, "test")) == contents(open_dataset(tmp_path / "test")) == [("", 7, [8])]
    assert holds_pairs(tmp_path) and find_split(tmp_path, "val") is None
    with pytest.raises(PcctoolError, match="name one of test, train"):
        open_dataset(tmp_path, "val")


def test_equal_names_in_any_format_and_completion3d(tmp_path):
    write(tmp_path / "own", **{"Complete/v1.2.ply": 1, "Partial/v1.2.npy": 2, "Partial/v1.ply": 9})
    write(tmp_path / "own", **{"Complete/mugs/v1.xyz": 3, "Partial/mugs/v1.pcd": 4})
    assert contents(open_dataset(tmp_path / "own")) == [("", 1, [2]), ("mugs", 3, [4])]
    write(tmp_path / "val", **{"gt/03001627/a.h5": 1, "partial/03001627/a.h5": 2})
    assert contents(open_dataset(tmp_path / "val")) == [("chair", 1, [2])]


def test_whole_clouds_alone_as_in_shapenet_55(tmp_path):
    write(tmp_path, **{"02958343-abc.npy": 1, "20240101-scan.npy": 2})
    assert contents(open_dataset(tmp_path)) == [("car", 1, []), ("", 2, [])] and not holds_pairs(tmp_path)


def test_the_mvp_benchmark(tmp_path):
    arrays = {"incomplete_pcds": stack(52), "complete_pcds": stack(2), "labels": np.repeat([3, 15], 26)}
    write_hdf5(tmp_path / "MVP_Train_CP.h5", **arrays)
    write_hdf5(tmp_path / "MVP_Test_CP.h5", incomplete_pcds=stack(3), complete_pcds=stack(3))
    write_hdf5(tmp_path / "MVP_ExtraTest_Shuffled_CP.h5", incomplete_pcds=stack(3))
    assert contents(open_dataset(tmp_path)) == [("chair", 0, [*range(26)]), ("skateboard", 1, [*range(26, 52)])]
    assert contents(open_dataset(tmp_path, "test"))[2] == ("", 2, [2])


def test_the_mvp_paper(tmp_path):
    scans = {"incomplete_pcds": stack(26), "novel_incomplete_pcds": stack(26, 52)}
    write_hdf5(tmp_path / "mvp_train_input.h5", **scans, labels=np.zeros(26), novel_labels=np.full(26, 8))
    for points in (2048, 16384):
        truths = {"complete_pcds": stack(1) + points, "novel_complete_pcds": stack(1) - points}
        write_hdf5(tmp_path / f"mvp_train_gt_{points}pts.h5", **truths)
    assert contents(open_dataset(tmp_path)) == [("airplane", 16384, [*range(26)]), ("bed", -16384, [*range(26, 52)])]
    assert contents(open_dataset(tmp_path / "mvp_train_gt_2048pts.h5"))[0][1] == 2048


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"incomplete_pcds": stack(3)}, "no array 'complete_pcds'"),
        ({"incomplete_pcds": stack(3), "complete_pcds": stack(2)}, "3 scans for 2 shapes"),
        ({"incomplete_pcds": stack(2).mT, "complete_pcds": stack(2)}, r"shape \(2, 3, 4\)"),
        ({"incomplete_pcds": stack(2), "complete_pcds": stack(2), "labels": [1, 2, 3]}, "labels do not fit"),
    ],
)
def test_other_hdf5_files_are_explained(tmp_path, arrays, message):
    write_hdf5(tmp_path / "pairs.h5", **arrays)
    with pytest.raises(PcctoolError, match=message):
        open_dataset(tmp_path / "pairs.h5")


def test_damage_and_a_missing_extra_are_explained(tmp_path, monkeypatch):
    (tmp_path / "pairs.h5").write_bytes(b"cut")
    with pytest.raises(PcctoolError, match="not whole HDF5"):
        open_dataset(tmp_path / "pairs.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(PcctoolError, match=r"pcctool\[hdf5\]"):
        open_dataset(tmp_path / "pairs.h5")


def test_a_shape_costs_a_few_bytes_however_many_views_it_has(tmp_path):
    for number in range(300):
        for name in (f"complete/{number}.pcd", *(f"partial/{number}/{view}.pcd" for view in range(4))):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
    assert len(pickle.dumps(open_dataset(tmp_path))) < 300 * 20

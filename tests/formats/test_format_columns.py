"""Files whose columns are not certain, tables with words, and the scanners' own formats."""

import io
import json

import numpy as np
import pye57
import pytest
from cloud_checks import CASES, assert_same_columns, scan

from pcctool import formats
from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError, UsageError
from pcctool.formats.batches import refuse_batch

EXPECTED = json.loads((CASES / "expected_2.json").read_text())
CAUSES = {"not points": "labels", "raster": "raster"}
CODES = ["oak, old", "", 'a "b"', "=1+1", "pole #2", "größe", "#5", "50%", "NA", "7"]


def words(cloud, name):
    return [cloud.meta.words[name][number] for number in cloud.fields[name]]


@pytest.mark.parametrize("name", EXPECTED)
def test_right_values_or_a_refusal_that_names_the_way_out(name):
    case = EXPECTED[name]
    if (
        cause := CAUSES.get(case.get("refuse"))
        or ("columns" in case and "--columns")
        or (case.get("may_refuse") and "groups")
    ):
        with pytest.raises(PcctoolError, match=cause):
            formats.read(CASES / name)
        if "columns" not in case:
            return
    cloud = formats.read(CASES / name, columns=case.get("columns"))
    xyz = cloud.xyz[cloud.finite]
    assert (len(xyz), len(cloud)) == (case["points"], case.get("rows", len(xyz)))
    np.testing.assert_allclose([xyz.sum(axis=0), xyz[0]], [case["xyz_sum"], case["first_xyz"]], rtol=0, atol=1e-5)
    for field, expected in case["fields"].items():
        assert cloud.fields[field].sum(dtype=np.float64) == pytest.approx(expected["sum"])
    piped = formats.loads((CASES / name).read_bytes(), name, columns=case.get("columns"))
    assert_same_columns(piped.fields, cloud.fields)


def sweep(rng, count):
    """Return x, y, z and intensity of beams that fire up and down in turn, as a VLP-16's do."""
    azimuth, beam = np.linspace(0, 2 * np.pi, count), np.arange(count) % 16
    elevation = np.radians(np.where(beam % 2, beam, beam - 15))
    distance = np.where(elevation < 0, 1.7 / -np.sin(elevation), rng.uniform(20, 60, count))
    xyz = distance * [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    return np.column_stack([*xyz, rng.random(count)]).astype(np.float32)


@pytest.mark.parametrize("count", [120, 480, 48_000])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8, 9, 10])
def test_only_four_values_a_point_are_taken_for_kitti(width, count):
    rng = np.random.default_rng(width * count)
    values = np.column_stack([sweep(rng, count), rng.random((count, 6), np.float32)])[:, :width]
    names = [*"xyzabcdefg"][:width]
    if width == 4:
        np.testing.assert_array_equal(formats.loads(values.tobytes(), "a.bin").xyz, values[:, :3])
        return
    with pytest.raises(PcctoolError, match="--columns"):
        formats.loads(values.tobytes(), "a.bin")
    assert formats.dumps(formats.loads(values.tobytes(), "a.bin", columns=names), "bin") == values.tobytes()


def test_a_regular_grid_is_no_other_width():
    grid = np.mgrid[:20, :9, :5].reshape(3, -1).T.astype(np.float32)
    np.testing.assert_array_equal(formats.loads(formats.dumps(grid, "bin"), "a.bin").xyz, grid)


def test_any_width_is_written():
    data = (CASES / "bin_rings.bin").read_bytes()
    assert formats.dumps(formats.loads(formats.dumps(formats.loads(data, "a.bin"))), "bin") == data
    cloud = scan(a="f4", b="u1")
    assert len(formats.dumps(cloud, "bin", encoding="plain")) == 20 * len(cloud)
    assert len(formats.dumps(cloud, "bin", encoding="plain", fields=["x", "y", "z"])) == 12 * len(cloud)
    assert len(formats.dumps(cloud, "bin", fields=["x", "y", "z"])) == 16 * len(cloud)


def test_a_plain_array_can_be_asked_for(tmp_path):
    cloud = formats.read(CASES / "plain_array.bin")
    assert "--encoding plain" in formats.write(cloud, tmp_path / "a.npy")[0]
    formats.write(cloud, tmp_path / "a.npy", encoding="plain")
    np.testing.assert_array_equal(
        np.load(tmp_path / "a.npy"), np.fromfile(CASES / "plain_array.bin", "<f4").reshape(-1, 4)
    )
    assert list(formats.read(tmp_path / "a.npy", columns="y,x,z,_").fields) == ["y", "x", "z"]


@pytest.mark.parametrize("columns", ["x,y", "x,y,z,x", "x,y,z,"])
def test_wrong_names(columns):
    with pytest.raises(UsageError, match="--columns"):
        formats.read(CASES / "kitti.bin", columns=columns)


@pytest.mark.parametrize("format", ["csv", "txt", "xyz", "npy", "ply", "pcd", "las"])
def test_words_survive_every_format_that_has_fields(format, tmp_path):
    quoted = (code.replace('"', '""') for code in CODES)
    text = "x,y,z,field code,i\n" + "".join(f'{n}.5,2.5,3.5,"{code}",{n}\n' for n, code in enumerate(quoted))
    cloud = formats.loads(text.encode(), "a.csv")
    assert words(cloud, "field code") == CODES
    remarks = formats.write(cloud, tmp_path / f"a.{format}")
    assert any("numbers for its words" in remark for remark in remarks) == (format in ("ply", "pcd", "las"))
    back = formats.read(tmp_path / f"a.{format}")
    assert (words(back, "field code"), back.fields["i"].tolist()) == (CODES, list(range(len(CODES))))
    assert b'"\'=1+1"' in formats.dumps(back, "csv")


def test_words_are_never_dropped_unsaid_or_taken_for_a_las_class():
    cloud = formats.loads(b"x,y,z,classification\n1.5,2,3,ground\n", "a.csv")
    with pytest.raises(PcctoolError, match="cannot hold classification"):
        formats.dumps(cloud, "bin", encoding="plain")
    assert words(formats.loads(formats.dumps(cloud, "las")), "classification") == ["ground"]
    assert not formats.loads(formats.dumps(cloud, fields=["x", "y", "z"])).meta.words


def test_a_word_far_down_makes_its_whole_column_words():
    cloud = formats.loads(b"id,x,y,z\n" + b"007,1.5,2.5,3.5\n" * 20_000 + b"A1,1.5,2.5,3.5\n", "a.csv")
    assert words(cloud, "id") == ["007"] * 20_000 + ["A1"]


def test_descriptions_between_spaces_may_have_several_words_or_none():
    text = b"1 540.5 500.5 12.5\n2 541.5 501.5 12.5 old oak\n3 542.5 502.5 12.5 IP\n"
    cloud = formats.loads(text, "a.txt", columns="_,y,x,z,code")
    assert (cloud.fields["x"].tolist(), words(cloud, "code")) == ([500.5, 501.5, 502.5], ["", "old oak", "IP"])


def test_comments_and_rows_that_start_with_a_hash():
    cloud = formats.loads(b"1.5 2 3 # first\n#4.5 5 6\n# 1 2\n#note\n#NV 8 9\n", "a.xyz")
    np.testing.assert_array_equal(cloud.xyz, [[1.5, 2, 3], [np.nan, 8, 9]])


def test_a_first_row_with_a_hash_or_a_gap_is_no_title():
    for second in ("a2", "#a2"):
        cloud = formats.loads(f"id,x,y,z\n#a1,1,2,3\n{second},4,5,6\n".encode(), "a.csv")
        assert words(cloud, "id") == ["#a1", second]
    assert len(formats.loads(b"1.5,2.5,,TREE,old\n4.5,5.5,6.5,IP,new\n", "a.csv")) == 2


def test_e57_leaves_out_rays_with_no_return(tmp_path):
    x, invalid = np.arange(10.0), (np.arange(10) % 3).astype(np.int8)
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        data = {"cartesianX": x, "cartesianY": x * 0, "cartesianZ": x * 0, "cartesianInvalidState": invalid}
        file.write_scan_raw(data, rotation=np.array([0.0, 0, 0, 1]), translation=np.array([5e5, 0, 1]))
    np.testing.assert_allclose(
        formats.read(tmp_path / "a.e57").xyz, [[5e5 - n, 0, 1] for n in (0, 3, 6, 9)], atol=1e-9, rtol=0
    )


def test_an_empty_cell_rounds_no_time_stamp():
    cells = [line.split(",")[3] for line in (CASES / "text_ns_time.csv").read_text().splitlines()[1:]]
    fields = formats.read(CASES / "text_ns_time.csv").fields
    assert fields["t"].tolist() == [int(cell or 0) for cell in cells]
    assert fields["t_missing"].tolist() == [not cell for cell in cells]


@pytest.mark.parametrize(("name", "counts"), [("two_stations.e57", [12, 12]), ("two_stations.ptx", [11, 11])])
def test_stations_are_numbered_and_a_cut_file_is_refused(name, counts):
    assert np.bincount(formats.read(CASES / name).fields["station"]).tolist() == counts
    with pytest.raises(PcctoolError, match="truncated"):
        formats.loads((CASES / name).read_bytes()[:-200], name)


def npz(**arrays):
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def test_npz_gives_points_fields_and_small_arrays():
    xyz, colours = np.random.default_rng(0).random((2, 100, 3))
    cloud = formats.loads(npz(points=xyz, colors=colours, label=np.arange(100), scale=2.5))
    assert (list(cloud.fields)[3:], cloud.meta.comments) == (["red", "green", "blue", "label"], ("scale 2.5",))
    for data in (npz(arr_0=xyz), npz(X=xyz[:, 0], Y=xyz[:, 1], Z=xyz[:, 2])):
        np.testing.assert_array_equal(formats.loads(data).xyz, xyz)
    for data, cause in ((npz(partial=xyz, whole=xyz), "not certain"), (npz(xyz=xyz, faces=np.zeros((70, 3))), "faces")):
        with pytest.raises(PcctoolError, match=cause):
            formats.loads(data)


def test_a_batch_of_scans_is_told_from_a_depth_image():
    with pytest.raises(PcctoolError, match="separate scans"):
        refuse_batch(formats.read(CASES / "npy_batch.npy"))
    rows, columns = np.mgrid[:16, :200] / 100
    refuse_batch(PointCloud.from_array(np.dstack([columns, rows, np.where(columns < 0.3, np.nan, 2 + rows)])))

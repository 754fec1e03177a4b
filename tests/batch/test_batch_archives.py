"""Archiving a folder and getting it back."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from batch_support import records, save, tree

from pcctool import formats

CASES = Path(__file__).parent.parent / "formats" / "cases"


def test_a_folder_comes_back_as_it_was(cli):
    Path("in").mkdir()
    for name in ("las_geokeys.las", "ply_be.ply", "pcd_padding.pcd", "bin_rings.bin", "npy_upper_case.npy"):
        shutil.copy(CASES / name, "in")
    save("in/las_geokeys.laz")
    Path("in/station.fls").write_bytes(bytes(100))
    code, _, err = cli("encode", "in", "-o", "kept", "--verify", "-j", "1")
    assert (code, "in/station.fls: left out" in err, "las_geokeys.laz.pcc" in tree("kept")) == (0, True, True)
    assert cli("decode", "kept", "-o", "out", "-j", "1")[0] == 0
    assert tree("out") == tree("in")[:-1]
    assert all(Path("out", name).read_bytes() == Path("in", name).read_bytes() for name in tree("out"))
    assert cli("decode", "kept/ply_be.pcc", "-o", "a.ply", "--fields", "x,y,z")[0] == 0
    assert list(formats.read("a.ply").fields) == ["x", "y", "z"]


def test_words_pass_through_a_stream(cli):
    assert cli("encode", str(CASES / "text_pnezd.csv"), "--columns", "id,y,x,z,code", "-o", "a.pcc", "--verify")[0] == 0
    assert cli("decode", "a.pcc")[0] == 0
    assert Path("a.csv").read_text().startswith("id,y,x,z,code\n1,5400202.067,500133.324,133.104,IP\n")


@pytest.mark.parametrize("options", [[], ["--max-error", "0.01"]])
def test_resuming_with_verify_finds_cut_and_stale_streams(cli, options):
    save("in/cut.ply", "in/good.ply", "in/stale.ply")
    assert cli("encode", "in", "-j", "1", *options)[0] == 0
    Path("in/cut.pcc").write_bytes(Path("in/cut.pcc").read_bytes()[:-9])
    save("in/stale.ply")
    code, out, _ = cli("encode", "in", "-j", "1", "--skip-existing", "--verify", "--json", *options)
    statuses = {name: line["status"] for name, line in records(out).items()}
    assert (code, statuses) == (1, {"in/cut.ply": "failed", "in/good.ply": "skipped", "in/stale.ply": "failed"})


@pytest.mark.parametrize(
    "arguments", ["encode a.ply -o a.ply", "encode a.ply", "convert a.ply -o link.pcd", "encode b.ply -o a.ply"]
)
def test_no_input_is_replaced_even_through_a_link(cli, arguments):
    save("a.ply")
    for link in ("a.pcc", "link.pcd", "b.ply"):
        Path(link).symlink_to("a.ply")
    before = Path("a.ply").read_bytes()
    code, _, err = cli(*arguments.split(), "--force")
    assert (code, "would replace the input" in err, Path("a.ply").read_bytes()) == (2, True, before)


def test_a_cloud_may_be_converted_in_place(cli):
    formats.write(np.array([[1, 2, 3], [np.nan] * 3]), "a.ply")
    code, out, _ = cli("convert", "a.ply", "-o", "a.ply", "--force", "--drop-invalid", "--json")
    assert (code, records(out)["a.ply"]["points"], len(formats.read("a.ply"))) == (0, 1, 1)

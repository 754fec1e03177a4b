"""A cloud and its archive give the file back."""

import contextlib
import io
import json
from dataclasses import replace

import laspy
import numpy as np
import pytest
from cloud_checks import CASES, scan
from hypothesis import given
from las_files import copc_file, with_waveforms
from test_format_round_trips import clouds, seeded

from pcctool import formats
from pcctool.cloud import Metadata, Ragged
from pcctool.errors import PcctoolError
from pcctool.formats import archive

GOLDEN = json.loads((CASES / "archives.json").read_text())  # as 0.3.0 made them; never make them again


def polygons():
    lengths = np.random.default_rng(0).integers(3, 6, 3000).astype("u1")
    corners = Ragged(lengths, np.random.default_rng(1).integers(0, 50, lengths.sum(), "i4"))
    return replace(scan(), meta=Metadata(elements={"face": {"vertex_indices": corners, "flag": lengths.astype("i2")}}))


def saved(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def restored(data, name="", **options):
    cloud = formats.loads(data, name, **options)
    kept = archive.make(io.BytesIO(data), cloud)
    archive.verify(cloud, kept)
    return b"".join(archive.restore(cloud, kept)), len(kept)


@pytest.mark.parametrize("name", GOLDEN)
def test_files_come_back_from_new_and_from_stored_archives(name):
    data, cloud = (CASES / name).read_bytes(), formats.read(CASES / name)
    assert restored(data, name)[0] == data
    assert b"".join(archive.restore(cloud, bytes.fromhex(GOLDEN[name]))) == data


@pytest.mark.parametrize(("format", "encoding"), [("ply", "big-endian"), ("pcd", None), ("las", None), ("npy", None)])
@seeded
@given(clouds(finite=True))
def test_whatever_is_written_comes_back(format, encoding, cloud):
    data = formats.dumps(cloud, format, encoding=encoding)
    assert restored(data)[0] == data


LARGE = scan(3000, red="u1", green="u1", blue="u1", intensity="u2")
FILES = {
    "ply": lambda: formats.dumps(LARGE, "ply"),
    "polygons": lambda: formats.dumps(polygons(), "ply", encoding="big-endian"),
    "pcd": lambda: formats.dumps(LARGE, "pcd") + bytes(4000),
    "las": lambda: formats.dumps(LARGE, "las"),
    "waveforms": lambda: with_waveforms(4, np.random.default_rng(0).bytes(2 << 20)),
    "columns first": lambda: saved(np.asfortranarray(LARGE.xyz)),
}


@pytest.mark.parametrize("kind", FILES)
def test_an_archive_holds_no_second_copy_of_the_values(kind):
    back, size = restored(data := FILES[kind]())
    assert back == data and size < 600


def test_columns_that_were_skipped_come_back():
    data = (CASES / "bin_six.bin").read_bytes()
    assert restored(data, "a.bin", columns="y,x,z,_,a,_")[0] == data


def test_laz_keeps_its_header_its_records_and_its_index():
    data = (CASES / "las14_extra.laz").read_bytes()
    back = restored(data)[0]
    assert formats.dumps(formats.loads(back), "las") == formats.dumps(formats.loads(data), "las")
    assert back[:96] + back[104:235] == data[:96] + data[104:235]
    with laspy.CopcReader.open(io.BytesIO(restored(copc_file())[0])) as reader:
        assert [len(reader.query(level=level)) for level in (0, 1)] == [30, 20]


def test_a_changed_cloud_or_a_damaged_archive_gives_no_wrong_file():
    data = (CASES / "las12_rgb.las").read_bytes()
    cloud, rng = formats.loads(data), np.random.default_rng(0)
    kept = archive.make(io.BytesIO(data), cloud)
    with pytest.raises(PcctoolError, match="damaged"):
        archive.restore(replace(cloud, fields=cloud.fields | {"x": cloud.fields["x"] + 1}), kept)
    for place in range(len(kept)):
        with contextlib.suppress(PcctoolError):
            assert b"".join(archive.restore(cloud, kept[:place] + rng.bytes(1) + kept[place + 1 :])) == data

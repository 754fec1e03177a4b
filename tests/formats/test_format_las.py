"""LAS and LAZ keep their header and records, and other programs' names find the standard dimensions."""

import io
import struct
from dataclasses import replace

import laspy
import numpy as np
import pytest
from cloud_checks import CASES
from las_files import copc_file, with_waveforms

from pcctool import formats
from pcctool.errors import PcctoolError

QUIRKS = ["geokeys", "legacy_count", "extra_range", "version_1_0", "two_channel_wave", "user_id_bytes"]


def converted(data, format, **options):
    return formats.dumps(formats.loads(data), format, **options)


@pytest.mark.parametrize("between", ["las", "laz", "ply"])
@pytest.mark.parametrize("quirk", QUIRKS)
def test_every_byte_comes_back_through_another_format(quirk, between):
    data = (CASES / f"las_{quirk}.las").read_bytes()
    assert converted(converted(data, between), "las") == data


def test_an_extra_dimension_keeps_a_name_that_other_formats_would_change():
    header = laspy.LasHeader(point_format=0)
    header.add_extra_dims(
        [laspy.ExtraBytesParams(name, "f4") for name in ("NormalX", "NormalY", "NormalZ", "Gps Time")]
    )
    laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(3, header=header)).write(stream := io.BytesIO())
    assert converted(converted(stream.getvalue(), "laz"), "las") == stream.getvalue()


def test_other_points_get_their_own_counts_and_bounds():
    cloud = formats.read(CASES / "las_legacy_count.las").take(np.arange(7))
    header = laspy.read(data := formats.dumps(cloud, "las")).header
    assert (header.point_count, struct.unpack_from("<I", data, 107)[0]) == (7, 7)
    np.testing.assert_array_equal([header.mins, header.maxs], [cloud.xyz.min(axis=0), cloud.xyz.max(axis=0)])
    assert header.number_of_points_by_return[0] == (cloud.fields["return_number"] == 1).sum()


@pytest.mark.parametrize("minor", [3, 4])
def test_the_pointer_follows_internal_waveforms(minor):
    data = with_waveforms(minor, b"echo" * 50)
    fewer = formats.dumps(formats.loads(data).take(np.arange(3)), "las")
    for file in (converted(data, "laz"), fewer):
        assert file[struct.unpack_from("<Q", file, 227)[0] + 60 :] == b"echo" * 50
    assert converted(converted(data, "laz"), "las") == data


def test_large_waveforms_are_left_out_of_ply_only_when_asked():
    data = with_waveforms(4, bytes(9 << 20))
    with pytest.raises(PcctoolError, match=r"waveforms.*--fields"):
        converted(data, "ply")
    assert formats.loads(converted(data, "ply", fields=["x", "y", "z"])).meta.las


def test_copc_stays_copc_for_as_long_as_its_points_do(tmp_path):
    data = copc_file()
    with (
        laspy.CopcReader.open(io.BytesIO(data)) as source,
        laspy.CopcReader.open(io.BytesIO(converted(data, "laz"))) as ours,
    ):
        for level in (0, 1):
            assert ours.query(level=level).array.tobytes() == source.query(level=level).array.tobytes() != b""
    cloud = formats.loads(data)
    for name, changed in (
        ("a.las", cloud),
        ("a.laz", replace(cloud, fields=cloud.fields | {"z": cloud.fields["z"] + 1})),
    ):
        assert "COPC" in formats.write(changed, tmp_path / name)[0]
        assert b"copc" not in (tmp_path / name).read_bytes()


def test_names_of_pdal_and_cloudcompare_fill_the_standard_dimensions():
    text = (CASES / "names_pdal.csv").read_bytes()
    theirs = b"//X,Y,Z,Return Number,scalar_Number_Of_Returns,Point Source ID,Gps Time\n" + text.partition(b"\n")[2]
    for data in (text, theirs):
        seen = laspy.read(formats.dumps(formats.loads(data, "a.csv"), "las"))
        assert not list(seen.point_format.extra_dimension_names)
        first = [seen[name][0] for name in ("return_number", "number_of_returns", "point_source_id", "gps_time")]
        assert first == [2, 3, 41, 300000]
    assert (
        laspy.read(formats.dumps(formats.loads(b"X,Y,Z,ScanAngleRank\n1,2,3,-12\n", "a.csv"), "las")).scan_angle
        == -2000
    )


def test_float_colour_fills_the_standard_dimensions():
    seen = laspy.read(formats.dumps(formats.read(CASES / "names_float_colour.txt"), "las"))
    assert (seen.red[0], seen.blue[0]) == (round(0.284 * 65535), round(0.9933 * 65535))


def test_the_way_to_8_bit_colour_is_named(tmp_path):
    cloud = formats.read(CASES / "colour16.las")
    assert "--rgb8" in formats.write(cloud, tmp_path / "a.ply")[0]
    assert formats.write(cloud, tmp_path / "a.ply", rgb8=True) == []
    np.testing.assert_array_equal(formats.read(tmp_path / "a.ply").fields["red"], np.rint(cloud.fields["red"] / 257))

"""Tables as people, spreadsheets and other programs save them."""

import numpy as np
import pytest
from cloud_checks import assert_same_columns, scan

from pcctool import formats
from pcctool.errors import PcctoolError

POINTS = [[1.5, -2.25, 3.0], [4.1, 5.2, 6.3]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n4.1 5.2 6.3",
        "  1.5   -2.25\t3 \r\n\r\n4.1 5.2 6.3\r\n",
        "1.5 -2.25 3\r4.1 5.2 6.3\r",
        "\ufeffX,Y,Z\n1.5,-2.25,3\n,,\n4.1,5.2,6.3\n",
        "1.5, -2.25, 3\n# second scan\n4.1, 5.2, 6.3\n",
        "x,y,z,\n1.5,-2.25,3,\n4.1,5.2,6.3,\n",
        "x,y,z\n1.5,-2.25,3,\n4.1,5.2,6.3,\n",
        "sep=;\nx;y;z\n1,5;-2,25;3\n4,1;5,2;6,3\n",
        "1,5 -2,25 3\n4,1 5,2 6,3\n",
        "x\ty\tz\n1,5\t-2,25\t3\n4,1\t5,2\t6,3\n",
        '"x","y","z"\n"1,5","-2,25",3\n"4,1","5,2","6,3"\n',
        "x|y|z\n1.5|-2.25|3\n4.1|5.2|6.3\n",
        "Site 4 survey,,\nExported 2024-03-01,,\n,,\nx (m),y (m),z (m)\n1.5,-2.25,3\n4.1,5.2,6.3\n",
        "Scan of the north wall\n+1.5 -225E-2 3.\n4.1 5.2 6.3\n",
        "Northing,Easting,Elevation\nm,m,m\n-2.25,1.5,3\n5.2,4.1,6.3\n",
        "# x y z are in metres\n1.5 -2.25 3\n4.1 5.2 6.3\n",
        "#origin 10 20 30\n#0.5 0.5 0.5\n1.5 -2.25 3\n4.1 5.2 6.3\n",
        "\t1.5\t\t-2.25\t\t3\n\t4.1\t\t5.2\t\t6.3\n",
        "2\n1.5 -2.25 3\n4.1 5.2 6.3\n",
    ],
)
def test_spellings_of_one_table(text):
    cloud = formats.loads(text.encode(), "table.csv")
    assert cloud.xyz.tolist() == POINTS
    assert len(cloud.fields) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5 2.5\n1 2 3\n", "line 1 has 2 values"),
        ("1.5 oops 2.5\n1 2 3\n", 'line 1 has "oops"'),
        ("x,y,z\n1,2,3\n\n4,5,six\n", 'line 4 has "six"'),
        ("x,y,z,intensity\n1,2,3,tree\n", 'line 2 has "tree"'),
        ("x,y,z,t\n1,2,3,0.5\n1,2,3,0.7\n1,2,3,0.9s\n", 'line 4 has "0.9s"'),
        ("id,x,y,z\n1,1,2,3\n2,1,2,3\nTotal,2,4,6\n", 'line 4 has "Total"'),
        ("x;y;z\n500 121,7;2;3\n", "groups of digits"),
        ("500 121.7\t5 400 224.1\t125.6\n", "groups of digits"),
        ("500 121.7 5 400 224.1 125.6\n", "--columns"),
        ("21.7 24.1 1 125.6\n", "--columns"),
        ("7 500.5 540.5 12.5\n3 501.5 541.5 12.5\n", "--columns"),
        ("1 500 540 12\n2 501 541 12\n3 499 540 12\n", "--columns"),
        ("P1,500.5,540.5,12.5,IP,oak\n", "--columns"),
        ("Time Rechts Hoch Hoehe\n-----\n0.5 500.5 540.5 12.5\n", "--columns"),
        ("Grid North Grid East Level\n540.5 500.5 12.5\n", "--columns"),
        ("x,y,z,i\n1,2,3\n", "header names 4.*--columns"),
        ("x,y,z,i,i\n1,2,3,4,5\n", "two fields are named i"),
        ("range,azimuth,elevation\n1,2,3\n", "names no x, y and z"),
        ("x,y,z\n", "no points"),
        ("x,y,z,code\n1,2,3,IP\nx,y,z,code\n4,5,6,EP\n", 'line 3 has "x"'),
        ('x,y,z\n"1,234.5",2,3\n', "decimal mark"),
        ('x,y,z\n"1,234",2,3\n', "decimal mark"),
        ("x;y;z\n1.234,5;2;3\n", "decimal mark"),
        ("0,1,2\n0.5,1.5,2.5\n", "column numbers"),
        ("3\n1 2 3\n4 5 6\n", "truncated"),
        ("1\n1 2 3\n4 5 6\n", "more data follows"),
        ("1 2 3\n" * 40_000 + "1 2 3 4\n", "line 40001 has 4 values"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(text, cause):
    with pytest.raises(PcctoolError, match=cause):
        formats.loads(text.encode(), "table.csv")


def test_utf16_is_named():
    with pytest.raises(PcctoolError, match="UTF-16"):
        formats.loads("1 2 3\n".encode("utf-16"), "table.txt")


def test_empty_cells_are_nan_and_long_integers_stay_exact():
    fields = formats.loads(
        b",x,y,z,i,t\n0,1,2,3,,1700000000000000001\n1,4,5,NA,7,1700000000000000003\n", "a.csv"
    ).fields
    np.testing.assert_array_equal(fields["i"], [np.nan, 7])
    assert fields["t"].tolist() == [1700000000000000001, 1700000000000000003]
    np.testing.assert_array_equal(fields["z"], [3, np.nan])
    assert fields["x"].dtype == np.float64


@pytest.mark.parametrize(
    ("name", "row", "fields"),
    [
        ("a.xyz", "1 2 3 10 20 30", ["red", "green", "blue"]),
        ("a.xyz", "1 2 3 0.6 0.0 0.8", ["nx", "ny", "nz"]),
        ("a.xyz", "1 2 3 0.5 7.0 9.0", ["column_4", "column_5", "column_6"]),
        ("a.pts", "1 2 3 -500 10 20 30", ["intensity", "red", "green", "blue"]),
    ],
)
def test_unnamed_columns(name, row, fields):
    assert list(formats.loads(row.encode(), name).fields)[3:] == fields


def test_bare_coordinates_are_written_bare():
    cloud = scan()
    data = formats.dumps(cloud, "xyz")
    assert len(data.splitlines()) == len(cloud)
    assert_same_columns(formats.loads(data).fields, cloud.fields)


def test_decimals_are_written_as_they_were_read():
    data = b"512372.838 5412333.275 295.019\n"
    assert formats.dumps(formats.loads(data), "xyz") == data


def test_a_field_name_is_not_a_formula():
    data = formats.dumps(scan(**{"=1+1": "f4"}), "csv")
    assert data.startswith(b"x,y,z,'=1+1\n")
    assert "=1+1" in formats.loads(data, "a.csv").fields


def test_xyz_keeps_names_and_its_own_comments():
    cloud = scan(intensity="f4", ring="i4")
    assert_same_columns(formats.loads(formats.dumps(cloud, "xyz")).fields, cloud.fields)
    assert formats.loads(formats.dumps(formats.loads(b"# site 4\n1 2 3\n"), "xyz")).meta.comments == ("site 4",)


def test_plain_and_padded_rows_parse_to_the_same_bits():
    values = np.random.default_rng(0).integers(0, 2**64, 3000, np.uint64).view(np.float64)
    words = ["0.5", "-0.0", "123456789012345678901234567890", *(f"{v:.19e}" for v in values if np.isfinite(v))][:2700]
    for gap in (" ", "  "):
        text = "".join(gap.join(words[at : at + 3]) + "\n" for at in range(0, len(words), 3))
        assert formats.loads(text.encode()).xyz.tobytes() == np.array([float(word) for word in words]).tobytes()


@pytest.mark.parametrize("header", ["", "x,y,z\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_a_spreadsheet_error_is_nan_and_its_row_no_comment(header, separator):
    text = header + "#DIV/0!,2.5,3\n4,5.5,6\n#N/A,8.5,9\n1,2.5,#VALUE!\n"
    cloud = formats.loads(text.replace(",", separator).encode(), "a.csv")
    np.testing.assert_array_equal(cloud.xyz, [[np.nan, 2.5, 3], [4, 5.5, 6], [np.nan, 8.5, 9], [1, 2.5, np.nan]])

"""Property tests: whatever a cloud holds comes back from every format that takes it."""

import numpy as np
import pytest
from cloud_checks import assert_same_cloud, assert_same_columns
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pcctool import formats
from pcctool.cloud import AXES, COLOUR, Metadata, PointCloud, Ragged

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
PLY_TYPES = st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
TYPES = PLY_TYPES | st.sampled_from(["i8", "u8", "f2", "?"])
NAMES = st.sampled_from(
    ["intensity", "classification", "return_number", "gps_time", "alpha", "X", "_", "t", "t_rest", "t_0", "x_exact"]
) | st.text("ah _#,;\"'=é\n/", min_size=1, max_size=6)
COMMENTS = st.lists(st.text(max_size=12) | st.sampled_from(["x y z", "pcctool:1 {", "end_header", "1 2 3"]), max_size=3)


@st.composite
def clouds(draw, finite=False):
    height, width = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    count, fields = height * width, {}
    for axis in AXES:
        type = draw(st.sampled_from(["f4", "f8", "i4", "i2"]))
        bounds = {"min_value": -(2.0**40), "max_value": 2.0**40} if finite and type[0] == "f" else None
        fields[axis] = draw(arrays(type, count, elements=bounds))
        fields[axis][0] = draw(st.integers(-9, 9))
    if colour_type := draw(st.sampled_from([None, "u1", "u2", "f4"])):
        fields |= {name: draw(arrays(colour_type, count)) for name in COLOUR}
    for name in draw(st.lists(NAMES, max_size=4, unique=True)):
        fields[name] = draw(arrays(draw(TYPES), draw(st.sampled_from([(count,), (count,), (count, 1), (count, 3)]))))
    meta = Metadata(
        comments=tuple(draw(COMMENTS)),
        obj_info=tuple(draw(COMMENTS)),
        viewpoint=draw(st.none() | st.tuples(*[st.floats(2, 1e9)] * 7)),
        organised=(height, width) if height > 1 else None,
    )
    return PointCloud(fields, meta)


@st.composite
def lists(draw, count):
    lengths = draw(arrays(draw(st.sampled_from(["u1", "i2", "u4"])), count, elements=st.integers(0, 4)))
    return Ragged(lengths, draw(arrays(draw(PLY_TYPES), int(lengths.sum()))))


def again(cloud, format, encoding=None):
    return formats.loads(formats.dumps(cloud, format, encoding=encoding), f"cloud.{format}")


@pytest.mark.parametrize(
    ("format", "encoding"),
    [(format, encoding) for format in ("ply", "pcd") for encoding in formats.FORMATS[format].encodings],
)
@seeded
@given(clouds())
def test_ply_and_pcd_keep_everything(format, encoding, cloud):
    assert_same_cloud(again(cloud, format, encoding), cloud)


@pytest.mark.parametrize("format", ["las", "laz"])
@seeded
@given(clouds(finite=True))
def test_las_keeps_everything(format, cloud):
    once = again(cloud, format)
    for axis in AXES:  # doubles within their last bits of a lattice are taken to lie on it
        column = cloud.fields[axis]
        if column.dtype == np.float64:
            np.testing.assert_allclose(once.fields[axis], column, rtol=0, atol=4 * np.spacing(np.abs(column).max()))
            cloud.fields[axis] = once.fields[axis]
    assert_same_cloud(once, cloud)
    assert list(once.fields) == list(cloud.fields)
    assert_same_columns(again(once, format).fields, cloud.fields)


@seeded
@given(clouds())
def test_txt_keeps_everything(cloud):
    assert_same_cloud(again(cloud, "txt"), cloud)


@seeded
@given(clouds())
def test_npy_keeps_fields_and_layout(cloud):
    back = again(cloud, "npy")
    assert_same_columns(back.fields, cloud.fields)
    assert back.meta.organised == cloud.meta.organised


@pytest.mark.parametrize("format", ["csv", "xyz"])
@seeded
@given(clouds())
def test_untyped_text_keeps_values(format, cloud):
    written = [part for column in cloud.fields.values() for part in column.reshape(len(cloud), -1).T]
    for actual, expected in zip(again(cloud, format).fields.values(), written, strict=True):
        np.testing.assert_array_equal(actual.astype(expected.dtype), expected)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "big-endian"])
@seeded
@given(st.data())
def test_ply_keeps_lists_and_elements(encoding, data):
    count, faces = data.draw(st.integers(1, 5)), data.draw(st.integers(0, 5))
    face = {
        "vertex_indices": data.draw(lists(faces)),
        "flag": np.arange(faces, dtype="i2"),
        "uv": data.draw(lists(faces)),
    }
    elements = {"face": face, "nothing": {}, "edge": {"a": np.arange(3, dtype="u4")}}
    fields = {axis: np.arange(count, dtype="f4") for axis in AXES}
    cloud = PointCloud(fields, Metadata(elements=elements), {"views": data.draw(lists(count))})
    assert_same_cloud(again(cloud, "ply", encoding), cloud)


@pytest.mark.parametrize("format", ["ply", "pcd", "xyz", "csv", "pts"])
def test_float32_of_every_magnitude_survives_text_in_many_blocks(format):
    xyz = np.random.default_rng(0).integers(0, 2**32, (20_000, 3), np.uint32).view(np.float32)
    cloud = PointCloud.from_xyz(xyz)
    assert_same_columns(again(cloud, format, "ascii").fields, cloud.fields)

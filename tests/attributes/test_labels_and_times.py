"""Labels are those of one real point nearby and cost little where they are coherent; times keep their bound."""

import numpy as np
import pytest
from painted_clouds import pairs, stacked, terrain, with_fields
from scipy.spatial import cKDTree

from pcctool.compression.encoder.attributes.times import Clock
from pcctool.compression.encoder.options import Options
from pcctool.compression.pipeline import encode_cloud

TERRAIN = terrain()


def has_donors(source, encoded, names, tolerances=0):
    """Tell whether each decoded point has the values of one source point that is about as near as any."""
    distances, rows = cKDTree(source.xyz).query(encoded.decoded.xyz, 17)
    same = (abs(stacked(source, names)[rows] - stacked(encoded.decoded, names)[:, None]) <= tolerances).all(axis=2)
    return (same & (distances <= distances[:, :1] + encoded.error * 1.0001)).any(axis=1).all()


@pytest.mark.parametrize("quality", [1, 3, 5])
def test_speckled_labels_stay_real_accurate_and_in_proportion(quality):
    random = np.random.default_rng(quality)
    returns = random.choice([1, 2, 3], len(TERRAIN), p=[0.7, 0.2, 0.1]).astype("u1")
    classes = np.where(random.random(len(TERRAIN)) < 0.02, 7, TERRAIN.fields["classification"]).astype("i4")
    labels = {"class": classes, "returns": returns, "return": (random.integers(6, size=len(TERRAIN)) % returns + 1.5)}
    cloud = with_fields(TERRAIN, "gps_time", **labels)
    encoded = encode_cloud(cloud, Options(quality=quality, verify=True))
    assert has_donors(cloud, encoded, ["gps_time", *labels], [encoded.reports[1].bound, 0, 0, 0])
    onward, back = pairs(cloud, encoded.decoded)
    for name, ours in labels.items():
        theirs, copied = encoded.decoded.fields[name], ours[back]
        assert max((ours != theirs[onward]).sum(), (theirs != copied).sum()) <= 1.25 * (ours != copied[onward]).sum()
        assert all((theirs == value).sum() >= 0.9 * (copied == value).sum() for value in np.unique(ours))
    assert (encoded.decoded.fields["returns"] != returns[back]).any()


def test_coherent_labels_cost_little():
    cloud = with_fields(TERRAIN, "classification", flag=np.ones(len(TERRAIN), bool), side=TERRAIN.xyz[:, 0] > 0)
    sizes = [report.bytes for report in encode_cloud(cloud, Options(quality=2, verify=True)).reports[1:]]
    assert max(sizes) * 8 < 0.1 * len(cloud) and sizes[1] == 2


def test_ids_and_unknown_fields_are_those_of_the_nearest_point():
    random = np.random.default_rng(0)
    odd = np.array([np.nan, -0.0, 0.0, -np.inf], "f4")[random.integers(4, size=len(TERRAIN))]
    fields = {"id": random.integers(2**64, size=len(TERRAIN), dtype="u8"), "uv": TERRAIN.xyz[:, :2], "odd": odd}
    cloud = with_fields(TERRAIN, **fields, extremes=np.where(odd == 0, -(2**63), 2**63 - 1))
    decoded = encode_cloud(cloud, Options(quality=3, verify=True)).decoded
    back = pairs(cloud, decoded)[1]
    assert all(decoded.fields[name].tobytes() == cloud.fields[name][back].tobytes() for name in [*fields, "extremes"])


@pytest.mark.parametrize(
    "times",
    [
        3e8 + np.arange(10_000) * 1e-4,
        np.append(np.arange(5000) * 1e-4, 86_400 + np.arange(5000) * 1e-4),  # two flights, a day apart
        np.append(np.linspace(0, 1, 9998, dtype="f4"), np.array([np.nan, np.inf], "f4")),
        1_700_000_000_000_000_000 + np.arange(10_000, dtype="u8") * 100_000,
        np.iinfo("i4").max - np.arange(10_000, dtype="i4") * 100_000,
    ],
    ids=["gps", "pause", "float32", "nanoseconds", "largest"],
)
def test_times_keep_a_bound_of_about_a_scan_line(times):
    second, finite = (1 if times.dtype.kind == "f" else 1e9), np.isfinite(times)
    for quality, lines in ((1, 3), (5, 0.5)):
        clock = Clock.of(times, quality)
        rounded = clock.rounded(times)
        assert lines / 400 < clock.bound / second <= 1.03 * lines / 100
        assert (np.maximum(rounded, times)[finite] - np.minimum(rounded, times)[finite]).max() <= clock.bound
        assert rounded.dtype == times.dtype and rounded[~finite].tobytes() == times[~finite].tobytes()
        assert times[finite].min() <= rounded[finite].min() < rounded[finite].max() <= times[finite].max()
        assert len(np.unique(rounded)) < 300

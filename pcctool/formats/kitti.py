"""Sweeps as KITTI stores them: float32 values with no header. Nothing in such a file says how many a point has."""

import math
from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import SKIPPED, ColumnNames, WriteOptions
from pcctool.formats.columns import cast_exactly, pack, remaining, truncated, uncertain, unpack
from pcctool.formats.selection import refuse_fields, with_intensity

_KITTI, _NUSCENES = (*AXES, "intensity"), (*AXES, "intensity", "ring")
_SMALLEST, _LARGEST = 1e-15, 1e12  # integers read as floats are far smaller, and other bytes often far larger
_SAMPLE, _STRIDE = 20_000, 2_654_435_761  # a prime, so that the sample falls on every column alike
_OTHER_WIDTHS = (3, 5, 6, 7, 9, 10, 11, 13, 14, 15)
_RIVAL_SHARE = 0.1  # of the pattern of four; the firing order of a LiDAR's beams makes weaker ones
_LEAST_ROWS = 16  # below which shares of values mean nothing


def read(stream: BinaryIO, format: str, names: ColumnNames) -> PointCloud:
    """Read the named columns, or else a KITTI sweep, or a nuScenes one, which has the ring as a fifth value."""
    size = remaining(stream)
    values = np.frombuffer(stream.read(), "<f4", size // 4)
    with np.errstate(invalid="ignore"):
        _check_floats(values[names.index("x") :: len(names)] if names else values[_sample(len(values))])
        names = names or _known_names(values, size)
    if size % (4 * len(names)):
        raise truncated(f"its {size:,} bytes are not a whole number of points of {len(names)} float32 values")
    layout = {name: ("<f4", 4 * at) for at, name in enumerate(names) if name != SKIPPED}
    formats, offsets = zip(*layout.values(), strict=True)
    record = np.dtype({"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": 4 * len(names)})
    return PointCloud(unpack(values.view(record)), Metadata("bin", None if tuple(layout) == _KITTI else "plain"))


def _sample(count: int) -> np.ndarray:
    return np.arange(min(count, _SAMPLE), dtype=np.int64) * _STRIDE % max(count, 1)


def _check_floats(values: np.ndarray) -> None:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) and ((sizes < _SMALLEST).mean() > 0.5 or (sizes > _LARGEST).mean() > 0.1):
        raise PcctoolError("its bytes are not float32 coordinates, but labels or other data; save points as .npy")


def _known_names(values: np.ndarray, size: int) -> tuple[str, ...]:
    if not values.any():
        raise PcctoolError("its bytes are all zero, so it holds no points; export the scan again")
    if size % 20 == 0 and _has_rings(values):
        return _NUSCENES
    if width := _other_width(values):
        raise uncertain(f"its values seem to come {width} to a point, not 4 as in KITTI")
    if size % 16:
        raise uncertain(f"truncated, or not KITTI: its {size:,} bytes are not a whole number of 16-byte points")
    return _KITTI


def _has_rings(values: np.ndarray) -> bool:
    """In a KITTI sweep every fifth value runs through x, y, z and intensity, so they are not all small integers."""
    fifth, sample = values[4::5], values[:4000]
    if len(fifth) < _LEAST_ROWS or (sample == np.rint(sample))[0::5].mean() > 0.5:
        return False
    return bool(((fifth == np.rint(fifth)) & (fifth >= 0) & (fifth < 256)).all())


def _other_width(values: np.ndarray) -> int | str | None:
    """Return how many values a point seems to have, unless that is 4. Columns differ, so values repeat in kind."""
    places = _sample(len(values))
    places = places[np.isfinite(values[places])]
    ranks = [_ranks(values[places]), _ranks(np.abs(values[places]))]

    def pattern(width: int) -> float:
        """Return the ranks' variance between so many columns, which by chance is about 2 for each."""
        counts = np.maximum(np.bincount(places % width, minlength=width), 1)
        return sum(float((np.bincount(places % width, each, width) ** 2 / counts).sum()) for each in ranks)

    rivals = {width: pattern(width) - pattern(math.gcd(width, 4)) - _chance(width) for width in _OTHER_WIDTHS}
    if max(rivals.values()) > max(_RIVAL_SHARE * pattern(4), pattern(4) - pattern(2)):
        return max(rivals, key=lambda width: pattern(width) - _chance(width))
    if pattern(4) < _chance(4) and (values[3::4] < 0).any():  # no pattern at all, and no intensity either
        return "some other number"
    if len(values) >= 8 * _LEAST_ROWS and any(_differ(values[axis::8], values[axis + 4 :: 8]) for axis in (0, 1)):
        return 8
    return None


def _chance(width: int) -> float:
    """Return a pattern that chance all but never makes among so many columns."""
    return 4.0 * width + 50


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, with a mean of 0 and a variance of 1."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts + len(values)) / 2)[inverse]
    return ranks / (ranks.std() or 1) if len(ranks) else ranks


def _differ(even: np.ndarray, odd: np.ndarray) -> bool:
    """Tell whether alternate rows hold different kinds of value. Two beams of a LiDAR differ in range, but not so."""
    shares = []
    for column in (even, odd):
        column = column[:: 1 + len(column) // _SAMPLE]
        if len(column := column[np.isfinite(column) & (column != 0)]) < _LEAST_ROWS:
            return False
        shares.append(np.mean([column == np.rint(column), np.abs(column) <= 1, column < 0], axis=1))
    negative = sorted(share[2] for share in shares)
    return bool(np.abs(shares[0] - shares[1]).max() > 0.6 or (negative[0] == 0 and negative[1] * len(column) > 50))


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write KITTI's four values, with 0 for a missing intensity, or nuScenes' five, or plainly each field."""
    cloud, remarks = with_intensity(cloud), []
    as_it_came = (cloud.meta.format, cloud.meta.encoding, options.fields) == ("bin", "plain", None)
    chosen = options.fields is not None and not cloud.fields.keys() <= set(_KITTI)
    if plain := options.encoding == "plain" or as_it_came or chosen:
        names = tuple(cloud.fields)
    else:
        names = _NUSCENES if cloud.fields.keys() == set(_NUSCENES) else _KITTI
    refuse_fields(cloud, "bin", names, "write PLY or PCD" if plain else "add columns with --encoding plain")
    if names not in (_KITTI, _NUSCENES):
        remarks.append(f"the file does not say what its columns are; read it with --columns {','.join(names)}")
    elif "intensity" not in cloud.fields:
        remarks.append("there is no intensity, so KITTI's fourth value is 0")
    columns = {}
    for name in names:
        column = cloud.fields.get(name, np.zeros(len(cloud), np.float32))
        exact = column.astype(np.float32) if options.float32 else cast_exactly(column, np.float32)
        if exact is None:
            raise PcctoolError(
                f"KITTI files hold float32, which would round {name} ({column.dtype}); "
                "allow that with --float32, or write PLY or PCD"
            )
        columns[name] = exact
    stream.write(pack(columns).data)
    return remarks

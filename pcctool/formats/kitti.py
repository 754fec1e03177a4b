"""KITTI sweeps: float32 x, y, z and intensity, with no header."""

from typing import BinaryIO

import numpy as np

from pcctool.cloud import AXES, Metadata, PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.catalogue import WriteOptions
from pcctool.formats.columns import cast_exactly, pack, remaining, truncated, unpack
from pcctool.formats.selection import refuse_fields, with_intensity

_NAMES = (*AXES, "intensity")
_LARGEST = 1e12  # bytes of anything else, read as floats, are far larger half of the time


def read(stream: BinaryIO, format: str) -> PointCloud:
    """Read a KITTI sweep, or a nuScenes one, which has the ring number as a fifth value."""
    size = remaining(stream)
    values = np.frombuffer(stream.read(), "<f4", size // 4)
    names = (*_NAMES, "ring") if size % 20 == 0 and _has_rings(values) else _NAMES
    if size % (4 * len(names)):
        raise truncated(f"its {size:,} bytes are not a whole number of KITTI points (x, y, z, intensity: 16 bytes)")
    columns = unpack(values.view([(name, "<f4") for name in names]))
    with np.errstate(invalid="ignore"):
        if any(((np.abs(columns[axis]) > _LARGEST) & np.isfinite(columns[axis])).any() for axis in AXES):
            raise PcctoolError("its bytes are not float32 x, y, z and intensity, as in KITTI; save the points as .npy")
    return PointCloud(columns, Metadata("bin"))


def _has_rings(values: np.ndarray) -> bool:
    """In a KITTI sweep every fifth value runs through x, y, z and intensity, so they are not all small integers."""
    fifth, sample = values[4::5], values[:4000]
    with np.errstate(invalid="ignore"):
        whole = sample == np.rint(sample)
        if len(fifth) < 16 or whole[0::5].mean() > 0.5:
            return False
        return bool(((fifth == np.rint(fifth)) & (fifth >= 0) & (fifth < 256)).all())


def write(cloud: PointCloud, stream: BinaryIO, format: str, options: WriteOptions) -> list[str]:
    """Write the four values; a missing intensity is zero."""
    cloud = with_intensity(cloud)
    refuse_fields(cloud, "bin", _NAMES)
    remarks = [] if "intensity" in cloud.fields else ["there is no intensity, so KITTI's fourth value is 0"]
    columns = {}
    for name in _NAMES:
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

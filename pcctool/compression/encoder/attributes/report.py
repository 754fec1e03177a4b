"""The PSNR that is reported for a continuous field, and the check of it on a decoded cloud."""

from __future__ import annotations

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.compression.encoder.attributes.fidelity import MOST_LOSS, Errors, Pairs
from pcctool.compression.encoder.attributes.matching import match_tiles
from pcctool.compression.encoder.attributes.roles import Continuous
from pcctool.compression.encoder.options import FieldReport
from pcctool.compression.encoder.verification import broken
from pcctool.compression.stream import tiles
from pcctool.compression.stream.attributes import parts

TILE_BITS = 18
_AGREEMENT = 0.01  # in dB, between the encoder's PSNR and the check's


def peak_of(cloud: PointCloud, field: Continuous) -> float:
    """Return the signal of a field's PSNR: 1 for normals, white for colour, and otherwise the largest value."""
    if field.method == parts.NORMALS:
        return 1.0
    largest, chunk = 0.0, 1 << TILE_BITS
    for start in range(0, len(cloud), chunk):
        values = field.values(cloud, slice(start, start + chunk))
        largest = float(np.abs(values.compress(field.is_ordinary(values), axis=0)).max(initial=largest))
    whites = (1.0, 255.0, 65535.0) if field.method == parts.COLOUR else ()
    return next((white for white in whites if largest <= white), largest)


def check_fidelity(
    source: PointCloud, decoded: PointCloud, fields: list[Continuous], reports: list[FieldReport]
) -> None:
    """Measure the continuous fields anew, and raise unless they are as good as promised and as reported."""
    if not fields:
        return
    xyz, reported = decoded.xyz, {report.names: report.psnr for report in reports}
    matchings = match_tiles(source, xyz, tiles.split(xyz, 1 << TILE_BITS))
    for field in fields:
        errors = Errors.total(Pairs(source, field, m).errors(field.values(decoded, m.rows)) for m in matchings)
        psnr, claimed = errors.psnrs(peak_of(source, field))[0], reported[field.names]
        if not errors.loss <= MOST_LOSS:
            raise broken(f"{field.names[0]!r} is {errors.loss:.2f} dB below copying from the nearest points")
        if psnr is not None and (claimed is None or psnr < claimed - _AGREEMENT):
            raise broken(f"{field.names[0]!r} has a PSNR of {psnr:.2f} dB, which is less than the encoder measured")

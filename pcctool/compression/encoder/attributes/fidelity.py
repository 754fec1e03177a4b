"""The error of a continuous field, as MPEG measures it: between nearest points, in the worse direction."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.compression.encoder.attributes.matching import Matching
from pcctool.compression.encoder.attributes.roles import Continuous
from pcctool.compression.stream.attributes import parts
from pcctool.compression.stream.attributes.surface import dot

MOST_LOSS = 1.0  # in dB, below copying each decoded point's value from the nearest original point
# Another program may choose otherwise between equally near points. These dB allow for that, the second if all tie.
_MARGIN, _TIE_MARGIN = 0.03, 1.7
# BT.709's Y, Cb and Cr from red, green and blue, scaled so that their squared errors add up as 6 : 1 : 1.
_TO_CHANNELS = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
_TO_CHANNELS *= np.sqrt([[6 / 8], [1 / 8], [1 / 8]])
_NEAREST_SHARE = 0.35  # the weight of a point's nearest original, where each original that it stands for has 1


class Errors(NamedTuple):
    """Sums of squared errors."""

    onward: float  # over the original points
    back: float  # over the decoded points
    copying: float  # over the original points, had the values been copied; the other direction is then 0
    points: int

    @classmethod
    def total(cls, errors: Iterable[Errors]) -> Errors:
        return cls(*map(sum, zip(*errors, strict=True)))

    @property
    def loss(self) -> float:
        """The dB by which the PSNR is below that of copying."""
        if not (worse := max(self.onward, self.back)):
            return -math.inf if self.copying else 0.0
        return 10 * math.log10(worse / self.copying) if self.copying else math.inf

    def psnrs(self, peak: float) -> tuple[float | None, float | None]:
        """Return the PSNR, and that of copying; None where there is no error at all."""
        ours, copying = (
            20 * math.log10(peak) - 10 * math.log10(square / self.points) if square else None
            for square in (max(self.onward, self.back), self.copying)
        )
        return ours, copying


class Pairs:
    """A field's values on both sides of a tile's matching, as channels. Pairs with an exception are left out."""

    def __init__(self, cloud: PointCloud, field: Continuous, matching: Matching) -> None:
        self.method, self.allowed_loss = field.method, MOST_LOSS - _MARGIN - _TIE_MARGIN * matching.ties
        nearest, originals = field.values(cloud, matching.nearest), field.values(cloud, matching.originals)
        self.ordinary = field.is_ordinary(nearest)  # (M,)
        nearest[~self.ordinary] = 0
        kept = np.flatnonzero(field.is_ordinary(originals) & self.ordinary[matching.stand_ins])
        self.stand_ins, originals = matching.stand_ins[kept], originals.take(kept, axis=0)
        known = np.concatenate([nearest.compress(self.ordinary, axis=0), originals])
        self.limits = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        self.nearest, self.originals = self.channels(nearest), self.channels(originals)
        self.copying = _square(self.originals - self.nearest.take(self.stand_ins, axis=0))

    def channels(self, values: np.ndarray) -> np.ndarray:
        """Return (N, components) values in the space in which errors are measured."""
        if self.method != parts.COLOUR:
            return values
        red, green, blue = values.T  # not a matrix product, whose rounding depends on the machine
        return np.stack([r * red + g * green + b * blue for r, g, b in _TO_CHANNELS], axis=1)

    def errors(self, values: np.ndarray) -> Errors:
        """Measure the (M, components) values of the decoded points."""
        channels = self.channels(np.where(self.ordinary[:, None], values, 0))
        onward = _square(self.originals - channels.take(self.stand_ins, axis=0))
        return Errors(onward, _square(self.nearest - channels), self.copying, len(self.originals))

    def unsigned_copying(self) -> float:
        """Return the error of copying normals, if their signs do not matter."""
        return _unsigned_square(self.originals, self.nearest.take(self.stand_ins, axis=0))

    def unsigned_loss(self, normals: np.ndarray) -> float:
        """Return the loss of (M, 3) normals, if their signs do not matter."""
        onward = _unsigned_square(self.originals, normals.take(self.stand_ins, axis=0))
        back = _unsigned_square(self.nearest, normals * self.ordinary[:, None])
        return Errors(onward, back, self.unsigned_copying(), len(self.originals)).loss

    def targets(self, sides: np.ndarray | None = None) -> np.ndarray:
        """Return the (M, channels) values that err least. Normals are first flipped to face `sides`, if given."""
        nearest, originals, count = self.nearest, self.originals, len(self.nearest)
        if sides is not None:
            nearest, originals = facing(nearest, sides), facing(originals, sides.take(self.stand_ins, axis=0))
        sums = np.stack([np.bincount(self.stand_ins, channel, count) for channel in originals.T], axis=1)
        weights = np.bincount(self.stand_ins, minlength=count) + _NEAREST_SHARE
        return (sums + _NEAREST_SHARE * nearest) / weights[:, None]


def facing(normals: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Flip each of (N, 3) normals that points away from its side."""
    return np.where(dot(normals, sides) < 0, -normals, normals)


def _unsigned_square(first: np.ndarray, second: np.ndarray) -> float:
    return _square(facing(first, second) - second)


def _square(differences: np.ndarray) -> float:
    return float(np.square(differences).sum())

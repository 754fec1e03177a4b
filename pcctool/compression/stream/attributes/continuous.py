"""Continuous fields: from the transform's channels to a scalar, a colour or a normal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.attributes.hierarchy import Hierarchy
from pcctool.compression.stream.attributes.surface import surface_normals, unit_vectors
from pcctool.compression.stream.attributes.transform import SCALES, UNGUIDED, Guide, Model, decode_values
from pcctool.compression.stream.columns.scales import from_bits
from pcctool.compression.stream.rounding import nearest_of_type
from pcctool.compression.stream.wire import Reader, damaged

STEPS_AN_OCTAVE = 32
TRUST_STEPS = 15  # stand for full trust in the surface; a byte holds two scales
_MOST_OCTAVES = 200
# Red, green and blue from BT.709's Y, Cb and Cr, which are scaled so that their squared errors add up as 6 : 1 : 1.
TO_RGB = np.array([[1.154701, 0.0, 4.454207], [1.154701, -0.529833, -1.324055], [1.154701, 5.248429, 0.0]])


class Range(NamedTuple):
    """The least and the greatest value of a field, which no decoded value passes."""

    low: float
    high: float


def step_size(code: int) -> float:
    """Return the quantiser's step that a whole number stands for."""
    octave, fraction = divmod(code, STEPS_AN_OCTAVE)
    return math.ldexp(1 + fraction / STEPS_AN_OCTAVE, octave)


def read_scalar_or_colour(reader: Reader, tree: Hierarchy, model: Model, dtypes: list[np.dtype]) -> list[np.ndarray]:
    """Read one column, or red, green and blue."""
    limits = Range(*from_bits(np.array([reader.sint(), reader.sint()]), dtypes[0]).astype(np.float64))
    return as_columns(_read_channels(reader, tree, model, len(dtypes), UNGUIDED), limits, dtypes[0])


def as_columns(channels: np.ndarray, limits: Range, dtype: np.dtype) -> list[np.ndarray]:
    """Return the columns of (N, 1) or (N, 3) float64 channels, which count from the least value."""
    first, *others = channels.T
    columns = [y * first + cb * others[0] + cr * others[1] for y, cb, cr in TO_RGB] if others else [first]
    clipped = (np.minimum(np.maximum(column, 0) + limits.low, limits.high) for column in columns)
    return [nearest_of_type(column + 0.0, dtype) for column in clipped]  # machines differ on which zero is the greater


def read_normals(reader: Reader, tree: Hierarchy, model: Model, dtype: np.dtype) -> list[np.ndarray]:
    """Read the three columns of unit normals."""
    trust = np.array([divmod(byte, TRUST_STEPS + 1) for byte in reader.raw(SCALES // 2)]).ravel()
    return as_normals(_read_channels(reader, tree, model, 3, Guide(surface_normals(tree), trust)), dtype)


def guide_in_steps(guide: Guide, step: float) -> Guide:
    """Turn a trust that is in TRUST_STEPS into the factor that the transform wants."""
    return guide._replace(trust=(guide.trust / (TRUST_STEPS * step)).astype(np.float32))


def as_normals(vectors: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Return the columns of (N, 3) vectors at unit length."""
    return [nearest_of_type(column, dtype) for column in unit_vectors(vectors).T]


def _read_channels(reader: Reader, tree: Hierarchy, model: Model, count: int, guide: Guide) -> np.ndarray:
    code, root = reader.sint(), np.array([reader.sint() for _ in range(count)])
    if abs(code) > _MOST_OCTAVES * STEPS_AN_OCTAVE:
        raise damaged("a quantiser's step is out of range")
    step = step_size(code)
    return decode_values(reader.blob(), tree, model, root, guide_in_steps(guide, step)).astype(np.float64) * step

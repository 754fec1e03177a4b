"""Finding the scale that a column's values lie on."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.columns.scales import BITS, DECADES, DECIMAL, DIGITS, FLOAT, LINEAR, UNITY, Scale

_SAMPLE_ROWS = 400


def detect_scale(values: np.ndarray, known: Scale | None = None) -> Scale:
    """Return the coarsest scale that nearly all of the values lie on. `known` is tried first."""
    if values.dtype.kind != "f" or values.itemsize < 4:
        return _strided(Scale(BITS), _sample(values))
    sample = _sample(values)
    sample = sample[~Scale(FLOAT).holes(sample)]
    if len(sample) == 0:
        return Scale(BITS)
    if known is not None and _misses(known, sample) < 0.02:
        return known
    found = [scale for scale in (_fixed_point(sample), _significant(sample)) if scale is not None]
    if len(found) == 2:
        fixed, digits = found
        spacings = DECADES[np.searchsorted(DECADES, np.abs(sample), "right") - 1] / 10.0 ** (digits.digits - 1)
        found = [fixed if np.log2(spacings / fixed.spacing).mean() < 0.2 else digits]
    return found[0] if found else Scale(FLOAT)


def _sample(values: np.ndarray) -> np.ndarray:
    """Return rows from all over a column. Evenly spaced ones would give a counter a false step."""
    gap = len(values) // _SAMPLE_ROWS + 1
    rows = np.arange(len(values) // gap)
    return values[rows * gap + (rows * 0x9E3779B1 >> 16) % gap]


def _misses(scale: Scale, sample: np.ndarray) -> float:
    return np.count_nonzero(scale.values(scale.indices(sample), sample.dtype) != sample) / len(sample)


def _strided(scale: Scale, sample: np.ndarray) -> Scale:
    steps = scale.indices(sample)
    stride = int(np.gcd.reduce(steps - steps[:1]))
    return scale._replace(stride=stride, phase=int(steps[0]) % stride) if 1 < stride < 2**32 else scale


def _fixed_point(sample: np.ndarray) -> Scale | None:
    """Find a decimal step, then the way of computing its multiples that the file's writer most likely used."""
    exact = sample.astype(np.float64)
    middle = float(exact[len(exact) // 2])
    noise = np.spacing(np.abs(sample)).astype(np.float64)
    noise += noise[len(exact) // 2] + (1e-9 if sample.itemsize == 8 else 0)
    powers = DECADES[UNITY : UNITY + 10, None]
    scaled = (exact - middle) * powers
    fits = (np.abs(scaled - np.rint(scaled)) <= np.minimum(noise * powers, 0.3)).mean(axis=1) > 0.97
    digits = int(fits.argmax())
    if not fits[digits] or np.median(noise) * powers[digits, 0] > 0.6:
        return None
    decimal = _strided(Scale(DECIMAL, digits=digits), sample)
    if _misses(decimal, sample) < 0.02:
        return decimal
    offsets = [0.0, *(float(np.floor(exact.min() / unit) * unit) for unit in (1, 1e3, 1e5)), middle]
    ways = [decimal, *(_strided(Scale(LINEAR, step=1 / powers[digits, 0], offset=at), sample) for at in offsets)]
    return min(ways, key=lambda scale: _misses(scale, sample))


def _significant(sample: np.ndarray) -> Scale | None:
    scales = (Scale(DIGITS, digits=digits) for digits in range(4, 8 if sample.itemsize == 4 else 13))
    return next((s for s in scales if _misses(s, sample[::16]) < 0.1 and _misses(s, sample) < 0.02), None)

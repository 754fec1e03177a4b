"""A small network that predicts bits and keeps learning while it codes, with the same result on every machine.

It has two hidden layers and one output per kind of binary decision. Its input is a list of (row, value) pairs, so that
what is absent costs nothing. All its weights are one flat float32 array.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.runtime.lanes import (
    Vector,
    exceeds,
    f32,
    fill,
    i64,
    inlined,
    load,
    positive_lanes,
    store,
    total,
    trailing_zeros,
    vmax,
)

WIDE, NARROW = 64, 64  # units of the first and second hidden layer
OUTPUTS = 272
# Where each part starts in the weights. The first layer, WIDE weights for each input row, comes last.
SECOND = 0
SECOND_BIAS = SECOND + WIDE * NARROW
OUTPUT = SECOND_BIAS + NARROW
OUTPUT_BIAS = OUTPUT + OUTPUTS * NARROW
FIRST = OUTPUT_BIAS + OUTPUTS
# Where each part starts in the working array.
_SECOND_UNITS, _SECOND_ERROR, _FIRST_ERROR, WORK = WIDE, WIDE + NARROW, WIDE + 2 * NARROW, 2 * WIDE + 2 * NARROW

_STEPS, _REACH = 64, 11  # the logistic function is a table with this many entries per unit, from -_REACH to _REACH
_ODDS = np.cumprod([1.6701700790245659e-05] + [1.0157477085866857] * (2 * _REACH * _STEPS))  # exp(-11), exp(1 / 64)
CHANCES = np.rint(65536 * _ODDS / (1 + _ODDS)).clip(1, 65535).astype(np.int32)


class Inputs(NamedTuple):
    """Room for a list of inputs."""

    rows: np.ndarray  # of the first layer
    values: np.ndarray  # float32


@inlined
def forward(weights: np.ndarray, rows: np.ndarray, values: np.ndarray, count: int, work: np.ndarray) -> None:
    """Compute the hidden layers from the first `count` inputs."""
    first = fill(0, WIDE)
    for k in range(count):
        first += load(weights, FIRST + rows[k] * WIDE, WIDE) * values[k]
    store(work, 0, vmax(first, 0))
    second = load(weights, SECOND_BIAS, NARROW)
    for base in range(0, WIDE, 32):
        active = positive_lanes(load(work, base, 32))
        while active:
            unit = base + trailing_zeros(active)
            active &= active - 1
            second += load(weights, SECOND + unit * NARROW, NARROW) * work[unit]
    store(work, _SECOND_UNITS, vmax(second, 0))
    store(work, _SECOND_ERROR, fill(0, NARROW))


@inlined
def predict(weights: np.ndarray, work: np.ndarray, output: int) -> int:
    """Return the chance, out of 65536, that the decision of this output is 1."""
    logit = total(load(weights, OUTPUT + output * NARROW, NARROW) * load(work, _SECOND_UNITS, NARROW))
    place = (logit + weights[OUTPUT_BIAS + output]) * f32(_STEPS) + f32(_REACH * _STEPS + 0.5)
    return CHANCES[i64(min(place, len(CHANCES) - 1)) if place > 0 else 0]


@inlined
def _add(weights: np.ndarray, offset: int, change: Vector) -> None:
    store(weights, offset, load(weights, offset, NARROW) + change)


@inlined
def learn_output(
    weights: np.ndarray, learned: np.ndarray, work: np.ndarray, output: int, error: float, rate: float
) -> None:
    """Add a step down the gradient of one decision to `learned`, which is `weights` itself while coding."""
    _add(work, _SECOND_ERROR, load(weights, OUTPUT + output * NARROW, NARROW) * error)
    _add(learned, OUTPUT + output * NARROW, load(work, _SECOND_UNITS, NARROW) * (error * rate))
    learned[OUTPUT_BIAS + output] += error * rate


@inlined
def learn_hidden(
    weights: np.ndarray,
    learned: np.ndarray,
    inputs: Inputs,
    count: int,
    work: np.ndarray,
    first_rate: float,
    second_rate: float,
) -> None:
    """Do the same for both hidden layers, for all decisions since `forward`."""
    error = load(work, _SECOND_ERROR, NARROW) * exceeds(load(work, _SECOND_UNITS, NARROW), 0)
    store(work, _FIRST_ERROR, fill(0, WIDE))
    for base in range(0, WIDE, 32):
        active = positive_lanes(load(work, base, 32))
        while active:
            unit = base + trailing_zeros(active)
            active &= active - 1
            work[_FIRST_ERROR + unit] = total(load(weights, SECOND + unit * NARROW, NARROW) * error)
            _add(learned, SECOND + unit * NARROW, error * (work[unit] * second_rate))
    _add(learned, SECOND_BIAS, error * second_rate)
    step = load(work, _FIRST_ERROR, WIDE) * first_rate
    for k in range(count):
        offset = FIRST + inputs.rows[k] * WIDE
        store(learned, offset, load(learned, offset, WIDE) + step * inputs.values[k])

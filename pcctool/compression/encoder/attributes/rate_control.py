"""Finding the coarsest step of the quantiser at which a field still loses no more than it may."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcctool.compression.stream.attributes.continuous import STEPS_AN_OCTAVE

_TOLERANCE = 0.06  # the dB of the allowed loss that may stay unused
FIRST_STEP = 3.5  # times the RMS error of copying
_FINEST_OCTAVES = 5  # below the first step
_SLOPES = 0.4, 1.3, 4.0  # the least, usual and greatest dB that an octave of the step loses
_USUAL_TRIALS, _MOST_TRIALS = 6, 12
_NEGLIGIBLE_BYTES = 24


class Trial(NamedTuple):
    """A field coded with one step."""

    data: bytes
    columns: list[np.ndarray]  # what it decodes to
    loss: float


def _step_code(step: float) -> int:
    """Return the whole number that stands for about this step."""
    fraction, exponent = math.frexp(step)
    return (exponent - 2) * STEPS_AN_OCTAVE + round(2 * fraction * STEPS_AN_OCTAVE)


def search(attempt: Callable[[int], Trial], copying_error: float, allowed_loss: float) -> Trial | None:
    """Return the smallest of a few trials that is good enough, if any is. `attempt` takes a step's code."""
    code = _step_code(FIRST_STEP * copying_error)
    finest = code - _FINEST_OCTAVES * STEPS_AN_OCTAVE
    best, previous, slope = None, None, _SLOPES[1]
    passed, failed = finest - 1, math.inf  # the codes between which the answer lies
    for number in range(1, _MOST_TRIALS + 1):
        trial = attempt(code)
        if trial.loss <= allowed_loss:
            passed, best = code, trial if best is None or len(trial.data) < len(best.data) else best
            if trial.loss >= allowed_loss - _TOLERANCE or len(trial.data) <= _NEGLIGIBLE_BYTES:
                break
        else:
            failed = code
        if failed - passed <= 1 or (best and number >= _USUAL_TRIALS):
            break
        loss = min(max(trial.loss, -20), 20)
        if previous:
            slope = min(max((loss - previous[1]) * STEPS_AN_OCTAVE / (code - previous[0]), _SLOPES[0]), _SLOPES[2])
        previous, octaves = (code, loss), min(max((allowed_loss - _TOLERANCE / 2 - loss) / slope, -2), 1.5)
        code = int(min(max(code + round(octaves * STEPS_AN_OCTAVE), passed + 1), failed - 1))
    return best

"""The likely box of a vehicle in a sweep. One seen from behind shows nothing of its length, but its kind tells it."""

import numpy as np

from pcctool.completion.prepare.axes import find_axes
from pcctool.completion.prepare.frame import evened
from pcctool.completion.scan import Hints
from pcctool.formats.boxes import Box

_USUAL_SIZES = {"car": (2.3, 1.0, 0.75), "truck": (4.2, 1.4, 1.6)}  # in sensor heights of about 1.8 m
_WIDEST = 1.3  # times the usual width; a side that is seen to be longer is the length
_SEEN_WHOLE = 0.8  # of its usual size: a side that is seen to be this long is taken as it is
_MARGIN = 1.03


def vehicle_box(points: np.ndarray, hints: Hints, sensor_height: float) -> Box | None:
    """Return the box of a car or truck (N, 3) whose sensor, up and support are known, grown away from the sensor."""
    sensor, up, ground, _, label = hints
    if label not in _USUAL_SIZES or sensor is None or up is None or ground is None:
        return None
    usual = sensor_height * np.array(_USUAL_SIZES[label])
    level = find_axes(evened(points, np.random.default_rng(0)), up)[1:]
    spans, sight = np.ptp(points @ level.T, axis=0), level @ (points.mean(axis=0) - sensor)
    along = spans.argmax() if spans.max() > _WIDEST * usual[1] else np.abs(sight).argmax()
    front = level[along] * (1 if sight[along] > 0 else -1)
    axes = np.stack([front, np.cross(up, front), up])

    local = (points - sensor) @ axes.T
    low, high = local.min(axis=0), local.max(axis=0)
    low[2] = ground - sensor @ up
    lacking = np.where(high - low < _SEEN_WHOLE * usual, usual - (high - low), 0)
    upward = np.where(low > 0, 1, np.where(high < 0, 0, 0.5))  # the share of it that goes to the high side
    upward[2] = 1
    low, high = low - (1 - upward) * lacking, high + upward * lacking
    return Box(sensor + (low + high) / 2 @ axes, axes, _MARGIN * (high - low))

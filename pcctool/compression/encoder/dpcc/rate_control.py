"""Quality control: find the voxel size at which a scan's error meets the aim of a quality level."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcctool.compression.encoder.dpcc.analysis import Tuning
from pcctool.compression.encoder.dpcc.encoding import encode_at
from pcctool.compression.encoder.sampling import sample_cubes
from pcctool.compression.stream.dpcc.network import Network
from pcctool.compression.stream.dpcc.payload import MAX_CELL, Encoding, most_points
from pcctool.errors import PcctoolError
from pcctool.ops.neighbours import NeighbourIndex, median_spacing

Rounding = Callable[[np.ndarray], np.ndarray]  # from (M, 3) points to the nearest that the output can hold

AIMS = {1: 3.0, 2: 2.0, 3: 1.3, 4: 0.8, 5: 0.5}  # D1 error over the median spacing
NARROW_QUALITY = 5  # with about a voxel for each point, the narrow network is as good as the wide one, and quicker
_FIRST_SIZES = {1: 14.0, 2: 9.0, 3: 5.0, 4: 2.4, 5: 1.3}  # of a voxel, in spacings
_SMALLEST, _LARGEST = 0.5, 32.0
_TUNING = Tuning(latent_price=0.5, pruning=0.6, balance=0.4)
_BALANCES = (0.3, 0.75)
_TOLERANCE = 0.05
_USUAL_TRIALS, _MOST_TRIALS = 4, 12
_QUERIES_AT_ONCE = 1 << 21  # bounds the memory of a search


class Trial(NamedTuple):
    """An encoding and what it decodes to."""

    encoding: Encoding
    xyz: np.ndarray  # (M, 3)
    errors: tuple[float, float]  # RMS distances from original to decoded points, and back


class _Goal(NamedTuple):
    """What stays the same from trial to trial."""

    network: Network
    stored: Rounding
    spacing: float
    aim: float  # the D1 error to reach
    patience: int  # after so many trials, an error below the aim will do


def encode_to_quality(network: Network, xyz: np.ndarray, quality: int, stored: Rounding) -> Trial:
    """Encode finite (N, 3) float64 points. Settings are found on a sample and checked on the whole."""
    spacing = _spacing(xyz)
    aim, size, tuning = AIMS[quality] * spacing, _FIRST_SIZES[quality], _TUNING
    if np.abs(stored(probes := xyz[:: len(xyz) // 1000 + 1] + aim * 0.37) - probes).max() < aim / 50:
        stored = np.asarray  # too fine to matter, so spare the copies
    goal = _Goal(network, stored, spacing, aim, _USUAL_TRIALS)
    enough = max(int(12_000 * size**0.9), len(xyz) // 32)  # a poor sample costs another trial on the whole
    if size < 1.5 and _on_lattice(xyz, spacing):  # any size near the lattice's own would beat against it
        size, goal = 1.0, goal._replace(patience=1)
    elif len(sample := sample_cubes(xyz, 16 * size * spacing, enough)) < len(xyz) / 2:
        size, tuning = _search(goal, sample, size, tuning)[1:]
    trial = _search(goal, xyz, size, tuning)[0]
    if len(trial.xyz) > most_points(len(trial.encoding.skeleton)):
        raise PcctoolError("millions of its points lie in a few places; use --max-error, or remove the duplicates")
    return trial


def _search(goal: _Goal, xyz: np.ndarray, size: float, tuning: Tuning) -> tuple[Trial, float, Tuning]:
    """Return the best of a few trials, and the size and tuning that should be nearer to the aim still.

    The error jumps about with the size, as walls and floors fall on or between voxels, so the last is not always best.
    """
    network, stored, spacing, aim, patience = goal
    best, slope, previous, attempt = None, 0.8, None, 0
    while True:
        attempt += 1
        encoding, decoded = encode_at(network, xyz, spacing, size, tuning)
        onward, back = _errors(xyz, stored(decoded))
        miss, tilt = math.log(max(onward, back, aim / 99) / aim), math.log((onward + aim / 99) / (back + aim / 99))
        rank = miss > _TOLERANCE, abs(miss)
        if best is None or rank < best[0]:
            best = rank, encoding, (onward, back)
        (too_coarse, _), chosen, errors = best
        balanced = abs(tilt) < 0.1 or tuning.balance in _BALANCES or attempt > 1
        patience_over = attempt >= patience or size == _LARGEST

        if previous and abs(step := math.log(size / previous[0])) > 0.05:
            slope = min(max((miss - previous[1]) / step, 0.5), 1.2)
        previous = size, miss
        size = min(max(size * math.exp(-miss / slope), size / 3, _SMALLEST), size * 2, _LARGEST)
        tuning = tuning._replace(balance=min(max(tuning.balance + 2 * tilt, _BALANCES[0]), _BALANCES[1]))
        if (abs(miss) < _TOLERANCE and balanced) or (patience_over and not too_coarse) or attempt == _MOST_TRIALS:
            return Trial(chosen, decoded if chosen is encoding else chosen.points(network), errors), size, tuning
        del encoding, chosen, decoded  # memory holds one trial's points at a time


def _on_lattice(xyz: np.ndarray, spacing: float) -> bool:
    """Tell whether the points are voxels already, one spacing apart."""
    steps = (xyz[:: len(xyz) // 1000 + 1] - xyz[0]) / spacing
    return bool(np.abs(steps - np.rint(steps)).max() < 0.05)


def _spacing(xyz: np.ndarray) -> float:
    """Return the median spacing or, if all points coincide, a length near their last digits."""
    reach = max(float(xyz.max()), -float(xyz.min()))
    spacing = (median_spacing(xyz) if reach < 1e150 else 0) or max(reach * 8 / MAX_CELL, 1e-150)
    if reach >= 1e150 or reach / spacing > MAX_CELL / 4:
        raise PcctoolError(
            f"a coordinate of {reach:.3g} is too large for the spacing of its points; "
            "remove such outliers, or encode without --quality"
        )
    return spacing


def _errors(xyz: np.ndarray, decoded: np.ndarray) -> tuple[float, float]:
    return _rms_distance(xyz, decoded), _rms_distance(decoded, xyz)


def _rms_distance(points: np.ndarray, others: np.ndarray) -> float:
    index, chunks = NeighbourIndex(others), np.array_split(points, len(points) // _QUERIES_AT_ONCE + 1)
    return math.sqrt(sum(np.square(index.query(chunk)[0]).sum() for chunk in chunks) / len(points))

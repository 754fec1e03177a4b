"""Coding a tile's scalar, colour or normals with loss."""

from __future__ import annotations

import math

import numpy as np

from pcctool.compression.encoder.attributes.fidelity import Pairs
from pcctool.compression.encoder.attributes.matching import nearest_rows
from pcctool.compression.encoder.attributes.quantiser import Pass
from pcctool.compression.encoder.attributes.rate_control import Trial, search, step_code
from pcctool.compression.stream.attributes import continuous, parts
from pcctool.compression.stream.attributes.continuous import SHARES, Range
from pcctool.compression.stream.attributes.parts import Tile
from pcctool.compression.stream.attributes.surface import facing, surface_normals, unit_vectors
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.rounding import nearest_of_type
from pcctool.compression.stream.wire import Writer

_FINEST_ERROR = 2.0**-14  # of a field's range; float32 cannot carry the transform much further
_NARROWEST_RANGE = 1e-30
_COARSE_STEP = 8.0  # of the field that only tells the normals' side; a patch of some 50 points can turn it
_SMOOTHINGS = (2, 6, 20, 60)


def encode_continuous(tile: Tile, pairs: Pairs, dtype: np.dtype) -> Trial | None:
    """Return the field at the least size that is good enough, or None if it has to be copied."""
    span = pairs.limits[1] - pairs.limits[0]
    error = math.sqrt(pairs.copying / max(len(pairs.originals), 1))
    if span < _NARROWEST_RANGE or error <= _FINEST_ERROR * span:
        return None
    if pairs.method == parts.NORMALS:
        return _encode_normals(tile, pairs, dtype)
    ends = nearest_of_type(np.array(pairs.limits), dtype)
    limits = Range(*ends.astype(np.float64))
    targets = _filled(tile, pairs, pairs.targets()) - pairs.channels(np.full((1, pairs.nearest.shape[1]), limits.low))

    def attempt(code: int) -> Trial:
        writer = Writer().sint(to_bits(ends)[0]).sint(to_bits(ends)[1])
        columns = continuous.as_columns(_write_channels(writer, tile, targets, code), limits, dtype)
        return Trial(writer.getvalue(), columns, pairs.errors(np.stack(columns, 1, dtype=np.float64)).loss)

    return search(attempt, error)


def _encode_normals(tile: Tile, pairs: Pairs, dtype: np.dtype) -> Trial | None:
    """Code normals so that they are good enough both as they point and as lines, whose signs do not matter."""
    opening, targets = Writer(), _filled(tile, pairs, pairs.targets())
    coarse = _write_channels(opening, tile, targets, step_code(_COARSE_STEP))
    smoothing, share, predicted = _best_prediction(tile, coarse, targets)
    opening.uint(smoothing).uint(share)
    # Where neighbours disagree on the sign, copying errs so much that they may all take the predicted side.
    flipped = unit_vectors(_filled(tile, pairs, pairs.targets(sides=predicted)))
    targets = flipped if pairs.errors(flipped).loss <= 0 else unit_vectors(targets)

    def attempt(code: int) -> Trial:
        writer = Writer().raw(opening.getvalue())
        columns = continuous.as_normals(predicted + _write_channels(writer, tile, targets - predicted, code), dtype)
        normals = np.stack(columns, 1, dtype=np.float64)
        return Trial(writer.getvalue(), columns, max(pairs.errors(normals).loss, pairs.unsigned_loss(normals)))

    copied = pairs.nearest.take(pairs.stand_ins, axis=0)
    error = math.sqrt(np.square(facing(pairs.originals, copied) - copied).sum() / len(copied))
    return search(attempt, error) if error > _FINEST_ERROR else None


def _best_prediction(tile: Tile, coarse: np.ndarray, targets: np.ndarray) -> tuple[int, int, np.ndarray]:
    """Return the smoothing of the surface and its share that predict the normals best, and that prediction."""
    sample = slice(None, None, len(targets) // 5000 + 1)
    best = None
    for smoothing in _SMOOTHINGS:
        surface = surface_normals(tile.tree, smoothing)
        faced = facing(surface[sample], coarse[sample])
        for share in range(0, SHARES + 1, 2):
            guess = continuous.blend(faced, coarse[sample], share)
            miss = float(np.square(facing(targets[sample], guess) - guess).sum())
            if best is None or miss < best[0]:
                best = miss, smoothing, share, surface
    assert best is not None
    _, smoothing, share, surface = best
    return smoothing, share, continuous.blend(facing(surface, coarse), coarse, share)


def _filled(tile: Tile, pairs: Pairs, targets: np.ndarray) -> np.ndarray:
    """Give the points whose values will be exceptions the target of the nearest other point, which costs least."""
    if not pairs.ordinary.all():
        points = tile.anchors(0).astype(np.float64)
        targets[~pairs.ordinary] = targets[pairs.ordinary][
            nearest_rows(points[~pairs.ordinary], points[pairs.ordinary])
        ]
    return targets


def _write_channels(writer: Writer, tile: Tile, values: np.ndarray, code: int) -> np.ndarray:
    """Append (M, channels) values with the step of this code, and return what they decode to."""
    step = continuous.step_size(code)
    coding = Pass(tile.tree, tile.model, values / step)
    data, decoded = coding.finish()
    for number in (code, *coding.root):
        writer.sint(number)
    writer.blob(data)
    return decoded.astype(np.float64) * step

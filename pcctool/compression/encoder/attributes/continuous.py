"""Coding a tile's scalar, colour or normals with loss."""

from __future__ import annotations

import math

import numpy as np

from pcctool.compression.encoder.attributes.copies import label_pieces
from pcctool.compression.encoder.attributes.fidelity import Pairs, facing
from pcctool.compression.encoder.attributes.matching import nearest_rows
from pcctool.compression.encoder.attributes.quantiser import Pass
from pcctool.compression.encoder.attributes.rate_control import FIRST_STEP, Trial, search
from pcctool.compression.stream.attributes import continuous, parts
from pcctool.compression.stream.attributes.continuous import TRUST_STEPS, Range
from pcctool.compression.stream.attributes.parts import Tile
from pcctool.compression.stream.attributes.surface import dot, surface_normals, unit_vectors
from pcctool.compression.stream.attributes.transform import SCALES, UNGUIDED, Guide
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.rounding import nearest_of_type
from pcctool.compression.stream.wire import Writer

_FINEST_ERROR = 2.0**-14  # of a field's range; float32 cannot carry the transform much further
_NARROWEST_RANGE = 1e-30
_UNORIENTED = 1.5  # normals are so if their signs multiply the squared error of copying by more
_SIDES = (0.9, 0.3, 0.3), (-0.3, 0.9, 0.3), (0.3, -0.3, 0.9)  # near the axes, but so that no wall is edge-on
_TRUST_ROUNDS = 2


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

    return search(attempt, error, pairs.allowed_loss)


def _encode_normals(tile: Tile, pairs: Pairs, dtype: np.dtype) -> Trial | None:
    """Code normals as they point or, if neighbours disagree on the sign, as lines with a label that flips them."""
    targets, flips, flip_bytes = _filled(tile, pairs, pairs.targets()), np.zeros(len(pairs.nearest), bool), b""
    if unoriented := pairs.copying > _UNORIENTED * pairs.unsigned_copying():
        sides = _coherent_sides(tile, _filled(tile, pairs, pairs.nearest.copy()))
        lines = _filled(tile, pairs, pairs.targets(sides))
        flips, targets = dot(lines, targets)[:, 0] < 0, lines
        flip_bytes = label_pieces(tile, [flips.view(np.uint8)])[0]
    error = math.sqrt((pairs.unsigned_copying() if unoriented else pairs.copying) / len(pairs.originals))
    if error <= _FINEST_ERROR:
        return None
    targets = unit_vectors(targets)
    guide = _fitted_guide(tile, targets, FIRST_STEP * error)

    def attempt(code: int) -> Trial:
        writer = Writer().raw(bytes((guide.trust[::2] * (TRUST_STEPS + 1) + guide.trust[1::2]).tolist()))
        columns = continuous.as_normals(_write_channels(writer, tile, targets, code, guide), dtype)
        columns = [np.where(flips, -column, column) for column in columns]
        normals = np.stack(columns, 1, dtype=np.float64)
        loss = max(pairs.errors(normals).loss, pairs.unsigned_loss(normals) if unoriented else -math.inf)
        return Trial(writer.raw(flip_bytes).getvalue(), columns, loss)

    return search(attempt, error, pairs.allowed_loss)


def _coherent_sides(tile: Tile, normals: np.ndarray) -> np.ndarray:
    """Flip (M, 3) normals so that few neighbours disagree: towards an axis, towards the middle, or not at all."""
    points, order = tile.anchors(0).astype(np.float64), tile.order()
    neighbours = np.empty_like(order.rows)
    neighbours[order.rows] = order.rows[order.voters[:, 0]]
    towards = [np.array([axis]) for axis in _SIDES] + [tile.tree.centres[:1, :3] - points, normals]
    choices = (facing(normals, side) for side in towards)
    return max(choices, key=lambda faced: dot(faced, faced.take(neighbours, axis=0)).sum())


def _fitted_guide(tile: Tile, targets: np.ndarray, step: float) -> Guide:
    """Return the surface's normals, and by weighted least squares the trust that they deserve, in TRUST_STEPS."""
    guide = Guide(surface_normals(tile.tree), np.zeros(SCALES, np.int64))
    for _ in range(_TRUST_ROUNDS):
        coding = Pass(tile.tree, tile.model, targets / step, continuous.guide_in_steps(guide, step))
        coding.finish()
        change = TRUST_STEPS * step * coding.hints[:, 0] / (coding.hints[:, 1] + step * step)
        guide = guide._replace(trust=np.rint(guide.trust + change).clip(0, TRUST_STEPS).astype(np.int64))
    return guide


def _filled(tile: Tile, pairs: Pairs, targets: np.ndarray) -> np.ndarray:
    """Give the points whose values will be exceptions the target of the nearest other point, which costs least."""
    if not pairs.ordinary.all():
        points = tile.anchors(0).astype(np.float64)
        targets[~pairs.ordinary] = targets[pairs.ordinary][
            nearest_rows(points[~pairs.ordinary], points[pairs.ordinary])
        ]
    return targets


def _write_channels(writer: Writer, tile: Tile, values: np.ndarray, code: int, guide: Guide = UNGUIDED) -> np.ndarray:
    """Append (M, channels) values with the step of this code, and return what they decode to."""
    step = continuous.step_size(code)
    coding = Pass(tile.tree, tile.model, values / step, continuous.guide_in_steps(guide, step))
    data, decoded = coding.finish()
    for number in (code, *coding.root):
        writer.sint(number)
    writer.blob(data)
    return decoded.astype(np.float64) * step

"""From what a network predicts of one object to its new points, its mesh and its line in the report."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.prepare.outliers import MOST_POINTS
from pcctool.completion.scan import Hints, Scan
from pcctool.completion.scenes.target import LeftAlone, Source, Target, box_around
from pcctool.completion.surface.closed import ClosedSurface, Measured
from pcctool.completion.surface.field import Field
from pcctool.completion.surface.mesh import Mesh
from pcctool.completion.surface.points import NewPoints
from pcctool.formats.boxes import Box
from pcctool.ops.neighbours import distinct_rows

_LEAST_AGREEMENT = 0.7  # in a scene: the share of a thing's points that must lie on the predicted surface
_LEAST_CONFIDENCE = 0.3  # and the mean confidence of its new points
_LEAST_POSSIBLE = 0.5  # and the share of them that are where the sensor did not see through
_MOST_GUESSED = 2.5  # and, unless its kind is known, their number for each measured one


class Completed(NamedTuple):
    target: Target
    new: NewPoints
    mesh: Mesh | None  # if one was wanted
    box: Box


def measured_points(source: Source, target: Target, generated: np.ndarray, corners: np.ndarray) -> Measured:
    """Return all of a target's points within the lattice's `corners`; the network saw a sample if there are many."""
    scan, (low, high) = target.scan, (corners.min(axis=0), corners.max(axis=0))
    generated = generated[((generated >= low) & (generated <= high)).all(axis=1)]
    if len(target.rows) <= MOST_POINTS:
        return Measured(scan.points, scan.normals, generated)
    points = source.xyz[target.rows]
    within = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
    rows = target.rows[within[distinct_rows(points[within])]]
    whole = source.scan(rows, scan.hints)
    return Measured(whole.points, whole.normals, generated)


def from_field(target: Target, surface: ClosedSurface, new: NewPoints, *, mesh: bool) -> Completed | LeftAlone:
    whole, hints, possible = surface.in_scan(), target.scan.hints, _possible(target, new)
    reason: str | None = "no surface was found"
    if len(whole.faces):
        box = hints.box or box_around(whole.vertices, hints.up, surface.field.frame.axes)
        reason = _objection(target, surface, new, possible, mesh=mesh) if target.doubtful else None
    if not reason:
        return Completed(target, new.take(possible), whole if mesh else None, box)
    box = hints.box or box_around(target.scan.points, hints.up)
    return LeftAlone(target.number, target.label, box, len(target.rows), reason)


def _objection(
    target: Target, surface: ClosedSurface, new: NewPoints, possible: np.ndarray, *, mesh: bool
) -> str | None:
    if surface.agreement() < _LEAST_AGREEMENT:
        return "not recognised as an object"
    if not len(new.points):
        return None if mesh else "nothing is missing"
    if new.confidence.mean() < _LEAST_CONFIDENCE:
        return "not recognised as an object"
    if not target.label and possible.sum() > _MOST_GUESSED * len(target.shown):
        return "too little of it was seen"
    return "the sensor saw through its predicted shape" if possible.mean() < _LEAST_POSSIBLE else None


def from_points(target: Target, new: NewPoints) -> Completed:
    new, scan = new.take(_possible(target, new)), target.scan
    return Completed(
        target, new, None, scan.hints.box or box_around(np.concatenate([scan.points, new.points]), scan.hints.up)
    )


def with_points(scan: Scan, new: NewPoints) -> Scan:
    """Return the whole scan that a network of points has made, for the shipped network to close."""
    return Scan(np.concatenate([scan.points, new.points]), scan.rng, Hints(up=scan.hints.up, label=scan.hints.label))


def lattice_corners(field: Field) -> np.ndarray:
    return field.frame.to_scan(np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(field.distances.shape) - 1))


def _possible(target: Target, new: NewPoints) -> np.ndarray:
    return target.allows(new.points) if target.allows else np.ones(len(new.points), bool)

"""A scan's candidate mirror planes, each with the clues by which the network judges it."""

from typing import NamedTuple

import numpy as np

from pcctool.completion.symmetry.evidence import Evidence, clearance, evidence_of, near_row
from pcctool.completion.symmetry.planes import APART, CANDIDATES, candidate_planes, image, misfit
from pcctool.runtime.jit import jit

_TALLIES = 14
CLUES = _TALLIES + 8  # the first is the root of the share of images that lie off the scan
_PROBES = 500
_LEAST_POINTS = 60  # fewer show no symmetry
_CLOSE, _LOOSE, _FAR = 0.004, 0.012, 0.04  # of the scan's diameter


class Mirrors(NamedTuple):
    """Rows that are not needed are zero."""

    planes: np.ndarray  # (CANDIDATES, 4), as in `planes`
    clues: np.ndarray  # (CANDIDATES, CLUES)


def find_mirrors(
    points: np.ndarray, normals: np.ndarray, sensor: np.ndarray, up: np.ndarray, sideways: np.ndarray
) -> Mirrors:
    """Search canonical points (N, 3). Unknown hints are zero; a box's `sideways` axis is the only candidate."""
    mirrors = Mirrors(np.zeros((CANDIDATES, 4)), np.zeros((CANDIDATES, CLUES)))
    if len(points) < _LEAST_POINTS and not sideways.any():
        return mirrors
    distance = float(np.linalg.norm(sensor))
    axes = np.vstack([np.linalg.svd(sensor[None])[2][1:], sensor / distance]) if distance else np.eye(3)
    evidence = evidence_of(points @ axes.T, normals @ axes.T, distance)
    planes = np.append(axes @ sideways, 0)[None] if sideways.any() else candidate_planes(evidence)
    directions, offsets = planes[:, :3] @ axes, planes[:, 3]
    about_plane = [3 * offsets, planes[:, 2] * bool(distance), directions @ up, np.abs(directions).max(axis=1)]
    about_scan = [distance > 0, evidence.oriented, sideways.any(), np.log(len(points) / 2000) / 2]
    rows = slice(len(planes))
    mirrors.planes[rows] = np.column_stack([directions, offsets])
    mirrors.clues[rows, : -len(about_scan)] = np.column_stack([_tallies(evidence, planes) ** 0.5, *np.abs(about_plane)])
    mirrors.clues[rows, -len(about_scan) :] = about_scan
    return mirrors


@jit(fastmath=True)
def _tallies(evidence: Evidence, planes: np.ndarray) -> np.ndarray:
    """Return means (K, _TALLIES) over the points of what becomes of their images."""
    points, normals, oriented, corner, rows, distance, pitch, depths = evidence
    tallies, count = np.zeros((len(planes), _TALLIES)), min(len(points), _PROBES)
    for index in range(len(planes)):
        plane, tally, above, matches = planes[index], tallies[index], 0, 0
        mean_x = mean_y = mean_z = 0.0  # of the normals that match
        for row in range(count):
            x, y, z, height = image(points, row, plane, plane[3])
            partner, free = near_row(corner, rows, x, y, z), clearance(depths, distance, pitch, x, y, z)
            across, along, cosine = 1.0, 1.0, 0.0
            if partner >= 0:
                across, along, cosine = misfit(points, normals, row, partner, plane, x, y, z)
            above += height > 0
            if abs(across) > _LOOSE or along > 2 * _LOOSE:
                u, v, w, _ = image(normals, row, plane, 0.0)
                tally[0] += 1
                tally[1] += free > _LOOSE  # where the sensor saw through
                tally[2] += free > _FAR and partner < 0
                tally[3] += (
                    distance > 0 and (distance - z) * w - x * u - y * v > 0.3 * distance
                )  # hidden, yet facing it
                tally[4] += partner >= 0 and along < _LOOSE  # a second skin
                tally[5] += partner >= 0 and along >= _LOOSE and abs(across) < _LOOSE  # carries a surface on
                tally[6] += abs(height)
                tally[7] += max(np.sqrt(x * x + y * y + z * z) - 0.4, 0.0)
            elif (cosine if oriented else abs(cosine)) < 0.7:
                tally[8] += 1
            elif 2 * abs(height) > APART:
                matches += 1
                tally[9] += abs(across) < _CLOSE
                tally[10] += abs(height)
                mean_x, mean_y, mean_z = mean_x + normals[row, 0], mean_y + normals[row, 1], mean_z + normals[row, 2]
        tally[11], tally[12] = matches, min(above, count - above)
        tally[13] = max(matches - np.sqrt(mean_x**2 + mean_y**2 + mean_z**2), 0.0)  # none on one flat face
    return tallies / count

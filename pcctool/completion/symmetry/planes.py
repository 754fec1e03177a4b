"""The search for planes that mirror a scan onto itself, and nowhere that its sensor saw through.

A plane is a row (a, b, c, d) with a unit normal, and holds the places where ax + by + cz = d.
"""

import numpy as np

from pcctool.completion.symmetry.evidence import Evidence, clearance, near_row
from pcctool.runtime.jit import jit

CANDIDATES = 12
_PAIRED, _MOST_PROPOSALS = 400, 2000
APART = 0.06  # a point and its image say nothing of the plane if they are closer
_ALIKE = 0.97  # cosine between one point's normal and the image of its partner's
_FIRST_LOOK, _ROUGH_POINTS, _FINE_POINTS = 24, 96, 280
_ROUGH = 0.015  # how far off the scan an image may lie before its plane is refined
_TOLERANCES, _DAMPING = (0.025, 0.02, 0.015, 0.01, 0.007, 0.005, 0.005), 0.02
_SAME_COSINE, _SAME_OFFSET = 0.985, 0.03  # two planes that are so alike count as one
_SEEN_THROUGH = 6.0  # an image in free space outweighs so many that match


def candidate_planes(evidence: Evidence) -> np.ndarray:
    """Return up to CANDIDATES different planes (K, 4), each fitted as well as it can be."""
    planes = _proposals(evidence.points[:_PAIRED], evidence.normals[:_PAIRED], evidence.oriented)
    return _refined(evidence, _distinct(planes[np.argsort(-_merits(evidence, planes))]))


@jit(fastmath=True)
def _proposals(points: np.ndarray, normals: np.ndarray, oriented: bool) -> np.ndarray:
    """Each pair of points has a plane between them. Return those that also mirror one's normal onto the other's."""
    planes, count = np.empty((_MOST_PROPOSALS, 4)), 0
    for i in range(len(points)):
        for j in range(i):
            x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            length = np.sqrt(x * x + y * y + z * z)
            if length < 2 * APART:
                continue
            x, y, z = x / length, y / length, z / length
            first = normals[i, 0] * x + normals[i, 1] * y + normals[i, 2] * z
            second = normals[j, 0] * x + normals[j, 1] * y + normals[j, 2] * z
            alike = normals[i, 0] * normals[j, 0] + normals[i, 1] * normals[j, 1] + normals[i, 2] * normals[j, 2]
            alike -= 2 * first * second
            if (alike if oriented else abs(alike)) > _ALIKE:
                offset = points[j, 0] * x + points[j, 1] * y + points[j, 2] * z + length / 2
                planes[count, 0], planes[count, 1], planes[count, 2], planes[count, 3] = x, y, z, offset
                count += 1
                if count == _MOST_PROPOSALS:
                    return planes
    return planes[:count]


@jit(inline=True)
def image(vectors: np.ndarray, row: int, plane: np.ndarray, offset: float) -> tuple[float, float, float, float]:
    """Return the mirror image of a point, or with no `offset` of a direction, and its height over the plane."""
    x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
    height = x * plane[0] + y * plane[1] + z * plane[2] - offset
    return x - 2 * height * plane[0], y - 2 * height * plane[1], z - 2 * height * plane[2], height


@jit(inline=True)
def misfit(
    points: np.ndarray, normals: np.ndarray, row: int, partner: int, plane: np.ndarray, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """Compare the image (x, y, z) of a row with its partner: distance across the surface, along it, and cosine."""
    x, y, z = x - points[partner, 0], y - points[partner, 1], z - points[partner, 2]
    u, v, w, _ = image(normals, row, plane, 0.0)
    a, b, c = normals[partner, 0], normals[partner, 1], normals[partner, 2]
    across = x * a + y * b + z * c
    return across, np.sqrt(max(x * x + y * y + z * z - across**2, 0.0)), u * a + v * b + w * c


@jit(fastmath=True)
def _merits(evidence: Evidence, planes: np.ndarray) -> np.ndarray:
    points, normals, oriented, corner, rows, distance, pitch, depths = evidence
    merits = np.zeros(len(planes))
    for index in range(len(planes)):
        plane, merit = planes[index], 0.0
        for tried, row in enumerate(range(max(len(points) - _ROUGH_POINTS, 0), len(points))):
            if tried == _FIRST_LOOK and merit < 1:
                merit -= _SEEN_THROUGH
                break
            x, y, z, height = image(points, row, plane, plane[3])
            partner = near_row(corner, rows, x, y, z)
            if clearance(depths, distance, pitch, x, y, z) > _ROUGH:
                merit -= _SEEN_THROUGH if partner < 0 else 1
                if merit < -2 * _SEEN_THROUGH:
                    merit -= len(points) - row
                    break
            elif partner >= 0 and 2 * abs(height) > APART:
                across, _, cosine = misfit(points, normals, row, partner, plane, x, y, z)
                merit += max(1 - (across / _ROUGH) ** 2, 0.0) * ((cosine if oriented else abs(cosine)) > 0.8)
        merits[index] = merit
    return merits


@jit
def _distinct(planes: np.ndarray) -> np.ndarray:
    kept, count = np.empty((CANDIDATES, 4)), 0
    for plane in planes:
        for other in kept[:count]:
            alike = plane[0] * other[0] + plane[1] * other[1] + plane[2] * other[2]
            if abs(alike) > _SAME_COSINE and abs(plane[3] - np.sign(alike) * other[3]) < _SAME_OFFSET:
                break
        else:
            kept[count] = plane
            count += 1
            if count == CANDIDATES:
                break
    return kept[:count]


def _refined(evidence: Evidence, planes: np.ndarray) -> np.ndarray:
    """Move planes so that images lie on the scan and out of free space: point-to-plane ICP."""
    for tolerance in _TOLERANCES:
        matrices, gradients = np.tile(_DAMPING * np.eye(4), (len(planes), 1, 1)), np.zeros((len(planes), 4))
        _add_normal_equations(evidence, tolerance, planes, matrices, gradients)
        planes = planes - np.linalg.solve(matrices, gradients[..., None])[..., 0]
        planes /= np.linalg.norm(planes[:, :3], axis=1, keepdims=True)
    return planes


@jit(fastmath=True)
def _add_normal_equations(
    evidence: Evidence, tolerance: float, planes: np.ndarray, matrices: np.ndarray, gradients: np.ndarray
) -> None:
    points, normals, oriented, corner, rows, distance, pitch, depths = evidence
    slope = np.empty(4)
    for index in range(len(planes)):
        plane, matrix, gradient = planes[index], matrices[index], gradients[index]
        for row in range(min(len(points), _FINE_POINTS)):
            x, y, z, height = image(points, row, plane, plane[3])
            partner = near_row(corner, rows, x, y, z)
            if partner < 0:
                continue
            if clearance(depths, distance, pitch, x, y, z) > 0.04:  # beyond the outline: pull it straight back
                a, b, c = x - points[partner, 0], y - points[partner, 1], z - points[partner, 2]
                gap = np.sqrt(a * a + b * b + c * c) + 1e-9
                a, b, c, error, weight = a / gap, b / gap, c / gap, 0.7 * gap, 1 / (1 + (gap / tolerance / 2) ** 2)
            else:
                error, along, cosine = misfit(points, normals, row, partner, plane, x, y, z)
                if (cosine if oriented else abs(cosine)) < 0.7 or along > 0.02:
                    continue
                a, b, c = normals[partner, 0], normals[partner, 1], normals[partner, 2]
                weight = 1 / (1 + (error / tolerance) ** 2) ** 2
            facing = a * plane[0] + b * plane[1] + c * plane[2]
            for axis, direction in enumerate((a, b, c)):
                turn = direction - facing * plane[axis]
                slope[axis] = -2 * (height * turn + facing * (points[row, axis] - (height + plane[3]) * plane[axis]))
            slope[3] = 2 * facing
            for i in range(4):
                gradient[i] += weight * error * slope[i]
                for j in range(4):
                    matrix[i, j] += weight * slope[i] * slope[j]

"""The 43 directions among which D-PCC's decoder chooses."""

import itertools

import numpy as np


def _directions() -> np.ndarray:
    g = 2 / (1 + np.sqrt(5))
    signs = itertools.product((-g, g), (-1, 1), range(3))
    vertices = np.array([np.roll([0, short, long], -turn) for short, long, turn in signs]) / np.sqrt(1 + g * g)
    midpoints = [(a + b) / 2 for a, b in itertools.combinations(vertices, 2) if a @ b > 0]
    rows = np.array(sorted(map(tuple, [*vertices, *midpoints])))  # the authors sort before they normalise
    return np.vstack([np.zeros(3), rows / np.linalg.norm(rows, axis=1, keepdims=True)]).astype(np.float32)


DIRECTIONS = _directions()  # (43, 3): zero, then an icosahedron's vertices and edge midpoints at unit length

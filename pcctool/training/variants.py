"""New shapes from known ones, by smooth warps. Most of these keep a shape's mirror planes and its flat bottom."""

import numpy as np

from pcctool.training.scanner import Mesh
from pcctool.training.shapes import unit_mesh

_OFTEN, _AT_TIMES, _SELDOM = 0.55, 0.25, 0.08  # the chances of the warps


def warped(mesh: Mesh, strength: float, rng: np.random.Generator) -> Mesh:
    """Warp a centred, Y-up mesh that faces along Z. At a `strength` of 1, parts change size by up to about half."""

    def amount(chance: float) -> float:
        return strength * rng.uniform(-1, 1) * (rng.random() < chance)

    half = np.abs(mesh.vertices).max(axis=0) + 1e-9
    x, y, z = (mesh.vertices / half).T
    y = y + (1 - y**2) * (0.3 * amount(_OFTEN) + 0.2 * amount(_OFTEN) * y)  # moves seats, shelves and necks
    x = x + (1 - x**2) * 0.4 * amount(_AT_TIMES) * x
    z = z + (1 - z**2) * (0.3 * amount(_AT_TIMES) + 0.2 * amount(_AT_TIMES) * z)
    girth = np.exp(0.3 * amount(_AT_TIMES) * y + 0.3 * amount(_AT_TIMES) * y**2)
    width, height = (np.exp(0.25 * amount(chance) * z) for chance in (_AT_TIMES, _SELDOM))
    places = np.column_stack([x * girth * width, (y + 1) * height, z * girth + 0.3 * amount(_SELDOM) * y**2]) * half
    places += 0.05 * amount(_SELDOM) * np.sin(places @ rng.normal(0, 4, (3, 3)) + rng.uniform(0, 2 * np.pi, 3))
    return unit_mesh(places, mesh.faces)

"""Mirror images of a scan stand in for measurements where it has none. They carry parts too thin for the network."""

import numpy as np

from pcctool.completion.surface.field import PERCENT, Field, interpolated
from pcctool.ops.neighbours import nearest

_APART = 2.0  # cells from the scan, which speaks for itself
_FARTHEST = 3 * PERCENT  # from the predicted surface; a part that is farther has no twin


def with_images(field: Field, points: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, 3) and the directions that they face, each followed by their images in the field's mirrors."""
    known, sides = points, facing
    for normal, offset in zip(field.mirrors[:, :3], field.mirrors[:, 3], strict=True):
        images = points - 2 * np.outer(points @ normal - offset, normal)
        new = (nearest(images, known)[0][:, 0] > _APART) & (np.abs(interpolated(field.distances, images)) < _FARTHEST)
        known = np.concatenate([known, images[new]])
        sides = np.concatenate([sides, facing[new] - 2 * np.outer(facing[new] @ normal, normal)])
    return known, sides

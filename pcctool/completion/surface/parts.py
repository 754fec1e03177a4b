"""A solid's connected parts: those that belong are joined to the rest, and crumbs and cavities go."""

import numpy as np
from scipy import ndimage

from pcctool.completion.surface.field import PERCENT
from pcctool.ops.cells import group_rows
from pcctool.ops.neighbours import nearest

_LARGE = 0.02  # of the measured points, or of the largest part's volume
_SEEN = 4  # measured points that make a small part more than a stray
_LONGEST_STRUT, _SHORT_STRUT = 8 * PERCENT, 3 * PERCENT  # to a large part, and to a small one
_STRUT_STEP, _SKIN = 0.5, 1.5  # cells


def sort_out_parts(distances: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Remove crumbs in place, and return places (M, 3) along struts that would join the other parts.

    A part that is too far away for a strut stays only if a fair share of the measured `points` (N, 3) is on it.
    """
    parts, count = ndimage.label(distances < 0, np.ones((3, 3, 3)))
    struts = [np.empty((0, 3))]
    if count < 2:
        return struts[0]
    volumes = np.bincount(parts.ravel())
    volumes[0] = 0
    seen = np.bincount(parts[tuple(np.rint(points).astype(int).T)], minlength=count + 1)
    stands_alone, kept = seen > _LARGE * len(points), np.zeros(count + 1, bool)
    large = stands_alone | (volumes >= _LARGE * volumes.max())
    skin = np.argwhere((distances < 0) & (distances > -_SKIN))
    owners = group_rows(parts[tuple(skin.T)])
    skins = dict(
        zip(parts[tuple(skin[owners.first].T)], np.split(skin[owners.order] * 1.0, owners.starts[1:-1]), strict=False)
    )

    kept[volumes.argmax()] = True
    for candidates, longest in ((large, _LONGEST_STRUT), (seen >= _SEEN, _SHORT_STRUT)):
        waiting = [part for part in skins if candidates[part] and not kept[part]]
        while waiting and (joined := [skins[part] for part in skins if kept[part]]):
            body = np.concatenate(joined)
            gaps, ends = (column[:, 0] for column in nearest(np.concatenate([skins[part] for part in waiting]), body))
            start = 0
            for part in waiting:
                rows = slice(start, start := start + len(skins[part]))
                if (gap := gaps[rows].min()) < longest:
                    closest, kept[part] = gaps[rows].argmin(), True
                    struts.append(
                        np.linspace(skins[part][closest], body[ends[rows][closest]], int(gap / _STRUT_STEP) + 2)
                    )
            left = [part for part in waiting if not kept[part]]
            waiting = left if len(left) < len(waiting) else []
        kept |= stands_alone
    kept[0] = True
    distances[~kept[parts]] = 0.5
    return np.concatenate(struts)


def fill_cavities(distances: np.ndarray) -> None:
    spaces, count = ndimage.label(distances >= 0)
    if count > 1:
        distances[spaces > 1] = -0.5  # the first is the one that holds the border

"""What stands beside a street and is no road user: pieces of wall, posts, signs, fences, banks, bushes and trees.

Lengths are in metres, Y is up, and the ground is at 0.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from pcctool.training.scanner import Mesh, joined

_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - [0.5, 0, 0.5]
_SIDES = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 4, 5], [2, 3, 6, 7], [0, 2, 4, 6], [1, 3, 5, 7]])
_FACES = np.concatenate([_SIDES[:, :3], _SIDES[:, 1:]])


def random_clutter(rng: np.random.Generator) -> Mesh:
    """Return one such thing, or a few that touch."""
    makers = rng.choice(5, rng.choice([1, 1, 1, 2, 2, 3]), p=[0.3, 0.2, 0.08, 0.1, 0.32])
    parts = [(_wall, _post, _fence, _bank, _plant)[maker](rng) for maker in makers]
    return joined([Mesh(part.vertices + rng.normal(0, [0.6, 0, 0.6]), part.faces) for part in parts])


def _between(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()


def _block(size: list[float], place: list[float], tilt: np.ndarray | None = None) -> Mesh:
    corners = _CORNERS * size
    return Mesh((corners if tilt is None else Rotation.from_rotvec(tilt).apply(corners)) + place, _FACES)


def _wall(rng: np.random.Generator) -> Mesh:
    """Bays of differing depth, some with a window or a door, and perhaps a corner."""
    length, height, bays = _between(0.4, 12, rng), rng.uniform(0.5, 5), rng.choice([1, 1, 2, 3, 5])
    edges, parts = length * np.sort(np.append(rng.random(bays - 1), [0, 1])) - length / 2, []
    for start, stop in zip(edges[:-1], edges[1:], strict=True):  # noqa: RUF007
        sill, lintel = np.sort(rng.random(2)) * height if rng.random() < 0.3 else (height, height)
        place = [(start + stop) / 2, 0, rng.normal(0, 0.15)]
        parts.append(_block([stop - start, sill, 0.2], place))
        parts.append(_block([stop - start, height - lintel, 0.2 * (lintel < height)], [place[0], lintel, place[2]]))
    if rng.random() < 0.3:
        depth = _between(0.3, 5, rng)
        parts.append(_block([0.2, height, depth], [length / 2, 0, depth / 2]))
    return joined(parts)


def _post(rng: np.random.Generator) -> Mesh:
    width, height, lean = _between(0.06, 0.7, rng), rng.uniform(0.6, 6), rng.normal(0, 0.05, 3)
    parts = [_block([width, height, width], [0, 0, 0], lean + [0, turn, 0]) for turn in (0, np.pi / 4)]  # noqa: RUF005
    if rng.random() < 0.35:
        parts.append(
            _block([_between(0.4, 2, rng), _between(0.3, 1.5, rng), 0.08], [0, height * rng.uniform(0.4, 1), 0])
        )
    return joined(parts)


def _fence(rng: np.random.Generator) -> Mesh:
    length, height = _between(1, 10, rng), rng.uniform(0.6, 2)
    posts = [_block([0.08, height, 0.08], [x, 0, 0]) for x in np.arange(0, length, _between(0.15, 2, rng))]
    rails = [_block([length, _between(0.05, 0.4, rng), 0.05], [length / 2, y, 0]) for y in height * rng.random(2)]
    return joined(posts + rails)


def _bank(rng: np.random.Generator) -> Mesh:
    """Ground that rises above the road."""
    size = [_between(1, 10, rng), rng.uniform(0.15, 0.7), _between(0.3, 5, rng)]
    return _block(size, [0, 0, 0], rng.normal(0, 0.1, 3))


def _plant(rng: np.random.Generator) -> Mesh:
    """Leaves in a few clumps, from a clipped hedge to a thin crown on a trunk."""
    radii = np.array([_between(0.3, 3, rng), _between(0.3, 1.8, rng), _between(0.3, 1.5, rng)])
    trunk, leaves = rng.uniform(0.5, 2.5) * (rng.random() < 0.35), int(_between(200, 2000, rng))
    places = rng.normal(size=(leaves, 3))
    depths = rng.random((leaves, 1)) ** rng.uniform(0.05, 0.4)
    places *= depths / np.linalg.norm(places, int(rng.choice([2, 2, 6])), axis=1, keepdims=True)
    clumps = rng.normal(0, rng.uniform(0, 0.5), (rng.integers(1, 5), 3))
    places = (places + clumps[rng.integers(len(clumps), size=leaves)]) * radii + [0, trunk + 0.7 * radii[1], 0]
    corners = places[:, None] + rng.normal(0, rng.uniform(1, 2.5) * radii.mean() / leaves**0.5, (leaves, 3, 3))
    crown = Mesh(corners.reshape(-1, 3), np.arange(3 * leaves).reshape(-1, 3))
    return joined([crown, _block([0.25, trunk + radii[1], 0.25], [0, 0, 0])])

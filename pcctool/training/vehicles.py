"""Generated cars, lorries and buses of everyday proportions, of which collections of meshes have few.

They are built in metres, standing on y = 0 and facing +Z, with their rear at z = 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from pcctool.training.scanner import Mesh, joined
from pcctool.training.shapes import unit_mesh

_SECTIONS, _SIDES = 64, 9  # along a body, and around half of a wheel or a tank
_ARCH_GAP, _WALL = 0.06, 0.08


class _Axles(NamedTuple):
    places: Sequence[float]  # along z
    radius: float
    tyre: float  # its width


class _Style(NamedTuple):
    """Ranges of a kind of car. The last three are shares of its length."""

    length: tuple[float, float]
    height: tuple[float, float]
    clearance: tuple[float, float]
    bonnet: tuple[float, float]
    boot: tuple[float, float]
    rear_window: tuple[float, float]


_CITY_CAR = _Style((2.5, 3.7), (1.45, 1.6), (0.19, 0.25), (0.1, 0.2), (0, 0.01), (0.04, 0.12))
_HATCHBACK = _Style((3.6, 4.7), (1.4, 1.58), (0.18, 0.25), (0.19, 0.27), (0, 0.03), (0.07, 0.18))
_SALOON = _Style((4.2, 5), (1.36, 1.52), (0.18, 0.24), (0.23, 0.3), (0.08, 0.17), (0.14, 0.21))
_SUV = _Style((3.9, 5), (1.58, 1.95), (0.24, 0.36), (0.22, 0.29), (0, 0.02), (0.02, 0.13))
_VAN = _Style((4.2, 6), (1.8, 2.7), (0.22, 0.36), (0.04, 0.17), (0, 0.005), (0.005, 0.03))
_PICKUP = _Style((4.7, 5.8), (1.65, 1.95), (0.28, 0.42), (0.2, 0.27), (0.28, 0.43), (0.01, 0.04))
_STYLES = {_CITY_CAR: 0.14, _HATCHBACK: 0.26, _SALOON: 0.16, _SUV: 0.16, _VAN: 0.18, _PICKUP: 0.1}


def generated_vehicle(label: str, rng: np.random.Generator) -> Mesh:
    """Return the `unit_mesh` of a random "car" or "truck"."""
    maker = _car if label == "car" else _bus if rng.random() < 0.15 else _lorry
    return unit_mesh(*joined(maker(rng)))


def _car(rng: np.random.Generator) -> list[Mesh]:
    style = list(_STYLES)[rng.choice(len(_STYLES), p=list(_STYLES.values()))]
    length, height, clearance, bonnet, boot, rear_window = (rng.uniform(*bounds) for bounds in style)
    half, belt = rng.uniform(0.6, 0.68) + 0.052 * length, rng.uniform(0.32, 0.44) + 0.38 * height
    windscreen = length * (1 - bonnet)
    roof = length * (boot + rear_window), windscreen - (height - belt) * rng.uniform(0.6, 1.2 if height > 1.7 else 1.9)
    places = [0, length * boot + 0.01, roof[0] + 0.01, np.mean(roof), roof[1], windscreen, length]
    dips = rng.uniform(0, 0.07, 2)
    heights = [belt, belt + 0.04, height - dips[0], height, height - dips[1], belt, belt - rng.uniform(0.05, 0.35)]
    overhangs = length * rng.uniform([0.16, 0.17], [0.23, 0.21])
    axles = _Axles([overhangs[0], length - overhangs[1]], 0.24 + 0.35 * clearance + rng.uniform(0, 0.03), 0.24)
    bed = (length * boot, belt - rng.uniform(0.1, 0.4)) if style is _PICKUP else (0, 0)
    return [_body(places, heights, half, clearance, belt, axles, rng, bed), *_wheels(axles, half)]


def _bus(rng: np.random.Generator) -> list[Mesh]:
    length, height, half = rng.uniform([7, 2.7, 1.1], [13, 3.7, 1.28])
    axles = _Axles([length * rng.uniform(0.2, 0.3), length * rng.uniform(0.76, 0.88)], rng.uniform(0.42, 0.52), 0.35)
    places, heights = [0, 0.1, length - rng.uniform(0.1, 0.8), length], [height - 0.3, height, height, 0.5 * height]
    return [_body(places, heights, half, rng.uniform(0.28, 0.5), 0.85 * height, axles, rng), *_wheels(axles, half)]


def _lorry(rng: np.random.Generator) -> list[Mesh]:
    length, half, radius, cab_height = rng.uniform([5.8, 1.05, 0.42, 2.3], [11.5, 1.28, 0.58, 3.4])
    bonnet = rng.uniform(0.8, 1.6) * (rng.random() < 0.4)
    cab, deck, belt = length - bonnet - rng.uniform(1.5, 2.2), 2 * radius + rng.uniform(0.05, 0.3), 0.66 * cab_height
    front = _Axles([length - (rng.uniform(0.8, 1.1) if bonnet else rng.uniform(1.1, 1.5))], radius, 0.33)
    last = rng.uniform(0.12, 0.25) * length
    rear = _Axles(last + 2.4 * radius * np.arange(rng.integers(1, 3 + (length > 9.5))), radius, rng.uniform(0.4, 0.65))
    windscreen = length - bonnet - 0.01
    places = [cab, windscreen - rng.uniform(0.1, 0.7), windscreen, length]
    heights = [cab_height, cab_height, belt, belt - 0.2 * bonnet]
    fuel_tank = (rear.places[-1] + radius + 0.2, cab)
    return [
        _body(places, heights, half * rng.uniform(0.85, 1), rng.uniform(0.35, 0.65), belt, front, rng),
        _block(0.1, length - 0.5, rng.uniform(0.4, 0.55), radius * rng.uniform(0.8, 1.3), deck),
        *([_block(*fuel_tank, 0.92 * half, rng.uniform(0.35, 0.6), deck - 0.1)] if rng.random() < 0.6 else []),
        *_load(cab - rng.uniform(0.05, 0.4), half, deck, cab_height, rng),
        *_wheels(front, half),
        *_wheels(rear, half),
    ]


def _load(length: float, half: float, deck: float, cab_height: float, rng: np.random.Generator) -> list[Mesh]:
    """Return a box, a tank, or an open bed with sides of any height."""
    kind = rng.choice(["box", "tank", "bed"], p=[0.4, 0.27, 0.33])
    if kind == "box":
        return [_block(0, length, half, deck, cab_height + rng.uniform(-0.1, 1))]
    if kind == "tank":
        rise = half * rng.uniform(0.6, 1)
        places, sizes = np.array([0, 0.25, length - 0.25, length]), np.array([[0.65], [1], [1], [0.65]])
        x, y = _half_circle()
        tank = _loft(places, half * sizes * x, deck + rise + rise * sizes * y)
        return [tank, _block(0, length, half * rng.uniform(0.4, 1), deck - 0.05, deck + 0.1)]
    top, floor = deck + rng.uniform(0.2, 1.6), deck + 0.12
    inside = np.array([top, top, floor, floor, top, top])
    places = np.array([0, _WALL, _WALL, length - _WALL, length - _WALL, length])
    x, y = [0, half, half, half - _WALL, half - _WALL, 0], _columns(deck, deck, top, top, inside, inside)
    return [
        _loft(places, x, y),
        _block(length - _WALL, length, half, deck, max(top, cab_height * rng.uniform(0.5, 1.1))),
    ]


def _body(
    places: ArrayLike,
    heights: ArrayLike,
    half: float,
    clearance: float,
    belt: float,
    axles: _Axles,
    rng: np.random.Generator,
    bed: tuple[float, float] = (0, 0),
) -> Mesh:
    """Return a shell of a side profile, with wheel arches and narrower above `belt`. `bed` is a length and floor."""
    places, heights = np.maximum.accumulate(places), np.asarray(heights)
    z = np.linspace(places[0], places[-1], _SECTIONS)
    top = gaussian_filter1d(np.interp(z, places, heights), rng.uniform(0.3, 1.5), mode="nearest")
    ends = (1 - np.minimum(z - z[0], z[-1] - z) / 0.6).clip(0) ** 3
    side, bottom = half * (1 - rng.uniform(0.03, 0.3) * ends), clearance + rng.uniform(0, 0.2) * ends
    to_axle = np.abs(z[:, None] - axles.places).min(axis=1)
    arch_squared = (axles.radius + _ARCH_GAP) ** 2 - to_axle**2
    arch = np.where(arch_squared > 0, axles.radius + np.sqrt(arch_squared.clip(0)), 0).clip(bottom, top - 0.12)
    well, shoulder = np.minimum(half - axles.tyre - _ARCH_GAP, side), np.minimum(belt, top - 0.08).clip(arch)
    eaves = side - 0.04 - rng.uniform(0.1, 0.45) * (top - shoulder).clip(max=0.7)
    middle = np.where((z > z[0] + _WALL) & (z < bed[0]), bed[1], top)
    x = _columns(0, well, well, side, side, eaves, eaves - _WALL, eaves - _WALL, 0)
    return _loft(z, x, _columns(bottom, bottom, arch, arch, shoulder, top - 0.04, top, middle, middle))


def _wheels(axles: _Axles, half: float) -> list[Mesh]:
    across, up = axles.radius * _half_circle()
    vertices, faces = _loft(np.array([0, axles.tyre]), across, up + axles.radius)
    turned = vertices[:, ::-1] * [1, 1, -1]
    return [Mesh(turned + np.array([x, 0, z]), faces) for z in axles.places for x in (-half, half - axles.tyre)]


def _block(start: float, end: float, half: float, bottom: float, top: float) -> Mesh:
    return _loft(np.sort([start, end]), [0, half, half, 0], [bottom, bottom, top, top])


def _half_circle() -> np.ndarray:
    angles = np.linspace(0, np.pi, _SIDES)
    return np.array([np.sin(angles), -np.cos(angles)])


def _columns(*values: ArrayLike) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*values))


def _loft(places: np.ndarray, x: ArrayLike, y: ArrayLike) -> Mesh:
    """Join symmetric sections at `places` (K,) along z, and cap the ends. Their halves (K, P) run upwards."""
    right = np.stack(np.broadcast_arrays(x, y, places[:, None]), axis=-1)
    rings = np.concatenate([right, right[:, ::-1] * [-1, 1, 1]], axis=1)
    rings = np.concatenate([rings[:1] * [0, 1, 1], rings, rings[-1:] * [0, 1, 1]])
    index = np.arange(rings.size // 3).reshape(rings.shape[:2])
    a, b, c, d = index[:-1], np.roll(index[:-1], -1, 1), np.roll(index[1:], -1, 1), index[1:]
    return Mesh(rings.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))

"""Pairing each decoded point with the nearest original point, and each original point with the nearest decoded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcctool.cloud import AXES, PointCloud
from pcctool.compression.encoder.dpcc.rate_control import Rounding
from pcctool.ops.neighbours import NeighbourIndex

_QUERIES_AT_ONCE = 1 << 20  # bounds the memory of a search
_TIE_SAMPLE, _ALMOST_ONE = 4096, 1.00001


class Matching(NamedTuple):
    """The pairs of one tile of M decoded points."""

    rows: np.ndarray  # (M,) the tile, as rows of the decoded cloud
    nearest: np.ndarray  # (M,) the original row nearest to each
    originals: np.ndarray  # (K,) the original rows whose nearest decoded point is in the tile
    stand_ins: np.ndarray  # (K,) that point, as a place in the tile
    ties: float  # the share of all original points that have two nearest, as on a coarse lattice


def nearest_rows(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return, as int32, the row of the nearest reference point to each of (N, 3) points."""
    return _search(NeighbourIndex(reference), (points[rows] for rows in _chunks(len(points))))


def positions(cloud: PointCloud, rows: np.ndarray | slice) -> np.ndarray:
    """Return the (N, 3) float64 coordinates of some rows."""
    return np.stack([cloud.fields[axis][rows] for axis in AXES], axis=1, dtype=np.float64)


def match_tiles(
    original: PointCloud, decoded: np.ndarray, tiles: list[np.ndarray], stored: Rounding = np.asarray
) -> list[Matching]:
    """Return the pairs of each tile of (M, 3) decoded points, as `stored`. Memory holds one further cloud at a time."""
    back = _search(NeighbourIndex(original.xyz), (stored(decoded[rows]) for rows in _chunks(len(decoded))))
    index = NeighbourIndex(np.concatenate([stored(decoded[rows]) for rows in _chunks(len(decoded))]), 2)
    onward = _search(index, (positions(original, rows) for rows in _chunks(len(original))))
    distances = index.query(positions(original, slice(None, None, len(original) // _TIE_SAMPLE + 1)))[0]
    ties = float(np.mean(distances[:, -1] <= distances[:, 0] * _ALMOST_ONE))
    del index
    tile_of, place_of = np.empty(len(decoded), np.min_scalar_type(len(tiles))), np.empty(len(decoded), np.int32)
    for number, rows in enumerate(tiles):
        tile_of[rows], place_of[rows] = number, np.arange(len(rows))
    owners = tile_of[onward]
    ends = np.cumsum(np.bincount(owners, minlength=len(tiles)))
    members = np.split(np.argsort(owners, kind="stable").astype(np.int32), ends[:-1])
    return [
        Matching(rows, back[rows], own, place_of[onward[own]], ties) for rows, own in zip(tiles, members, strict=True)
    ]


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _QUERIES_AT_ONCE) for start in range(0, count, _QUERIES_AT_ONCE)]


def _search(index: NeighbourIndex, chunks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([index.query(chunk, 1)[1][:, 0].astype(np.int32) for chunk in chunks])

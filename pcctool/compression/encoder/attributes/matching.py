"""Pairing each decoded point with the nearest original point, and each original point with the nearest decoded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcctool.ops.neighbours import NeighbourIndex

_QUERIES_AT_ONCE = 1 << 21  # bounds the memory of a search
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
    return _search(NeighbourIndex(reference), points)


def _search(index: NeighbourIndex, points: np.ndarray) -> np.ndarray:
    chunks = np.array_split(points, len(points) // _QUERIES_AT_ONCE + 1)
    return np.concatenate([index.query(chunk, 1)[1][:, 0].astype(np.int32) for chunk in chunks])


def match_tiles(original: np.ndarray, decoded: np.ndarray, tiles: list[np.ndarray]) -> list[Matching]:
    """Return the pairs of each tile of the decoded points. Both clouds are (N, 3)."""
    back, index = nearest_rows(decoded, original), NeighbourIndex(decoded, 2)
    onward, distances = _search(index, original), index.query(original[:: len(original) // _TIE_SAMPLE + 1])[0]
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

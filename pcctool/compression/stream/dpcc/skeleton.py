"""The latent points: occupied voxels, kept in blocks of 8 x 8 x 8 so that their neighbours are quick to find."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.ops.cells import group_rows
from pcctool.runtime.lanes import inlined, kernel, trailing_zeros

LOCAL_CELLS = np.indices((8, 8, 8)).reshape(3, -1).T
_GRID_STRIDES = np.array([24 * 32, 32, 1])
_ON_GRID = (LOCAL_CELLS @ _GRID_STRIDES).astype(np.uint16)


@dataclass(frozen=True)
class Skeleton:
    """V distinct voxels, sorted by block and then by place in the block, each by x, then y, then z."""

    blocks: np.ndarray  # (B, 3) int64
    starts: np.ndarray  # (B + 1,), the first voxel of each block
    places: np.ndarray  # (V,) int16, 64 x + 8 y + z within the block

    @classmethod
    def of(cls, cells: np.ndarray) -> tuple[Skeleton, np.ndarray]:
        """Return the skeleton of (N, 3) integer cells, N >= 1, and the voxel that each of them is."""
        keys = np.empty((4, len(cells)), cells.dtype)  # the block's x, y and z, and the place in it
        np.right_shift(cells.T, 3, out=keys[:3])
        keys[3] = (cells[:, 0] & 7) << 6 | (cells[:, 1] & 7) << 3 | cells[:, 2] & 7
        groups = group_rows(keys.T)
        keys = keys.take(groups.first, axis=1)
        starts = np.flatnonzero(np.concatenate([[True], (keys[:3, 1:] != keys[:3, :-1]).any(axis=0), [True]]))
        voxel = np.empty(len(cells), np.int32)  # half the size of `groups.of_row`
        voxel[groups.order] = np.arange(len(groups), dtype=np.int32).repeat(groups.counts)
        return cls(keys[:3, starts[:-1]].T.astype(np.int64, order="C"), starts, keys[3].astype(np.int16)), voxel

    def __len__(self) -> int:
        return len(self.places)

    def tiles(self, size: int) -> list[range]:
        """Cut the blocks into runs of about `size` voxels."""
        count = -(-len(self) // size)
        bounds = np.unique(np.searchsorted(self.starts, np.arange(count + 1) * len(self) // count)).tolist()
        return [range(bounds[i], bounds[i + 1]) for i in range(len(bounds) - 1)]

    @property
    def whole(self) -> range:
        """The tile of all blocks."""
        return range(len(self.blocks))

    def rows(self, tile: range) -> slice:
        """Return the voxels of a tile."""
        return slice(int(self.starts[tile.start]), int(self.starts[tile.stop]))

    def block_of(self, tile: range) -> np.ndarray:
        """Return each voxel's block, counted from the tile's first."""
        return np.repeat(np.arange(len(tile)), np.diff(self.starts[tile.start : tile.stop + 1]))

    def local_cells(self, tile: range) -> np.ndarray:
        """Return (V, 3) coordinates within the block."""
        return LOCAL_CELLS.take(self.places[self.rows(tile)], axis=0)

    def cells(self, tile: range) -> np.ndarray:
        """Return (V, 3) int64 coordinates."""
        return 8 * self.blocks.take(tile.start + self.block_of(tile), axis=0) + self.local_cells(tile)

    def window(self, tile: range, radius: int) -> np.ndarray:
        """Return the voxels in the cube around each of a tile, (V, (2 radius + 1)^3) int32, with -1 where empty.

        The radius is 1 or 2.
        """
        return self._search(tile, radius, keep_empty=True)[2].reshape(-1, (2 * radius + 1) ** 3)

    def around(self, tile: range, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the window without its E empty cells: (V + 1,) where each row starts, (E,) columns and (E,) voxels."""
        return self._search(tile, radius, keep_empty=False)

    def _search(self, tile: range, radius: int, keep_empty: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, side = self.starts[tile.stop] - self.starts[tile.start], 2 * radius + 1
        steps = (np.indices([side] * 3).reshape(3, -1).T + 8 - radius) @ _GRID_STRIDES
        found = _Found(
            np.zeros(count + 1, np.int64), np.empty(count * side**3, np.uint8), np.empty(count * side**3, np.int32)
        )
        voxels = _Voxels(self.blocks, self.starts, self.places.view(np.uint16))
        _search(voxels, tile.start, tile.stop, _Window(side, steps, keep_empty), _Grid.empty(), found)
        return found.ends, found.slots[: found.ends[-1]], found.voxels[: found.ends[-1]]


class _Voxels(NamedTuple):
    """A skeleton as compiled code takes it."""

    blocks: np.ndarray
    starts: np.ndarray
    places: np.ndarray


class _Window(NamedTuple):
    side: int
    steps: np.ndarray  # (side^3,) from a voxel's place in its block to each cell of its window, on the grid
    keep_empty: bool


class _Grid(NamedTuple):
    """The 3 x 3 x 3 blocks around one, drawn cell by cell."""

    voxels: np.ndarray  # (24 * 24 * 32,) the voxel in each cell, or -1
    columns: np.ndarray  # (24 * 24,) a bit for each occupied cell, so that empty ones need no visit
    drawn: np.ndarray  # the occupied cells, for wiping
    cursors: np.ndarray  # (9,) where the last search for each column of blocks ended

    @classmethod
    def empty(cls) -> _Grid:
        voxels, columns = np.full(24 * 24 * 32, -1, np.int32), np.zeros(24 * 24, np.uint32)
        return cls(voxels, columns, np.empty(24**3, np.uint16), np.zeros(9, np.int64))


class _Found(NamedTuple):
    ends: np.ndarray
    slots: np.ndarray
    voxels: np.ndarray


@kernel
def _search(skeleton: _Voxels, first: int, stop: int, window: _Window, grid: _Grid, found: _Found) -> None:
    """Draw the 27 blocks around each block on a grid, read the windows off it, and wipe it again."""
    listed, starts = unsigned(0), skeleton.starts
    for block in range(first, stop):
        count = _draw_around(skeleton, block, grid)
        for voxel in range(starts[block], starts[block + 1]):
            listed = _read_window(grid, _ON_GRID[skeleton.places[voxel]], window, found, listed)
            found.ends[voxel - starts[first] + 1] = listed
        for i in range(count):
            grid.voxels[grid.drawn[i]], grid.columns[grid.drawn[i] >> 5] = -1, 0


@inlined
def _draw_around(skeleton: _Voxels, block: int, grid: _Grid) -> unsigned:
    """Return how many voxels were drawn."""
    (blocks, starts, places), count, z = skeleton, unsigned(0), skeleton.blocks[block, 2]
    for column in range(9):
        x, y = blocks[block, 0] + column // 3 - 1, blocks[block, 1] + column % 3 - 1
        other = grid.cursors[column] = _first_from(blocks, grid.cursors[column], (x, y, z - 1))
        while other < len(blocks) and blocks[other, 0] == x and blocks[other, 1] == y and blocks[other, 2] <= z + 1:
            corner = 8 * (24 * 32 * (column // 3) + 32 * (column % 3) + blocks[other, 2] - z + 1)
            for voxel in range(unsigned(starts[other]), unsigned(starts[other + 1])):
                grid.drawn[count] = cell = unsigned(corner + _ON_GRID[places[voxel]])
                grid.voxels[cell] = voxel
                grid.columns[cell >> 5] |= 1 << (cell & 31)
                count += unsigned(1)
            other += 1
    return count


@inlined
def _first_from(blocks: np.ndarray, low: int, wanted: tuple[int, int, int]) -> int:
    """Return the first of the sorted blocks that is not before the wanted one, by galloping from `low`."""
    leap = 1
    while low < len(blocks) and (blocks[low, 0], blocks[low, 1], blocks[low, 2]) < wanted:
        far = min(low + leap, len(blocks) - 1)
        if leap > 1 and (blocks[far, 0], blocks[far, 1], blocks[far, 2]) >= wanted:
            leap = 1
        else:
            low, leap = low + leap, 2 * leap
    return low


@inlined
def _read_window(grid: _Grid, corner: int, window: _Window, found: _Found, listed: unsigned) -> unsigned:
    """Add the window at a place to the `listed` entries, and return how many there are then."""
    side, steps, keep_empty = window
    ones = (1 << side) - 1
    for some in range(0, side * side, 12):  # as many columns as one integer holds
        wanted = 0
        for column in range(min(some + 12, side * side) - 1, some - 1, -1):
            top = corner + steps[unsigned(column * side)]
            wanted = wanted << side | (ones if keep_empty else grid.columns[unsigned(top >> 5)] >> (top & 31) & ones)
        while wanted:
            slot = unsigned(side * some + trailing_zeros(wanted))
            wanted &= wanted - 1
            found.slots[listed], found.voxels[listed] = slot, grid.voxels[unsigned(corner + steps[slot])]
            listed += unsigned(1)
    return listed

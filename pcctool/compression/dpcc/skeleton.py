"""The latent points: occupied voxels, kept in blocks of 8 x 8 x 8 so that their neighbours are quick to find."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pcctool.jit import jit

_LOCAL_CELLS = np.indices((8, 8, 8)).reshape(3, -1).T


@dataclass(frozen=True)
class Skeleton:
    """V distinct voxels, sorted by block and then by place in the block, each by x, then y, then z."""

    blocks: np.ndarray  # (B, 3) int64
    starts: np.ndarray  # (B + 1,), the first voxel of each block
    places: np.ndarray  # (V,) int16, 64 x + 8 y + z within the block

    @classmethod
    def of(cls, cells: np.ndarray) -> tuple[Skeleton, np.ndarray]:
        """Return the skeleton of (N, 3) integer cells, N >= 1, and the voxel that each of them is."""
        keys = _block_keys(cells)
        for column in cells.T:
            keys <<= 3
            keys |= column & 7
        order = np.argsort(keys)
        keys = keys[order]
        first = np.concatenate([[True], keys[1:] != keys[:-1]])
        voxel = np.empty(len(cells), np.int64)
        voxel[order] = np.cumsum(first) - 1
        keys, order = keys[first], order[first]
        starts = np.flatnonzero(np.diff(keys >> 9, prepend=-1, append=-1))
        return cls(cells[order[starts[:-1]]].astype(np.int64) >> 3, starts, (keys & 511).astype(np.int16)), voxel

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
        return _LOCAL_CELLS.take(self.places[self.rows(tile)], axis=0)

    def cells(self, tile: range) -> np.ndarray:
        """Return (V, 3) int64 coordinates."""
        return 8 * self.blocks.take(tile.start + self.block_of(tile), axis=0) + self.local_cells(tile)

    def window(self, tile: range, radius: int) -> np.ndarray:
        """Return the voxels in the cube around each of a tile, (V, (2 radius + 1)^3) int32, with -1 where empty."""
        rows = self.rows(tile)
        found = np.empty((rows.stop - rows.start, (2 * radius + 1) ** 3), np.int32)
        _window(
            self.blocks, self.starts, self.places, tile.start, tile.stop, radius, np.full(24**3, -1, np.int32), found
        )
        return found


def _block_keys(cells: np.ndarray) -> np.ndarray:
    """Return numbers below 2^53 that sort as the cells' blocks do."""
    bounds = [(int(column.min()) >> 3, int(column.max()) >> 3) for column in cells.T]
    if sum((high - low).bit_length() for low, high in bounds) > 53:
        return np.unique(cells >> 3, axis=0, return_inverse=True)[1].ravel()
    keys = np.zeros(len(cells), np.int64)
    for column, (low, high) in zip(cells.T, bounds, strict=True):
        keys <<= (high - low).bit_length()
        keys += column >> 3
        keys -= low
    return keys


@jit
def _window(
    blocks: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    first: int,
    stop: int,
    radius: int,
    grid: np.ndarray,
    found: np.ndarray,
) -> None:
    """Draw the 27 blocks around each block on a grid of 24^3, read the windows off it, and wipe it again."""
    cursors, drawn = np.empty(9, np.int64), np.empty(len(grid), np.int64)
    for block in range(first, stop):
        count, z = 0, blocks[block, 2]
        for column in range(9):
            x, y = blocks[block, 0] + column // 3 - 1, blocks[block, 1] + column % 3 - 1
            low = cursors[column] if block > first else 0
            leap = 1
            while low < len(blocks) and (blocks[low, 0], blocks[low, 1], blocks[low, 2]) < (x, y, z - 1):
                far = min(low + leap, len(blocks) - 1)
                if leap > 1 and (blocks[far, 0], blocks[far, 1], blocks[far, 2]) >= (x, y, z - 1):
                    leap = 1
                else:
                    low, leap = low + leap, 2 * leap
            cursors[column] = low
            while low < len(blocks) and blocks[low, 0] == x and blocks[low, 1] == y and blocks[low, 2] <= z + 1:
                corner = 8 * (576 * (column // 3) + 24 * (column % 3) + blocks[low, 2] - z + 1)
                for voxel in range(starts[low], starts[low + 1]):
                    place = places[voxel]
                    drawn[count] = corner + 576 * (place >> 6) + 24 * (place >> 3 & 7) + (place & 7)
                    grid[drawn[count]] = voxel
                    count += 1
                low += 1
        for voxel in range(starts[block], starts[block + 1]):
            place, row, slot = places[voxel], voxel - starts[first], 0
            corner = 601 * (8 - radius) + 576 * (place >> 6) + 24 * (place >> 3 & 7) + (place & 7)
            for i in range(2 * radius + 1):
                for j in range(2 * radius + 1):
                    for k in range(2 * radius + 1):
                        found[row, slot] = grid[corner + 576 * i + 24 * j + k]
                        slot += 1
        for i in range(count):
            grid[drawn[i]] = -1

"""Finding the pixel grid behind a range image, whose x and y are whole pixels times depth, or a sweep's lasers."""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.columns.pixels import FLAT, Pixels


def find_pixel_grids(xyz: list[np.ndarray]) -> list[Pixels]:
    """Return the coordinates that lie on a pixel grid, the one that runs along a line of the image first."""
    if any(column.dtype.kind != "f" or column.itemsize < 4 for column in xyz):
        return []
    middle = np.flatnonzero(np.isfinite(xyz[2]) & (xyz[2] != 0))
    middle = middle[len(middle) // 2 :][:256]
    for depth in (2, 0, 1, FLAT):
        axes = [axis for axis in range(3) if axis != depth]
        sample = [column[middle].astype(np.float64) for column in xyz] + [np.ones(1)]
        along = next((axis for axis in axes if _is_regular(sample[axis] / sample[depth])), None)
        if along is not None:
            axes = [along] if depth == FLAT else sorted(axes, key=lambda axis: axis != along)
            found = [_fit(xyz, axis, depth) for axis in axes]
            return [pixels for pixels in found if pixels is not None] if found[0] is not None else []
    return []


def find_lasers(xyz: list[np.ndarray]) -> np.ndarray | None:
    """Return each row's laser as int64, if the scan is a LiDAR sweep whose rows take turns among fixed elevations."""

    def elevations(rows: slice) -> np.ndarray:
        x, y, z = (column[rows].astype(np.float64) for column in xyz)
        return np.nan_to_num(z / np.sqrt(x * x + y * y + z * z) * 2000 + 2000).clip(0, 4000).astype(np.int64)

    sample = elevations(slice(len(xyz[0]) // 2, len(xyz[0]) // 2 + 3000))
    if len(np.unique(sample)) > 300 or np.mean(np.abs(np.diff(sample)) > 2) < 0.4:
        return None
    bins = elevations(slice(None))
    used = np.bincount(bins) > 0
    lasers = (np.cumsum(used & ~np.append(False, used[:-1])) - 1)[bins]
    count = int(lasers.max()) + 1
    if not 4 <= count <= 300:
        return None
    # Number them in firing order, so that most rows have the number after the one before.
    follows = np.bincount(lasers[:-1] * count + lasers[1:], minlength=count * count).reshape(count, count)
    numbers, laser = np.zeros(count, np.int64), lasers[0]
    for number in range(count):
        numbers[laser], follows[:, laser] = number, -1
        laser = follows[laser].argmax()
    return numbers[lasers]


def _is_regular(ratios: np.ndarray) -> bool:
    steps = np.sort(np.abs(np.diff(ratios)))
    return len(steps) > 64 and steps[96 % len(steps)] - steps[32] < 0.03 * steps[64] > 3e-7 * abs(ratios[0])


def _fit(xyz: list[np.ndarray], axis: int, depth: int) -> Pixels | None:
    ratios = xyz[axis].astype(np.float64) / (1.0 if depth == FLAT else xyz[depth])
    valid = np.isfinite(ratios)
    ratios = ratios[valid]
    levels = np.sort(np.concatenate([ratios[:: len(ratios) // 3000 + 1], ratios[len(ratios) // 2 :][:1000]]))
    gaps = np.diff(levels)
    gaps = gaps[gaps > (levels[-1] - levels[0]) / 20_000]
    if len(gaps) < 16:
        return None
    step = gaps[gaps < 1.3 * np.sort(gaps)[len(gaps) // 4]].mean()
    numbers = np.rint((levels - levels[0]) / step)
    step, offset = np.polyfit(numbers, levels, 1)
    if not np.abs(numbers * step + offset - levels).mean() < 0.02 * step:
        return None
    pixels = np.rint((ratios - offset) / step).clip(-(2**20), 2**20).astype(np.int64)
    if len(pixels) < len(valid):  # a missing point takes the pixel before it
        pixels = pixels[np.maximum(np.cumsum(valid) - 1, 0)]
    return Pixels(axis, depth, float(step), float(offset), pixels)

"""CPU twins of kernels_cupy/grids.cu, under the same names and with the same arguments."""

import numpy as np

from pcctool.runtime.jit import jit

ONE = np.float32(1)
WEIGHT_STEPS = 2.0**30  # weights on this lattice sum exactly in float64, in any order
EMPTY_CELL = np.float32(1e-6)  # Gridding Reverse gives no point for a cell whose vertices sum to less


@jit(inline=True)
def _locate(coordinate: float, size: int) -> tuple[int, float]:
    """Return the lower vertex and the fraction past it. Far and NaN coordinates get a cell wholly off the grid."""
    u = coordinate * np.float32(size / 2)
    if not abs(u) < size:
        return -2, np.float32(0)  # type: ignore[return-value]
    lower = np.floor(u)
    return int(lower) + size // 2, u - lower


@jit(inline=True)
def _inside(x: int, y: int, z: int, size: int) -> bool:
    return 0 <= x < size and 0 <= y < size and 0 <= z < size


@jit
def gridding_forward(points: np.ndarray, mask: np.ndarray, n: int, size: int, grid: np.ndarray) -> None:
    for batch in range(len(points)):
        for point in range(n):
            if not mask[batch, point]:
                continue
            x, fx = _locate(points[batch, point, 0], size)
            y, fy = _locate(points[batch, point, 1], size)
            z, fz = _locate(points[batch, point, 2], size)
            for corner in range(8):
                a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
                if _inside(x + a, y + b, z + c, size):
                    weight = (fx if a else ONE - fx) * (fy if b else ONE - fy) * (fz if c else ONE - fz)
                    grid[batch, x + a, y + b, z + c] += np.rint(weight * WEIGHT_STEPS) / WEIGHT_STEPS


@jit
def gridding_backward(
    points: np.ndarray, mask: np.ndarray, grad_grid: np.ndarray, n: int, size: int, grad_points: np.ndarray
) -> None:
    for batch in range(len(points)):
        for point in range(n):
            x, fx = _locate(points[batch, point, 0], size)
            y, fy = _locate(points[batch, point, 1], size)
            z, fz = _locate(points[batch, point, 2], size)
            gx = gy = gz = np.float32(0)
            for corner in range(8):
                a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
                if mask[batch, point] and _inside(x + a, y + b, z + c, size):
                    grad = grad_grid[batch, x + a, y + b, z + c] * np.float32(size / 2)
                    wx, wy, wz = fx if a else ONE - fx, fy if b else ONE - fy, fz if c else ONE - fz
                    gx += (grad if a else -grad) * wy * wz
                    gy += (grad if b else -grad) * wx * wz
                    gz += (grad if c else -grad) * wx * wy
            grad_points[batch, point, 0], grad_points[batch, point, 1], grad_points[batch, point, 2] = gx, gy, gz


@jit
def reverse_forward(grid: np.ndarray, size: int, points: np.ndarray, totals: np.ndarray) -> None:
    step, half = np.float32(2 / size), size // 2
    for batch in range(len(grid)):
        for x in range(size):
            for y in range(size):
                for z in range(size):
                    total = px = py = pz = np.float32(0)
                    if x > 0 and y > 0 and z > 0:
                        for corner in range(8):
                            total += grid[batch, x - 1 + (corner >> 2), y - 1 + (corner >> 1 & 1), z - 1 + (corner & 1)]
                    if total >= EMPTY_CELL:
                        for corner in range(8):
                            i, j, k = x - 1 + (corner >> 2), y - 1 + (corner >> 1 & 1), z - 1 + (corner & 1)
                            weight = grid[batch, i, j, k] / total
                            px += weight * np.float32(i - half)
                            py += weight * np.float32(j - half)
                            pz += weight * np.float32(k - half)
                    else:
                        total = np.float32(0)
                    row = (x * size + y) * size + z
                    totals[batch, row] = total
                    points[batch, row, 0], points[batch, row, 1] = px * step, py * step
                    points[batch, row, 2] = pz * step


@jit
def reverse_backward(
    points: np.ndarray, totals: np.ndarray, grad_points: np.ndarray, size: int, grad_grid: np.ndarray
) -> None:
    step, half = np.float32(2 / size), size // 2
    grad_grid.fill(0)
    for batch in range(len(points)):
        for row in range(size**3):
            total = totals[batch, row]
            gx, gy, gz = grad_points[batch, row, 0], grad_points[batch, row, 1], grad_points[batch, row, 2]
            if total == 0 or (gx == 0 and gy == 0 and gz == 0):
                continue
            x, y, z = row // size // size, row // size % size, row % size
            for corner in range(8):
                i, j, k = x - 1 + (corner >> 2), y - 1 + (corner >> 1 & 1), z - 1 + (corner & 1)
                grad_grid[batch, i, j, k] += (
                    gx * (np.float32(i - half) * step - points[batch, row, 0])
                    + gy * (np.float32(j - half) * step - points[batch, row, 1])
                    + gz * (np.float32(k - half) * step - points[batch, row, 2])
                ) / total


@jit(inline=True)
def _first_vertex(coordinate: float, size: int, radius: int) -> int:
    half = np.float32(size / 2)
    u = coordinate * half + half
    return int(np.floor(u)) - radius + 1 if abs(u) < size + radius else size


@jit
def sampling_vertices(points: np.ndarray, n: int, size: int, radius: int, vertices: np.ndarray) -> None:
    for batch in range(len(points)):
        for point in range(n):
            x = _first_vertex(points[batch, point, 0], size, radius)
            y = _first_vertex(points[batch, point, 1], size, radius)
            z = _first_vertex(points[batch, point, 2], size, radius)
            slot = 0
            for i in range(x, x + 2 * radius):
                for j in range(y, y + 2 * radius):
                    for k in range(z, z + 2 * radius):
                        vertex = ((batch * size + i) * size + j) * size + k
                        vertices[batch, point, slot] = vertex if _inside(i, j, k, size) else -1
                        slot += 1


@jit
def sampling_forward(
    features: np.ndarray, vertices: np.ndarray, weights: np.ndarray, terms: int, channels: int, sampled: np.ndarray
) -> None:
    sampled.fill(0)
    for row in range(len(vertices)):
        for term in range(terms):
            vertex, weight = vertices[row, term], weights[row, term]
            if vertex >= 0:
                for channel in range(channels):
                    sampled[row, channel] += weight * features[vertex, channel]


@jit
def sampling_backward(
    grad: np.ndarray, vertices: np.ndarray, weights: np.ndarray, terms: int, channels: int, grad_features: np.ndarray
) -> None:
    for row in range(len(vertices)):
        for term in range(terms):
            vertex, weight = vertices[row, term], weights[row, term]
            if vertex >= 0:
                for channel in range(channels):
                    grad_features[vertex, channel] += weight * grad[row, channel]

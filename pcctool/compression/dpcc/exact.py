"""The network with the same bits on every machine: single IEEE operations in a fixed order, no BLAS and no libm."""

from __future__ import annotations

from typing import Any

import numpy as np

from pcctool.compression.dpcc.directions import DIRECTIONS
from pcctool.compression.dpcc.network import Network
from pcctool.compression.lanes import Vector, inlined, kernel, least, load, store, total, vmax
from pcctool.compression.network import aligned
from pcctool.jit import jit

# For 48 lanes: the directions' x, y and z, a one for each, and what takes the other lanes out of the maximum.
_TABLE = np.zeros((5, 48), np.float32)
_TABLE[:3, :43], _TABLE[3, :43], _TABLE[4, 43:] = DIRECTIONS.T, 1, -1e30


def exp(x: Any) -> Any:
    """Return e^x for |x| <= 20 to about five digits, from products and sums alone."""
    t = x * 0.015625
    y = ((((t * (1 / 120) + 1 / 24) * t + 1 / 6) * t + 0.5) * t + 1) * t + 1
    for _ in range(6):
        y = y * y
    return y


_exp = inlined(exp)


class ExactNetwork(Network):
    """Runs on NumPy arrays. Each of `layers` is (inputs + 1, outputs), with the bias last."""

    def __init__(self, layers: dict[str, np.ndarray]) -> None:
        self._layers = {name: (_in_strips(values), values.shape[1]) for name, values in layers.items()}

    def dense(self, name: str, *inputs: np.ndarray, relu: bool = False) -> np.ndarray:
        joined = np.ascontiguousarray(np.concatenate(inputs, axis=1) if len(inputs) > 1 else inputs[0], np.float32)
        strips, outputs = self._layers[name]
        result = np.empty((len(joined), outputs + -outputs % 16), np.float32)
        _dense(joined, strips, 0.0 if relu else -np.inf, result)
        return result[:, :outputs]

    def array(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, np.float32)

    def numpy(self, values: np.ndarray) -> np.ndarray:
        return values

    def take(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return values.take(rows, axis=0)

    def total(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        sums = np.zeros((groups[-1] + 1, values.shape[1]), np.float32)
        _accumulate(np.ascontiguousarray(values), groups, sums)
        return sums

    def move(self, name: str, hidden: np.ndarray) -> np.ndarray:
        outputs, vectors = np.empty((len(hidden), 48), np.float32), np.empty((len(hidden), 3), np.float32)
        _dense(np.ascontiguousarray(hidden), self._layers[name][0], -np.inf, outputs)
        _move(outputs, _TABLE, vectors)
        return vectors


def _in_strips(layer: np.ndarray) -> np.ndarray:
    """Lay a layer out as strips of 16 outputs, each of which the processor reads front to back."""
    padded = np.zeros((len(layer), layer.shape[1] + -layer.shape[1] % 16), np.float32)
    padded[:, : layer.shape[1]] = layer
    return aligned(padded.reshape(len(layer), -1, 16).swapaxes(0, 1))


@kernel
def _dense(x: np.ndarray, strips: np.ndarray, floor: float, result: np.ndarray) -> None:
    """Start from the bias and add the products in the order of the inputs. Four rows share each load of weights."""
    inputs, width, last = x.shape[1], result.shape[1], len(x) - 1
    for first in range(0, len(x), 4):
        i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for column in range(0, width, 16):
            strip = column * (inputs + 1)
            a = b = c = d = load(strips, strip + 16 * inputs, 16)
            for n in range(inputs):
                weights = load(strips, strip + 16 * n, 16)
                a, b = a + weights * x[i, n], b + weights * x[j, n]
                c, d = c + weights * x[k, n], d + weights * x[m, n]
            store(result[i], column, vmax(a, floor))
            store(result[j], column, vmax(b, floor))
            store(result[k], column, vmax(c, floor))
            store(result[m], column, vmax(d, floor))


@jit
def _accumulate(values: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            sums[groups[row], column] += values[row, column]


@inlined
def _dot(a: Vector, b: Vector, c: Vector, table: np.ndarray, row: int) -> float:
    return total(
        a * load(table, 48 * row, 16) + b * load(table, 48 * row + 16, 16) + c * load(table, 48 * row + 32, 16)
    )


@kernel
def _move(outputs: np.ndarray, table: np.ndarray, vectors: np.ndarray) -> None:
    for row in range(len(outputs)):
        a, b = load(outputs, 48 * row, 16), load(outputs, 48 * row + 16, 16)
        c = load(outputs, 48 * row + 32, 16) + load(table, 4 * 48 + 32, 16)
        shift = least(0 - vmax(vmax(a, b), c))
        a, b, c = _exp(vmax(a + shift, -20)), _exp(vmax(b + shift, -20)), _exp(vmax(c + shift, -20))
        x, y, z, mass = (
            _dot(a, b, c, table, 0),
            _dot(a, b, c, table, 1),
            _dot(a, b, c, table, 2),
            _dot(a, b, c, table, 3),
        )
        scale = outputs[row, 43] / np.sqrt(x * x + y * y + z * z + mass * mass * np.float32(1 / 16))
        vectors[row, 0], vectors[row, 1], vectors[row, 2] = x * scale, y * scale, z * scale

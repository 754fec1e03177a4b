"""The network with the same bits on every machine: single IEEE operations in a fixed order, no BLAS and no libm."""

from __future__ import annotations

from typing import Any

import numpy as np

from pcctool.compression.stream.dpcc.dense import Dense, Listed
from pcctool.compression.stream.dpcc.directions import DIRECTIONS
from pcctool.compression.stream.dpcc.network import Network
from pcctool.compression.stream.dpcc.weight_files import Weights
from pcctool.runtime.jit import jit
from pcctool.runtime.lanes import Vector, inlined, kernel, least, load, total, vmax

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


class PortableNetwork(Network):
    """Runs on NumPy arrays."""

    def __init__(self, weights: Weights) -> None:
        self.widths = weights.widths
        self._layers = {name: Dense(values) for name, values in weights.layers.items()}

    def dense(self, name: str, *inputs: np.ndarray | Listed, relu: bool = False) -> np.ndarray:
        layer = self._layers[name]
        return layer(inputs, 0.0 if relu else -np.inf)[:, : layer.outputs]

    def groups(self, name: str, hidden: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        layer = self._layers[name]
        if len(chosen) > 3 * len(hidden):  # then it is quicker to compute them all
            return layer([hidden]).reshape(-1, 16).take(chosen, axis=0)
        return layer.pieces(hidden, chosen)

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
        vectors = np.empty((len(hidden), 3), np.float32)
        _move(self._layers[name]([hidden]), _TABLE, vectors)
        return vectors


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

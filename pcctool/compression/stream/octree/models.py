"""The octree's probability models, which streams name by number."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from pcctool.bundled import bundled_weights
from pcctool.compression.stream.octree import full_context, levels, quick_context
from pcctool.compression.stream.octree.occupancy import FULL_CONTEXT, QUICK_CONTEXT
from pcctool.errors import PcctoolError


class Model(NamedTuple):
    """Contexts and the network's weights. Streams name them by number, so only `halve_above` may ever change."""

    number: int
    root: Callable[[], levels.Level]
    descend: Callable[..., tuple[levels.Level, np.ndarray, np.ndarray]]
    rows: int  # of the first layer
    halve_above: int  # cells that repay a second core

    @property
    def weights_file(self) -> str:
        return f"octree-{self.number}.safetensors"


FULL = Model(FULL_CONTEXT, levels.root, levels.descend, full_context.ROWS, 50_000)
# A third of the time, for a few more bytes.
QUICK = Model(QUICK_CONTEXT, quick_context.root, quick_context.descend, quick_context.ROWS, 30_000)
_SHA256 = {
    1: "2e7d540030b9f7e22efa21725a4d413fd91205c9df09938b4d67d059d7609379",
    2: "e28649db7f9378e78be86a5bc4d286628836cdbbe9b66ddbb861e37e66565025",
}
MODELS = {model.number: model for model in (FULL, QUICK)}


class Layout(NamedTuple):
    """What all tiles of a cloud share."""

    model: Model
    depth: int
    lattice: int  # occupancy.CUBIC or occupancy.BODY_CENTRED
    sensor_kind: int
    sensor: tuple[int, ...]  # its cell

    def nodes(self, level: levels.Level, occupancy: np.ndarray, height: int) -> levels.Nodes:
        """Return a level for coding, given how many levels its children are above the cells."""
        position = (np.array(self.sensor, np.float64) + 0.5) / (2 << height) - 0.5
        return levels.Nodes(level, occupancy, self.lattice + min(height, 3), np.append(position, self.sensor_kind))


@functools.cache
def model_weights(model: Model) -> np.ndarray:
    """Return the weights that every tile starts from."""
    path = bundled_weights(model.weights_file)
    data = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(data).hexdigest() != _SHA256[model.number]:
        raise PcctoolError(f"the octree coder's weights, {path}, are missing or changed; reinstall pcctool")
    return load(data)["weights"]

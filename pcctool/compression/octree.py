"""The octree coder: a set of integer cells to bytes and back, with the same bits on every machine."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from pcctool.bundled import bundled_weights
from pcctool.compression import context, glance, network, occupancy, tiles, tree
from pcctool.compression.rangecoder import Coder
from pcctool.compression.wire import Reader, Writer, damaged, newer
from pcctool.errors import PcctoolError

MAX_DEPTH = 61
MAX_TILE = 1 << 19


class Model(NamedTuple):
    """Contexts and the network's weights. Streams name them by number, so only `halve_above` may ever change."""

    number: int
    root: Callable[[], tree.Level]
    descend: Callable[..., tuple[tree.Level, np.ndarray, np.ndarray]]
    rows: int  # of the first layer
    halve_above: int  # cells that repay a second core

    @property
    def weights_file(self) -> str:
        return f"octree-{self.number}.safetensors"


FULL = Model(1, tree.root, tree.descend, context.ROWS, 50_000)
QUICK = Model(2, glance.root, glance.descend, glance.ROWS, 30_000)  # a third of the time, for a few more bytes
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

    def at(self, height: int) -> tuple[int, np.ndarray]:
        """Return the stage and the sensor for the nodes whose children are `height` levels above the cells."""
        position = (np.array(self.sensor, np.float64) + 0.5) / (2 << height) - 0.5
        return self.lattice + min(height, 3), np.append(position, self.sensor_kind)


def encode_cells(
    cells: np.ndarray, *, sensor: np.ndarray | None = None, body_centred: bool = False, model: Model = FULL
) -> tuple[bytes, np.ndarray]:
    """Code (N, 3) distinct int64 cells from 0 to 2^61. Return the bytes and the order in which the rows will decode.

    `sensor` is where the scan's own origin lies, in cells: a hint that shrinks LiDAR sweeps and depth images.
    `body_centred` promises that each cell's three coordinates are all even or all odd.
    """
    layout = plan(model, cells, sensor, body_centred)
    parts = tiles.for_cores(cells, MAX_TILE, model.halve_above)
    coded = tiles.in_parallel(lambda rows: _encode_tile(cells.take(rows, axis=0), layout), parts)
    writer = Writer().uint(model.number).uint(layout.depth).uint(layout.lattice + layout.sensor_kind)
    for coordinate in layout.sensor if layout.sensor_kind else ():
        writer.sint(coordinate)
    for rows, (data, leaves) in zip(parts, coded, strict=True):
        writer.uint(len(rows)).blob(data)
        rows[leaves] = rows.copy()
    return writer.getvalue(), np.concatenate([np.zeros(0, np.int64), *parts])


def decode_cells(data: bytes, limit: int = 2**31) -> np.ndarray:
    """Return the (N, 3) int64 cells. Data that claims more than `limit` of them is refused."""
    reader = Reader(data)
    if (model := reader.uint()) not in MODELS:
        raise newer(f"octree model {model}")
    depth, kinds = reader.uint(MAX_DEPTH), reader.uint(occupancy.BODY_CENTRED + context.CAMERA)
    sensor = tuple(reader.sint() if kinds % 4 else 0 for _ in range(3))
    if kinds % 4 > context.CAMERA or (kinds % 4 and max(*map(abs, sensor), 1 << depth) > 1 << 24):
        raise damaged("the sensor is out of range")
    layout = Layout(MODELS[model], depth, kinds - kinds % 4, kinds % 4, sensor)
    parts = []
    while reader.remaining:
        parts.append((reader.uint(min(MAX_TILE, limit)), reader.blob()))
        limit -= parts[-1][0]
    decoded = tiles.in_parallel(lambda part: _decode_tile(*part, layout), parts)
    return np.concatenate([np.zeros((0, 3), np.int64), *decoded])


def plan(model: Model, cells: np.ndarray, sensor: np.ndarray | None, body_centred: bool) -> Layout:
    """Size the tree, and guess the kind of sensor: a camera sees one side only, and a far origin is no sensor."""
    top = int(cells.max(initial=0))
    lattice = occupancy.BODY_CENTRED if body_centred else occupancy.CUBIC
    if sensor is None or not np.abs(sensor).max() < 16 * top < 1 << 24:
        return Layout(model, top.bit_length(), lattice, context.NO_SENSOR, (0, 0, 0))
    one_side = sensor[2] <= cells[:, 2].min() + 1 or sensor[2] >= cells[:, 2].max() - 1
    kind = context.CAMERA if one_side else context.SPINNING
    return Layout(model, top.bit_length(), lattice, kind, tuple(round(coordinate) for coordinate in sensor))


def levels(
    cells: np.ndarray, layout: Layout, leaves: np.ndarray
) -> Iterator[tuple[tree.Level, np.ndarray, int, np.ndarray]]:
    """Yield each level with its bytes, stage and sensor. `leaves`, int32 zeros, ends as each cell's decoded row."""
    walk = tree.walk(cells, layout.depth, leaves, leaves=False, root=layout.model.root, descend=layout.model.descend)
    for index, (level, children) in enumerate(walk):
        yield level, children, *layout.at(layout.depth - 1 - index)


@functools.cache
def _weights(model: Model) -> np.ndarray:
    path = bundled_weights(model.weights_file)
    data = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(data).hexdigest() != _SHA256[model.number]:
        raise PcctoolError(f"the octree coder's weights, {path}, are missing or changed; reinstall pcctool")
    return load(data)["weights"]


def _encode_tile(cells: np.ndarray, layout: Layout) -> tuple[bytes, np.ndarray]:
    coder, weights, leaves = Coder(), network.aligned(_weights(layout.model)), np.zeros(len(cells), np.int32)
    for level in levels(cells, layout, leaves):
        occupancy.code_level(coder, weights, *level)
    return coder.finish(), leaves


def _decode_tile(count: int, data: bytes, layout: Layout) -> np.ndarray:
    coder, weights, level = Coder(data), network.aligned(_weights(layout.model)), layout.model.root()
    for height in reversed(range(layout.depth)):
        children = np.zeros(len(level.cells), np.uint8)
        occupancy.code_level(coder, weights, level, children, *layout.at(height))
        if np.bitwise_count(children).sum() > count:
            raise damaged("a tile holds more cells than it declares")
        level = layout.model.descend(level, children, with_near=height > 0)[0]
    coder.check()
    if len(level.cells) != count:
        raise damaged("a tile holds fewer cells than it declares")
    return level.cells

"""Writing columns of a tile without loss: by the label coder if they have few values, else by the field coder."""

from __future__ import annotations

import numpy as np

from pcctool.compression.encoder.columns.fields import encode_fields
from pcctool.compression.encoder.columns.packing import pack
from pcctool.compression.stream.attributes import labels
from pcctool.compression.stream.attributes.hierarchy import COUNT
from pcctool.compression.stream.attributes.parts import EXACT, LABELS, Part, Tile
from pcctool.compression.stream.columns.scales import to_bits
from pcctool.compression.stream.rangecoder import Coder
from pcctool.compression.stream.wire import Writer

_POINTS_A_LABEL = 16  # on average, at least
_ALWAYS_LABELS = 64  # so few values are labels, however few the points


def are_labels(distinct: int, points: int) -> bool:
    """Tell whether a column with so many values suits the label coder."""
    return distinct <= max(_ALWAYS_LABELS, points // _POINTS_A_LABEL)


def write_copies(tile: Tile, columns: dict[int, np.ndarray]) -> tuple[list[Part], dict[int, int]]:
    """Return the parts that hold (M,) columns, given by their numbers, and the bytes of each column."""
    few = {number: c for number, c in columns.items() if are_labels(len(np.unique(to_bits(c))), len(c))}
    pieces = dict(zip(few, label_pieces(tile, list(few.values())), strict=True))
    written = [Part(LABELS, tuple(few), b"".join(pieces.values()))] if few else []
    sizes = {number: len(piece) for number, piece in pieces.items()}
    if many := {number: column for number, column in columns.items() if number not in few}:
        written.append(exact_part(tile, many))
        sizes |= dict.fromkeys(many, len(written[-1].data) // len(many))
    return written, sizes


def exact_part(tile: Tile, columns: dict[int, np.ndarray]) -> Part:
    """Code columns with the field coder, on cells a little finer than the points' spacing."""
    centres, pairs = tile.tree.centres, np.flatnonzero(tile.tree.centres[tile.tree.parents, COUNT] == 2)
    gaps = np.abs(centres[2 * pairs + 1, :3] - centres[2 * pairs + 2, :3]).max(axis=1, initial=0)
    shift = max(int(np.sort(gaps)[len(gaps) // 8]).bit_length() - 1, 0) if len(gaps) else 0
    data = Writer().uint(shift).raw(encode_fields(list(columns.values()), tile.anchors(shift))).getvalue()
    return Part(EXACT, tuple(columns), data)


def label_pieces(tile: Tile, columns: list[np.ndarray]) -> list[bytes]:
    """Return the bytes of each column, which joined are what `labels.read_labels` reads."""
    history, pieces = labels.History.blank(len(tile.tree.leaves)), []
    for column in columns:
        palette, places = np.unique(to_bits(column)[tile.order().rows], return_inverse=True)
        writer = Writer().uint(len(palette) - 1).sint(palette[0])
        if len(palette) > labels.SHORT_PALETTE:
            writer.raw(pack(np.diff(palette)))
        else:
            for gap in np.diff(palette):
                writer.sint(gap)
        if len(palette) > 1:
            labels.code_places(coder := Coder(), places.astype(np.int32), tile.order(), history)
            writer.blob(coder.finish())
        pieces.append(writer.getvalue())
    return pieces

"""Files of D-PCC weights, and the identity by which a stream asks for them."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from pcctool.bundled import bundled_weights
from pcctool.compression.stream.dpcc.network import NARROW, WIDE, Widths
from pcctool.errors import PcctoolError

_WIDE, _NARROW = bytes.fromhex("d4a39dc8"), bytes.fromhex("d1dff8cb")  # what new streams use
# By identity. Streams need their weights for ever, so entries are added and never changed.
SHIPPED = {_WIDE: "dpcc-1.safetensors", _NARROW: "dpcc-2.safetensors"}
_LARGEST_FILE = 1 << 22


class Weights(NamedTuple):
    identity: bytes  # the first four bytes of the file's SHA-256
    layers: dict[str, np.ndarray]  # float16 (inputs + 1, outputs), with the bias last
    widths: Widths


def load_weights(path: Path | None, narrow: bool = False) -> Weights:
    """Read the given weights or, with none, the wide or narrow ones that ship."""
    return _shipped(_NARROW if narrow else _WIDE) if path is None else _parse(_read(path), path)


def weights_for(identity: bytes, path: Path | None) -> Weights:
    """Return the weights that a stream needs: shipped ones, whatever `path` is, or else those of `path`."""
    if identity in SHIPPED:
        return _shipped(identity)
    if path is None:
        raise PcctoolError(
            f"the stream needs weights {identity.hex()}, which do not ship with this release; "
            "pass the file that it was encoded with as --weights, or upgrade pcctool"
        )
    weights = load_weights(path)
    if weights.identity != identity:
        raise PcctoolError(
            f"the stream needs weights {identity.hex()}, but {path} is {weights.identity.hex()}; "
            "pass the file that it was encoded with"
        )
    return weights


@functools.cache
def _shipped(identity: bytes) -> Weights:
    path = bundled_weights(SHIPPED[identity])
    if not path.is_file() or _identity(data := _read(path)) != identity:
        raise PcctoolError(f"the shipped weights {path} are missing or changed; reinstall pcctool")
    return _parse(data, path)


def _identity(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:4]


def _read(path: Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(_LARGEST_FILE)
    except OSError as error:
        raise PcctoolError(f"the weights {path} cannot be read: {error.strerror}; check the path") from error


def _parse(data: bytes, path: Path) -> Weights:
    refusal = PcctoolError(
        f"{path} does not hold weights from `pcctool train dpcc`; "
        "a checkpoint of the authors' D-PCC decodes only their latents, saved as .npz"
    )
    try:
        layers = load(data)
    except (SafetensorError, KeyError, TypeError) as error:  # the last two for a type that NumPy lacks
        raise refusal from error
    if not all(
        values.ndim == 2 and values.dtype == np.float16 and np.isfinite(values).all() for values in layers.values()
    ):
        raise refusal
    shapes = {name: (len(values) - 1, values.shape[1]) for name, values in layers.items()}
    for widths in (WIDE, NARROW):
        if widths.layer_shapes() == shapes:
            return Weights(_identity(data), layers, widths)
    raise refusal

"""The weights of the transform's network, which streams name by number."""

from __future__ import annotations

import functools
import hashlib

from safetensors.numpy import load

from pcctool.bundled import bundled_weights
from pcctool.compression.stream.attributes.transform import Model
from pcctool.compression.stream.wire import newer
from pcctool.errors import PcctoolError

# Streams need their weights for ever, so entries are added and never changed.
_SHA256 = {1: "cecbbb28f182d5879496add2302371175d32bca99a521609aa3871e7eeee3ca5"}


@functools.cache
def load_model(number: int) -> Model:
    """Return a model that ships with pcctool."""
    if number not in _SHA256:
        raise newer(f"attribute model {number}")
    path = bundled_weights(f"attributes-{number}.safetensors")
    data = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(data).hexdigest() != _SHA256[number]:
        raise PcctoolError(f"the attribute coder's weights, {path}, are missing or changed; reinstall pcctool")
    return Model.of(load(data))

"""Coding coordinates with D-PCC: lossy compression that keeps a scan's point count and density."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcctool.compression.encoder.dpcc.encoding import payload_bytes
from pcctool.compression.encoder.dpcc.rate_control import NARROW_QUALITY, encode_to_quality
from pcctool.compression.stream.dpcc.payload import Frame
from pcctool.compression.stream.dpcc.portable import PortableNetwork
from pcctool.compression.stream.dpcc.weight_files import load_weights


@dataclass(frozen=True)
class Geometry:
    """Encoded coordinates, and what they will decode to."""

    payload: bytes
    xyz: np.ndarray  # (M, 3) float64
    frame: Frame  # gives the field coder its anchors
    weights_id: bytes
    error: float  # D1: the RMS distance to the nearest point, in the worse direction


def encode_geometry(
    xyz: np.ndarray, quality: int, weights: Path | None, stored: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Geometry:
    """Encode finite (N, 3) float64 points, N >= 1, at a quality from 1 to 5.

    `stored` rounds (M, 3) points as the output will, so that the error allows for integer or coarse coordinates.
    """
    model = load_weights(weights, narrow=quality == NARROW_QUALITY)
    encoding, decoded, errors = encode_to_quality(PortableNetwork(model), xyz, quality, stored)
    return Geometry(payload_bytes(encoding), decoded, encoding.frame, model.identity, max(errors))

"""D-PCC: lossy compression that keeps a scan's point count and density. Its own streams decode without torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcctool.cloud import PointCloud
from pcctool.compression.dpcc import codec
from pcctool.compression.dpcc.exact import ExactNetwork
from pcctool.compression.dpcc.transfer import transfer_fields
from pcctool.compression.dpcc.weights import load_weights, weights_for

__all__ = ["Geometry", "decode_geometry", "decode_latents", "encode_geometry", "transfer_fields"]


@dataclass(frozen=True)
class Geometry:
    """Encoded coordinates, and what they will decode to."""

    payload: bytes
    xyz: np.ndarray  # (M, 3) float64
    frame: codec.Frame  # gives the field coder its anchors
    weights_id: bytes
    error: float  # D1: the RMS distance to the nearest point, in the worse direction


def encode_geometry(
    xyz: np.ndarray, quality: int, weights: Path | None, stored: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Geometry:
    """Encode finite (N, 3) float64 points, N >= 1, at a quality from 1 to 5.

    `stored` rounds (M, 3) points as the output will, so that the error allows for integer or coarse coordinates.
    """
    from pcctool.compression.dpcc.quality import NARROW_QUALITY, encode_to_quality

    model = load_weights(weights, narrow=quality == NARROW_QUALITY)
    encoding, decoded, errors = encode_to_quality(ExactNetwork(model), xyz, quality, stored)
    return Geometry(encoding.payload(), decoded, encoding.frame, model.identity, max(errors))


def decode_geometry(
    payload: bytes, count: int, weights_id: bytes, weights: Path | None
) -> tuple[np.ndarray, codec.Frame]:
    """Return the `xyz` and `frame` that encoding gave, bit for bit on every machine."""
    return codec.decode(ExactNetwork(weights_for(weights_id, weights)), payload, count)


def decode_latents(data: bytes, weights: Path | None, points: int | None, device: str) -> PointCloud:
    """Decode an .npz of latent points and features with a checkpoint of the authors' code."""
    from pcctool.compression.dpcc import latents

    return latents.decode_latents(data, weights, points, device)

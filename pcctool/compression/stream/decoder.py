"""From a stream's header and body to its cloud. Each mode is imported when it is used, as some start Numba."""

from __future__ import annotations

from pathlib import Path

from pcctool.cloud import PointCloud
from pcctool.compression.stream.checksum import cloud_checksum
from pcctool.compression.stream.container import BOUNDED, EXACT, Header
from pcctool.compression.stream.modes.bounded import read_bounded
from pcctool.compression.stream.modes.exact import read_in_order
from pcctool.compression.stream.wire import Reader
from pcctool.errors import PcctoolError


def read_cloud(header: Header, body: Reader, weights: Path | None) -> PointCloud:
    """Return the cloud, once it is known to be the one that the encoder meant."""
    cloud = _read_body(header, body, weights)
    if header.checksum is not None and cloud_checksum(cloud) != header.checksum:
        raise PcctoolError(
            "the stream is intact but decodes to other values than were encoded; this is a fault in pcctool or the "
            "machine, so keep the stream, report it, and try the release or the machine that wrote it"
        )
    return cloud


def _read_body(header: Header, body: Reader, weights: Path | None) -> PointCloud:
    if header.mode == EXACT:
        return read_in_order(body, header)
    if header.mode == BOUNDED:
        return read_bounded(body, header)
    from pcctool.compression.stream.modes.quality import read_quality

    return read_quality(body, header, weights)

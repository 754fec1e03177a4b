"""An archive is what a file has besides its cloud, so that the two give the file back byte for byte.

It holds the file's headers as they were, and rules by which each byte of a record follows from the cloud's fields.
Where the rules are wrong, as for padding, it holds the difference. LAZ is archived as the LAS inside it.
"""

import io
from typing import BinaryIO

from pcctool.cloud import PointCloud
from pcctool.errors import PcctoolError
from pcctool.formats.archive.frozen import Buffer, checksum_in, rebuild

__all__ = ["checksum_in", "make", "restore", "verify"]


def make(stream: BinaryIO, cloud: PointCloud) -> bytes:
    """Return the archive of the file that the cloud was read from; nothing for text, compressed PCD and E57."""
    from pcctool.formats.archive import layouts, recording

    if (locate := layouts.LOCATORS.get((cloud.meta.format, cloud.meta.encoding))) is None:
        return b""
    stream.seek(0)
    data = _uncompressed(stream) if cloud.meta.format == "laz" else stream.read()
    return recording.record(data, list(locate(io.BytesIO(data), cloud)), cloud)


def restore(cloud: PointCloud, archive: bytes) -> list[Buffer]:
    """Return the file in pieces. Raises PcctoolError unless it has the checksum that was recorded."""
    pieces = rebuild(cloud, archive)
    if cloud.meta.format != "laz":
        return pieces
    from pcctool.formats.las import container

    return container.serialise(container.read_file(io.BytesIO(b"".join(pieces))), compress=True)


def verify(cloud: PointCloud, archive: bytes) -> None:
    """Raise unless `restore` gives the file back; for LAZ, unless what it compresses reads as the source did."""
    pieces = restore(cloud, archive)
    if cloud.meta.format == "laz":
        written, source = (io.BytesIO(b"".join(each)) for each in (pieces, rebuild(cloud, archive)))
        if _uncompressed(written, indexed=False) != _uncompressed(source, indexed=False):
            raise PcctoolError("its points change when they are compressed as LAZ; upgrade lazrs")


def _uncompressed(stream: BinaryIO, indexed: bool = True) -> bytes:
    from pcctool.formats.las import container, copc

    file = container.read_file(stream)
    return b"".join(container.serialise(file if indexed else file.without(copc.USER_ID), compress=False))

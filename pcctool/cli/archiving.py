"""What `encode --verify` checks of files: the one that `decode` would write, and a stream that is there already."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pcctool import formats
from pcctool.batch import Input
from pcctool.errors import PcctoolError

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud
    from pcctool.compression.encoder.options import Options


def check_file(decoded: "PointCloud", archive: bytes) -> None:
    """Raise unless the file that `decode` would write is the source, or else reads back as the decoded cloud."""
    from pcctool.formats import archive as archives

    try:
        if archive:
            archives.verify(decoded, archive)
        else:
            _check_round_trip(decoded)
    except PcctoolError as error:
        raise PcctoolError(f"verification failed, so keep the source: {error}") from error


def check_existing(options: "Options", source: "Input[PointCloud]", stream: bytes) -> str:
    """Raise unless a stream holds this source. Returns how far it does."""
    from pcctool import compression
    from pcctool.compression.encoder.verification import check_same
    from pcctool.compression.pipeline import encode_cloud
    from pcctool.formats.archive import checksum_in

    compression.describe(stream)  # names the damage, if there is any
    if not keeps_everything(options):
        if encode_cloud(source.content, options).data != stream:
            raise PcctoolError("it is not what this input gives with these options and this version")
        return "verified"
    decoded, archive = compression.decode(stream), compression.stored_archive(stream)
    ours = source.content.meta
    as_now = decoded.meta if archive else replace(decoded.meta, las=ours.las, encoding=ours.encoding)  # 0.2.0's differ
    try:
        check_same(source.content, replace(decoded, meta=as_now))
    except PcctoolError:
        raise PcctoolError("it holds other values than this input") from None
    if archive and (not source.archive or checksum_in(decoded, archive) != checksum_in(decoded, source.archive)):
        raise PcctoolError("it holds another file with the same points")
    check_file(decoded, archive)
    return "verified" if archive or not source.archive else "verified to hold the values, but not the file's own bytes"


def keeps_everything(options: "Options") -> bool:
    """Tell whether the options give up nothing."""
    return options.quality is None and options.max_error is None and not options.geometry_only


def format_notes(cloud: "PointCloud") -> tuple[str, ...]:
    """Return a warning if the cloud's file is of a format that `decode` cannot write."""
    if cloud.meta.format is None or cloud.meta.format in formats.FORMATS:
        return ()
    rest = "its photographs, rays with no return and other details" if cloud.meta.format == "e57" else "its own layout"
    return (f"the stream holds its points and decodes to PLY; keep the {cloud.meta.format.upper()} file for {rest}",)


def _check_round_trip(cloud: "PointCloud") -> None:
    import numpy as np

    format = cloud.meta.format if cloud.meta.format in formats.FORMATS else "ply"
    assert format
    names = list(cloud.fields) if cloud.meta.encoding == "plain" else None
    back = formats.loads(formats.dumps(cloud, format), f"cloud.{format}", columns=names)
    shared = cloud.fields.keys() & back.fields.keys() - cloud.meta.words.keys()  # other formats have other names
    with np.errstate(all="ignore"):
        same = (np.array_equal(back.fields[n].astype(cloud.fields[n].dtype), cloud.fields[n], True) for n in shared)
        if len(back.fields) < len(cloud.fields) or not all(same):
            raise PcctoolError(f"as {format.upper()}, its values would change")

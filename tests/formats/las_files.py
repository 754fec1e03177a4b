"""LAS files that laspy cannot write, put together from the specifications."""

import io
import struct

import laspy
import lazrs
import numpy as np


def record(user, number, data, extended=False):
    return struct.pack("<2x16sHQ32x" if extended else "<2x16sHH32x", user, number, len(data)) + data


def plain(version, point_format, count):
    las = laspy.LasData(laspy.LasHeader(version=version, point_format=point_format))
    las.x, las.y, las.z = np.random.default_rng(0).random((3, count)) * 8
    las.write(stream := io.BytesIO())
    return bytearray(stream.getvalue())


def with_waveforms(minor, waves):
    data = plain(f"1.{minor}", 4, 10)
    data[6] |= 2
    struct.pack_into("<Q", data, 227, len(data))
    if minor == 4:
        struct.pack_into("<QI", data, 235, len(data), 1)
    return bytes(data) + record(b"LASF_Spec", 65535, waves, extended=True)


def copc_file():
    """Return 50 points in a root and a child, whose chunk comes first and whose entry has a page of its own."""
    source, layout = plain("1.4", 6, 50), lazrs.LazVlr.new_for_compression(6, 0, True)
    description = record(b"laszip encoded", 22204, layout.record_data()) + record(b"someone", 1, b"else")
    start, stream = 375 + 54 + 160 + len(description), io.BytesIO()
    stream.write(bytes(start))
    compressor = lazrs.LasZipCompressor(stream, layout)
    compressor.compress_chunks([bytes(source[375:975]), bytes(source[975:])])
    compressor.done()
    stream.seek(start)
    (_, first), (_, second) = lazrs.read_chunk_table(stream, layout)[:2]
    block = stream.getvalue()[start:] + bytes(7)  # so that offsets change when it is compressed again
    pages = start + len(block) + 60
    entries = [
        (0, 0, 0, 0, start + 8 + first, second, 30),
        (1, 0, 0, 0, pages + 64, 32, -1),
        (1, 0, 0, 0, start + 8, first, 20),
    ]
    header = source[:375]
    struct.pack_into("<IIB", header, 96, start, 3, 0x86)
    struct.pack_into("<QI", header, 235, pages - 60, 1)
    info = record(b"copc", 1, struct.pack("<5dQQ104x", 4, 4, 4, 4, 1, pages, 64))
    hierarchy = record(b"copc", 1000, b"".join(struct.pack("<4iQii", *entry) for entry in entries), extended=True)
    return bytes(header) + info + description + block + hierarchy

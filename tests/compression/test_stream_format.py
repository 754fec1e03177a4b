"""Stored streams open for ever and alike everywhere, and bad ones are refused with the cause."""

import json
import os
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import coded_clouds as clouds
import numpy as np
import pytest
from coded_clouds import fingerprint

from pcctool.cloud import LasHeader, Metadata
from pcctool.compression import decode, describe, encode
from pcctool.compression.encoder.options import Options
from pcctool.compression.pipeline import encode_cloud
from pcctool.compression.stream import container, schema
from pcctool.compression.stream.container import stored_archive
from pcctool.compression.stream.octree import models
from pcctool.compression.stream.octree.decoding import decode_cells
from pcctool.compression.stream.octree.models import MODELS, model_weights
from pcctool.compression.stream.rangecoder import Coder
from pcctool.compression.stream.wire import Reader, Writer
from pcctool.errors import PcctoolError

GOLDEN = Path(__file__).parent / "golden"
# Released streams and what they decode to. Add to these; never change or remove one.
EXPECTED = json.loads((GOLDEN / "fingerprints.json").read_text())
# The others lie on either side of a limit of the format, and are too large to decode over and over.
ORDINARY = {name: expected for name, expected in EXPECTED.items() if not name.startswith("limit-")}
SMALL = encode(clouds.surface(20))


@pytest.mark.parametrize("name", EXPECTED)
def test_golden_streams_decode_to_the_same_bits(name):
    assert fingerprint(decode((GOLDEN / name).read_bytes())) == EXPECTED[name]


def test_golden_streams_decode_alike_on_a_plain_processor_without_torch():
    """Compiles for the oldest processor of this architecture: narrower vectors, no fused multiply-add."""
    script = (
        "import sys, pathlib, pcctool, coded_clouds;"
        "print(*(coded_clouds.fingerprint(pcctool.decode(pathlib.Path(p).read_bytes())) for p in sys.argv[1:]));"
        "assert 'torch' not in sys.modules"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}  # the cache keeps each processor's code apart
    command = [sys.executable, "-c", script, *(str(GOLDEN / name) for name in ORDINARY)]
    run = subprocess.run(command, cwd=GOLDEN.parent, env=os.environ | settings, capture_output=True, text=True)
    assert (run.stdout.split(), run.returncode) == (list(ORDINARY.values()), 0), run.stderr


def test_golden_streams_decode_alike_when_subnormal_numbers_are_flushed(monkeypatch):
    import torch

    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # the setting belongs to one thread
    torch.set_flush_denormal(True)
    try:
        assert {name: fingerprint(decode((GOLDEN / name).read_bytes())) for name in ORDINARY} == ORDINARY
    finally:
        torch.set_flush_denormal(False)


def test_the_thread_count_does_not_change_a_stream(monkeypatch):
    monkeypatch.setattr("pcctool.compression.encoder.octree.MAX_TILE", 500)
    streams = set()
    for threads in (1, 3):
        monkeypatch.setattr("pcctool.runtime.threads.thread_count", lambda threads=threads: threads)
        streams.add(encode(clouds.surface(), max_error=0.01))
    assert len(streams) == 1


def test_every_cut_and_every_flipped_bit_is_refused():
    for size in range(4, len(SMALL)):
        with pytest.raises(PcctoolError, match="cut short"):
            decode(SMALL[:size])
    for bit in range(8 * len(SMALL)):
        flipped = bytearray(SMALL)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(PcctoolError, match="checksum" if bit >= 56 else None):
            decode(flipped)


def with_checksum(data):
    return data + zlib.crc32(data).to_bytes(4, "little")


def claiming(points, padding=0):
    header, body = container.unwrap(SMALL)
    return container.wrap(replace(header, points=points), body.rest() + bytes(padding))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"ply\nformat ascii 1.0\n", "not a pcctool stream"),
        (SMALL + b"\n", "1 bytes after its end"),
        (with_checksum(SMALL[:4] + b"\3" + SMALL[5:-4]), "format version 3.*upgrade"),
        (container.seal(b"\100" + container.unseal(SMALL)[0][1:]), "mode 64.*upgrade"),
        (claiming(10**15), "cannot hold the 1,000,000,000,000,000 points"),
        (claiming(10**8), "too short for the 100,000,000 rows"),
        (claiming(10**12, padding=10**6), "would take 15,000 GB"),
    ],
    ids=range(8),
)
def test_the_cause_is_named(data, cause):
    with pytest.raises(PcctoolError, match=cause):
        decode(data)


@pytest.mark.parametrize("dtype", ["O", "V99999999999", "U3", "f16", "(9999,)f4"])
def test_only_plain_number_types_are_accepted(dtype):
    with pytest.raises(PcctoolError, match="list of fields"):
        describe(with_schema(json.dumps({"fields": [[axis, dtype] for axis in "xyz"]}).encode()))


def with_schema(text):
    return container.seal(Writer().raw(b"\0\1\0").blob(zlib.compress(text, 1, wbits=-15)).raw(bytes(4)).getvalue())


def test_a_schema_inflates_only_so_far(monkeypatch):
    fields = [[axis, "f4"] for axis in "xyz"]
    with pytest.raises(PcctoolError, match="over 16 MiB of field names"):
        describe(with_schema(json.dumps({"fields": fields, "comments": ["a" * 2**24]}).encode()))
    with pytest.raises(PcctoolError, match="over 1,048,576 columns"):
        describe(with_schema(json.dumps({"fields": fields + [[f"{n}", "u1", 2**16] for n in range(16)]}).encode()))
    monkeypatch.setattr(schema, "_MAX_TEXT", 1 << 10)
    monkeypatch.setattr(schema, "_MAX_LAS_RECORDS", 1 << 20)
    with pytest.raises(PcctoolError, match="over 1 MiB of LAS records"):
        describe(with_schema(json.dumps({"fields": fields}).encode() + bytes(2**20 + 2)))

    def with_records(records):
        return replace(clouds.surface(5), meta=Metadata(las=LasHeader((1, 1, 1), (0, 0, 0), records)))

    for records in (bytes(2**20), np.random.default_rng(0).bytes(2**21)):
        assert decode(encode(with_records(records))).meta.las.template == records
    with pytest.raises(PcctoolError, match="more than a stream holds"):
        encode(with_records(bytes(2**20 + 1)))


def test_words_and_an_archive_are_carried():
    cloud = replace(clouds.surface(9), meta=Metadata(words={"red": ("kerb", "tr\xe4d")}))
    encoded = encode_cloud(cloud, Options(verify=True), archive=b"\0any bytes")
    assert (stored_archive(encoded.data), encoded.decoded.meta.words) == (b"\0any bytes", cloud.meta.words)
    assert stored_archive(SMALL) == b"" and not decode(encode(cloud, geometry_only=True)).meta.words


def test_a_later_octree_model_or_changed_weights_are_named(monkeypatch):
    with pytest.raises(PcctoolError, match=r"octree model 3.*upgrade"):
        decode_cells(b"\3\5\0")
    monkeypatch.setattr(models, "bundled_weights", lambda _: GOLDEN / "fingerprints.json")
    for model in MODELS.values():
        with pytest.raises(PcctoolError, match="missing or changed"):
            model_weights.__wrapped__(model)


@pytest.mark.parametrize("name", ORDINARY)
def test_altered_streams_with_a_right_checksum_decode_or_are_refused(name):
    (content, version), random = container.unseal((GOLDEN / name).read_bytes()), np.random.default_rng(len(name))
    refused = 0
    for _ in range(int(os.environ.get("PCCTOOL_FUZZ_ROUNDS", 40))):
        altered = bytearray(content)
        for _ in range(random.integers(1, 3)):
            place = int(len(altered) * random.random() ** 3)  # headers are where the parsing is
            altered[place : place + random.choice([0, 1, 1, 1, 9])] = random.bytes(random.choice([0, 1, 1, 1]))
        data = container.seal(bytes(altered), version)
        try:
            assert len(decode(data)) == describe(data)["points"]
        except PcctoolError:
            refused += 1
    assert refused


def test_wire_values_come_back():
    numbers = [0, 1, -1, 63, -64, 64, 2**63 - 1, -(2**63)]
    writer = Writer().uint(300).real(-0.1).blob(b"ab")
    for number in numbers:
        writer.sint(number)
    assert writer.getvalue()[:2] == b"\xac\x02"
    reader = Reader(writer.getvalue())
    assert [reader.uint(), reader.real(), reader.blob(), *(reader.sint() for _ in numbers)] == [
        300,
        -0.1,
        b"ab",
        *numbers,
    ]
    reader.finish()


def test_a_last_carry_runs_through_full_words():
    coder = Coder()
    coder.words[:3], coder.state[:3] = (7, 0xFFFF, 0xFFFF), (2**48 - 5, 2**33, 3)
    assert coder.finish() == bytes([0, 8, 0, 0, 0, 0])

"""Stored streams decode to the same bits in every release and on every machine.

The files in golden/ stand for users' archives. Add to them; never replace one.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from dpcc_scenes import hills

from pcctool import compression
from pcctool.compression.encoder.dpcc import analysis
from pcctool.compression.stream.dpcc import network
from pcctool.compression.stream.dpcc.portable import PortableNetwork, exp
from pcctool.compression.stream.dpcc.weight_files import SHIPPED, load_weights, weights_for
from pcctool.training.dpcc import TrainableNetwork

GOLDEN = Path(__file__).parent / "golden"
DIGESTS = json.loads((GOLDEN / "digests.json").read_text())  # SHA-256 of the decoded columns, one after another

# Decodes with library functions that differ between machines made wrong in their third digit.
PERTURBED = """
import hashlib, math, sys
import numba, numpy as np
numba.njit(lambda: 0)()  # Numba looks its functions up now, before they are replaced
for module in (np, math):
    for name in "exp", "exp2", "log", "log2", "log10", "tanh", "sin", "cos", "dot", "einsum":
        if hasattr(module, name):
            setattr(module, name, lambda *a, _exact=getattr(module, name), **k: _exact(*a, **k) * 1.003)
from pcctool import compression
for path in sys.argv[1:]:
    cloud = compression.decode(open(path, "rb").read())
    print(hashlib.sha256(b"".join(column.tobytes() for column in cloud.fields.values())).hexdigest())
assert "torch" not in sys.modules
"""


def digest(name):
    cloud = compression.decode((GOLDEN / name).read_bytes())
    return hashlib.sha256(b"".join(column.tobytes() for column in cloud.fields.values())).hexdigest()


@pytest.mark.parametrize("name", DIGESTS)
def test_golden_streams(name):
    assert digest(name) == DIGESTS[name]


def test_every_shipped_model_is_intact_and_has_a_golden_stream():
    needed = {compression.describe((GOLDEN / name).read_bytes())["weights"] for name in DIGESTS}
    assert needed == {weights_for(identity, None).identity.hex() for identity in SHIPPED}


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_and_flushed_denormals_change_nothing(monkeypatch, threads):
    monkeypatch.setattr("pcctool.runtime.threads.thread_count", lambda: threads)
    torch.set_flush_denormal(True)
    try:
        assert {name: digest(name) for name in DIGESTS} == DIGESTS
    finally:
        torch.set_flush_denormal(False)


def test_another_processor_and_a_perturbed_maths_library_change_nothing():
    """Numba compiles for a processor without AVX or FMA, and NumPy leaves its SIMD code unused."""
    simd = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NPY_DISABLE_CPU_FEATURES": simd}
    names = "tiles-q4.pcc", "narrow-sweep-q5.pcc", "narrow-camera-q5.pcc"
    command = [sys.executable, "-c", PERTURBED, *(GOLDEN / name for name in names)]
    run = subprocess.run(command, env=os.environ | other, capture_output=True, text=True)
    assert run.stdout.split() == [DIGESTS[name] for name in names], run.stderr


@pytest.mark.parametrize("narrow", [False, True])
def test_the_exact_network_is_the_trained_one(narrow):
    skeleton = analysis.Binned.of(hills(2000) * 12).skeleton
    window, block = skeleton.window(skeleton.whole, 2), skeleton.block_of(skeleton.whole)
    seen = (window >= 0).astype(np.float32), network.setting(skeleton.places, np.zeros(network.STYLE))

    def run(net):
        surroundings = [net.array(part) for part in seen]
        messages, *latents = net.absorb(surroundings, block, lambda level, context, scales: scales / 4)
        around = net.take(messages, skeleton.window(skeleton.whole, 1).clip(0).ravel()).reshape(len(window), -1)
        features, density = net.synthesise(surroundings, around, *latents)
        (children,) = net.grow(features, np.arange(len(window)) % 8 + 1)
        return [net.numpy(values) for values in (density, children.offsets, children.shares)]

    weights = load_weights(None, narrow)
    for exact, trained in zip(
        run(PortableNetwork(weights)), run(TrainableNetwork(weights.widths, weights.layers)), strict=True
    ):
        np.testing.assert_allclose(exact, trained, atol=2e-3)


def test_exp_is_accurate():
    x = np.linspace(-20, 20, 999)
    np.testing.assert_allclose(exp(x), np.exp(x), rtol=2e-4)

"""The authors' decoder, against outputs of their own code."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch

from pcctool.compression.paper.decoder import OriginalDecoder
from pcctool.compression.paper.latents import decode_latents
from pcctool.compression.stream.dpcc.directions import DIRECTIONS
from pcctool.errors import PcctoolError

VECTORS = Path(__file__).parent / "vectors"


def vector(name):
    arrays = dict(np.load(VECTORS / f"dpcc_{name}.npz"))
    return arrays, {key[3:]: torch.from_numpy(values) for key, values in arrays.items() if key.startswith("sd.")}


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * max(1, np.abs(expected).max()))


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.fixture
def trained(tmp_path):
    """Vectors of the model with normals, its latents, and its checkpoint."""
    arrays, weights = vector("normals")
    torch.save(weights, tmp_path / "ckpt-best.pth")
    return arrays, arrays["dec.in_xyz"], arrays["dec.in_feats"], tmp_path / "ckpt-best.pth"


def test_directions_are_in_the_authors_order():
    np.testing.assert_allclose(DIRECTIONS, np.load(VECTORS / "dpcc_directions.npz")["directions"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("shapenet", ""), ("shapenet", "small."), ("semantickitti", ""), ("normals", ""), ("edgeconv_half", "")],
)
def test_every_stage_matches(name, prefix):
    arrays, weights = vector(name)
    expected = {key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)}
    decoder = OriginalDecoder(weights)
    points, features = torch.from_numpy(expected["dec.in_xyz"]), torch.from_numpy(expected["dec.in_feats"])
    if "xyzs.hat" in expected:
        assert_close(decoder.latent_points(torch.from_numpy(expected["xyzs.hat"])), expected["dec.in_xyz"])
    assert decoder.stages == 3
    for index in range(3):
        stage = decoder.stage(index, points, features)
        for key, actual in zip(("cand_xyz", "cand_feats", "count", "xyz", "feats"), stage, strict=True):
            if index == 0 or not key.startswith("cand"):
                assert_close(actual, expected[f"dec{index}.{key}"])
        points, features = stage.points, stage.features


def test_latents_decode_in_every_layout(trained):
    arrays, points, features, checkpoint = trained
    for data in (
        npz(latent_xyzs=points, latent_feats=features),
        npz(latent_xyzs=points.T[None], latent_feats=features.T[None].astype(np.float64)),
        npz(latent_xyzs_code=arrays["xyzs.hat"], latent_feats=features),
        (VECTORS / "dpcc_normals.npz").read_bytes(),
    ):
        cloud = decode_latents(data, checkpoint, None, "cpu")
        assert_close(cloud.xyz, arrays["dec2.xyz"])
        assert_close(np.column_stack([cloud.fields[name] for name in cloud.normal_names]), arrays["normals"])


def test_blocks_go_to_their_centres(trained):
    arrays, points, features, checkpoint = trained
    centres = np.array([[5e5, 4e6, 0], [5e5, 4e6, 22]])
    data = npz(latent_xyzs=[points, points], latent_feats=[features, features], centres=centres, scale=11)
    cloud = decode_latents(data, checkpoint, None, "cpu")
    for block, centre in enumerate(centres):
        assert_close((cloud.xyz[cloud.fields["block"] == block] - centre) / 11, arrays["dec2.xyz"])


def test_counts_can_be_fixed(trained):
    _, points, features, checkpoint = trained
    for count in (1, 100, 1000):
        assert len(decode_latents(npz(xyz=points, feats=features), checkpoint, count, "cpu")) == count
    data = npz(xyz=[points, -points], feats=[features, -features], downsample_rate=[1 / 4, 1 / 2, 1 / 2])
    assert np.bincount(decode_latents(data, checkpoint, None, "cpu").fields["block"]).tolist() == [19 * 16] * 2


def test_bad_latents_and_checkpoints_are_named(trained, tmp_path):
    _, points, features, checkpoint = trained
    good = npz(xyz=points, feats=features)
    torch.save({"layer.weight": torch.zeros(3)}, tmp_path / "other.pth")
    torch.save(Path("a class that is not allowed"), tmp_path / "object.pth")
    for data, weights, cause in (
        (good, None, "--weights"),
        (good, tmp_path / "other.pth", "does not hold a D-PCC decoder"),
        (good, tmp_path / "object.pth", "not safe to load"),
        (good[:-30], checkpoint, "not a readable .npz"),
        (npz(xyz=np.array([{}]), feats=features), checkpoint, "not a readable .npz"),
        (npz(cloud=points), checkpoint, "holds no latents"),
        (npz(xyz=points, feats=features[:, :5]), checkpoint, "this checkpoint needs"),
        (npz(xyz=points * np.nan, feats=features), checkpoint, "finite"),
        (npz(xyz=points, feats=features, downsample_rate=[0, 0, 0]), checkpoint, "downsample_rate"),
    ):
        with pytest.raises(PcctoolError, match=cause):
            decode_latents(data, weights, None, "cpu")

import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from pcctool import ops
from pcctool.completion.paper.checkpoints import OriginalModel, load_original
from pcctool.completion.paper.fast import FastGRNet
from pcctool.completion.paper.network import OriginalGRNet
from pcctool.errors import PcctoolError

DATA = Path(__file__).parent / "data"
VECTORS = {name: torch.tensor(array) for name, array in np.load(DATA / "grnet_net.npz").items()}
SCAN = VECTORS["input"][None]
KEPT_BY_THE_AUTHORS = SCAN.sum(-1) != 0


def synthetic_weight(key, shape):
    """The weights with which the authors' network produced the vectors."""
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    u = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    if key == "fc14.weight":
        u = u * np.sqrt(3 / 112) * 0.05
    elif len(shape) > 1:
        u *= np.sqrt(3 / (8 * shape[0] if key.startswith("dconv") else np.prod(shape[1:])))
    elif key == "dconv10.1.bias":
        u[:] = -1
    elif key.endswith((".1.weight", "running_var")):
        u = 1 + 0.25 * u
    else:
        u *= 0.01 if key == "fc14.bias" else 0.1
    return torch.from_numpy(u.astype(np.float32))


@pytest.fixture(scope="module")
def weights():
    rows = [line.split("\t") for line in (DATA / "grnet_keys.tsv").read_text().splitlines()[1:]]
    return {key: synthetic_weight(key, [int(n) for n in shape.split("x") if n != "scalar"]) for key, shape, *_ in rows}


@pytest.fixture(scope="module")
def network(weights):
    with torch.device("meta"):
        network = OriginalGRNet()
    network.load_state_dict(weights, assign=True)
    return network.eval()


@pytest.fixture(scope="module")
def fast(network):
    return FastGRNet(network)


def assert_matches(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * max(1, float(expected.abs().max())))


@pytest.mark.parametrize("path", ["network", "fast"])
@torch.no_grad()
def test_matches_the_authors_and_pointr(request, path):
    model = request.getfixturevalue(path)
    grid, maps = model.unet(ops.gridding(SCAN, 64, KEPT_BY_THE_AUTHORS))
    assert_matches(grid.flatten(), VECTORS["grid_out"].flatten())
    for name, feature_map in zip(("d32", "d16", "d8"), maps, strict=True):
        assert_matches(feature_map.flatten()[::101], VECTORS[f"tap.{name}"])
    candidates = torch.cat([SCAN, ops.gridding_reverse(grid)[0]], dim=1)[0]
    assert_matches(candidates[VECTORS["coarse_index"].long()], VECTORS["coarse"], 1e-3)
    assert_matches(model.densify(VECTORS["coarse"][None], maps)[0], VECTORS["dense"])

    _, maps = model.unet(ops.gridding(SCAN / 2, 64, KEPT_BY_THE_AUTHORS))
    assert_matches(model.densify(VECTORS["pointr.coarse"][None] / 2, maps)[0] * 2, VECTORS["pointr.dense"])


@pytest.mark.parametrize(("centre", "spread"), [((-1, 0.95, 0.1), 0.1), ((0, 0, 0), 1.5)])
@torch.no_grad()
def test_the_fast_path_holds_at_and_beyond_the_edges(network, fast, centre, spread):
    points = torch.randn(1, 200, 3, generator=torch.Generator().manual_seed(1)) * spread + torch.tensor(centre)
    grid = ops.gridding(points, 64)
    (expected, maps), (actual, fast_maps) = network.unet(grid), fast.unet(grid)
    assert_matches(actual, expected, 1e-5)
    assert_matches(fast.densify(points, fast_maps), network.densify(points, maps), 1e-5)


def test_gradients_reach_every_weight(network):
    coarse, dense = network(SCAN, KEPT_BY_THE_AUTHORS, np.random.default_rng(0), coarse_points=64)
    loss = sum(d.mean() for cloud in (coarse, dense) for d in ops.chamfer_distances(cloud, SCAN + 0.1))
    assert all(grad.isfinite().all() and grad.any() for grad in torch.autograd.grad(loss, [*network.parameters()]))


def test_a_dense_scan_is_thinned_and_points_that_sum_to_zero_are_kept(network, monkeypatch):
    grids, unet = [], FastGRNet.unet
    monkeypatch.setattr(FastGRNet, "unet", lambda self, grid: (grids.append(grid), unet(self, grid))[1])
    points = np.float32([[0.25, -0.25, 0], [0, 0, 0]]).repeat(1500, axis=0)
    assert OriginalModel(network).predict(points, np.random.default_rng(0)).shape == (16384, 3)
    assert grids[0][0, 40, 24, 32] + grids[0][0, 32, 32, 32] == 2048


def test_loads_both_kinds_of_checkpoint(tmp_path, weights):
    path, points = tmp_path / "grnet.pth", SCAN[KEPT_BY_THE_AUTHORS].numpy()
    authors = {"grnet": {f"module.{key}": value for key, value in weights.items()}, "best_metrics": {"F-Score": 0.7}}
    torch.save(authors, path, _use_new_zipfile_serialization=False)
    halved = load_original(path).predict(points / 2, np.random.default_rng(0))
    torch.save({"base_model": weights, "optimizer": {"state": {}}, "epoch": 3}, path)
    np.testing.assert_array_equal(load_original(path).predict(points, np.random.default_rng(0)), halved * 2)
    path.unlink()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "cut short"),
        (b"<html>Sign in to download</html>", "not a torch file"),
        ({"grnet": os.getcwd}, "not safe to load"),
        ([1, 2], "no 'grnet'"),
        ({"base_model": {"encoder.weight": torch.zeros(2)}}, "another network"),
        ({"grnet": {"conv1.0.weight": torch.full((32, 1, 4, 4, 4), torch.nan)}}, "NaN"),
    ],
)
def test_other_files_get_a_clear_error(tmp_path, content, message):
    path = tmp_path / "weights.pth"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        torch.save(content, path)
    with pytest.raises(PcctoolError, match=message):
        load_original(path)

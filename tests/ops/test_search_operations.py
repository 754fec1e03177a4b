import pytest
import torch

from pcctool import ops
from pcctool.ops import search_cuda


def make_cloud(kind, batch, count, seed):
    points = torch.randn(batch, count, 3, generator=torch.Generator().manual_seed(seed))
    if kind == "lattice":
        points = (points * 2).round()
    elif kind == "crowd":
        points[:, count // 4 :] = 0.25
    elif kind == "scales":
        points *= 10 ** torch.linspace(-10, 15, count)[:, None]
    elif kind == "line":
        points[..., 1:] = 7
    return points


def squared_distances(a, b):
    x, y, z = (a[:, :, None] - b[:, None]).square().unbind(-1)
    return x + y + z


@pytest.fixture(params=["small", "large"], autouse=True)
def cloud_size(request, monkeypatch):
    """Send the same clouds down both CUDA routes."""
    monkeypatch.setattr(search_cuda, "SMALL_CLOUD", 10**9 if request.param == "small" else 0)


@pytest.mark.parametrize("kind", ["normal", "lattice", "crowd", "scales", "line"])
def test_knn_equals_brute_force(device, kind):
    cases = [(1, 1, 1, 1), (2, 5, 3, 8), (2, 129, 257, 1), (1, 70, 1025, 16), (3, 9, 130, 5), (1, 33, 700, 100)]
    for seed, (batch, n, m, k) in enumerate([*cases, (1, 0, 4, 2), (0, 4, 4, 2), (1, 40, 65, 17)]):
        query, reference = make_cloud(kind, batch, n, seed), make_cloud(kind, batch, m, seed + 100)
        distances, indices = squared_distances(query, reference).sort(stable=True)
        found = ops.knn(query.to(device), reference.to(device), k)
        assert torch.equal(found.indices.cpu(), indices[..., :k])
        assert torch.equal(found.squared_distances.cpu(), distances[..., :k])


@pytest.mark.parametrize("kind", ["normal", "lattice", "crowd", "scales"])
def test_each_sample_is_a_farthest_point(device, kind):
    for batch, n, count in [(1, 1, 1), (2, 7, 7), (1, 1300, 12)]:
        points = make_cloud(kind, batch, n, seed=n)
        chosen = ops.farthest_points(points.to(device), count).cpu()
        gaps = squared_distances(points.take_along_dim(chosen[..., None], 1), points).cummin(1).values[:, :-1]
        assert not chosen[:, 0].any()
        assert torch.equal(gaps.take_along_dim(chosen[:, 1:, None], 2)[..., 0], gaps.amax(2))


def test_chamfer_matches_the_authors(vectors):
    a, b = vectors["chamfer.a"].requires_grad_(), vectors["chamfer.b"].requires_grad_()
    to_b, to_a = ops.chamfer_distances(a, b)
    loss = to_b.mean() + to_a.mean()
    loss.backward()
    actual = {"dist_a": to_b, "dist_b": to_a, "loss": loss, "grad_a": a.grad, "grad_b": b.grad}
    for name, value in actual.items():
        torch.testing.assert_close(value, vectors[f"chamfer.{name}"], rtol=0, atol=1e-6)
    assert torch.equal(ops.knn(a, b, 1).indices[..., 0], vectors["chamfer.idx_a"].long())


def test_ties_fall_as_in_dpcc(vectors):
    points = vectors["ties.points"]
    chosen = ops.farthest_points(points, 42)
    assert chosen.tolist() == vectors["ties.fps"].tolist()
    assert ops.knn(points, points[chosen], 1).indices[:, 0].tolist() == vectors["ties.nearest"].tolist()
    expected = (points[vectors["ties.knn16"].long()] - points[chosen, None]).square().sum(-1)
    assert torch.equal(ops.knn(points[chosen], points, 16).squared_distances, expected)
    short = vectors["short.points"]
    assert ops.knn(short, short, 8).indices.tolist() == vectors["short.knn8"][:, :5].tolist()


def test_a_crowd_of_duplicates_gives_its_first_members(device):
    points = make_cloud("crowd", 1, 20_000, seed=0)[0].to(device)
    assert ops.knn(points[-100:], points, 3).indices.tolist() == [[5_000, 5_001, 5_002]] * 100


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
def test_unusable_coordinates_are_refused(value):
    with pytest.raises(ValueError, match="NaN, infinite or huge"):
        ops.knn(torch.zeros(2, 3), torch.full((2, 3), value), 1)

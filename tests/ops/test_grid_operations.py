import pytest
import torch

from pcctool import ops


def assert_matches(actual, expected):
    tolerance = 1e-5 * max(1, float(expected.abs().max()))
    torch.testing.assert_close(actual.detach().reshape(expected.shape), expected, rtol=0, atol=tolerance)


def uniform(device, *shape, seed=0):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * 2 - 1).to(device)


def test_gridding_matches_the_authors(vectors):
    points = vectors["gridding.points"].requires_grad_()
    grid = ops.gridding(points, 8, mask=points.sum(-1) != 0)
    grid.backward(vectors["gridding.grad_grid"].view_as(grid))
    assert_matches(grid, vectors["gridding.grid"])
    assert_matches(points.grad, vectors["gridding.grad_points"])


@pytest.mark.parametrize("case", ["reverse", "reverse_edge"])
def test_reverse_matches_the_authors(vectors, case):
    grid = vectors[f"{case}.grid"].view(-1, 8, 8, 8).requires_grad_()
    points, mask = ops.gridding_reverse(grid)
    points.backward(vectors[f"{case}.grad_points"])
    assert_matches(points, vectors[f"{case}.points"])
    assert_matches(grid.grad, vectors[f"{case}.grad_grid"])
    assert not points[~mask].any()


@pytest.mark.parametrize(("case", "radius"), [("sampling", 1), ("sampling_n2", 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_sampling_matches_the_authors(vectors, case, radius, layout):
    features = vectors[f"{case}.features"].contiguous(memory_format=layout).requires_grad_()
    sampled = ops.cubic_sampling(vectors[f"{case}.points"], features, radius)
    (grad,) = torch.autograd.grad(sampled, features, vectors[f"{case}.grad_out"])
    assert torch.equal(sampled, vectors[f"{case}.out"])
    assert_matches(grad, vectors[f"{case}.grad_features"])
    assert grad.is_contiguous(memory_format=torch.channels_last_3d)


def test_gridding_loss_matches_the_authors(vectors):
    pred, truth = vectors["gridloss.pred"].requires_grad_(), vectors["gridloss.gt"].requires_grad_()
    masks = {"pred_mask": pred.sum(-1) != 0, "truth_mask": truth.sum(-1) != 0}
    loss = ops.gridding_loss(pred, truth, (8, 16), (0.1, 0.01), **masks)
    loss.backward()
    for actual, name in [
        (loss, "loss"),
        (pred.grad, "grad_pred"),
        (truth.grad, "grad_gt"),
        (ops.gridding_loss(pred, truth, **masks), "loss_128"),
    ]:
        expected = vectors[f"gridloss.{name}"]
        assert_matches(actual / expected.abs().max(), expected / expected.abs().max())


@pytest.mark.parametrize(("batch", "count", "size"), [(1, 1, 2), (3, 257, 6), (2, 0, 4), (0, 5, 4), (1, 1000, 16)])
def test_gridding_keeps_mass_and_centre_in_any_order(device, batch, count, size):
    points = (uniform(device, batch, count, 3, seed=count) + 1) * (1 - 1 / size) - 1
    grid = ops.gridding(points, size)
    vertices = torch.cartesian_prod(*[torch.arange(size, device=device) * 2 / size - 1] * 3)
    torch.testing.assert_close(grid.sum((1, 2, 3)), torch.full((batch,), float(count), device=device))
    torch.testing.assert_close((grid.flatten(1)[..., None] * vertices).sum(1), points.sum(1), rtol=0, atol=1e-3)
    assert torch.equal(grid, ops.gridding(points.flip(1), size))


def test_points_that_sum_to_zero_are_real(device):
    grid = ops.gridding(torch.tensor([[[0.5, -0.5, 0], [0, 0, 0]]], device=device), 4)
    assert grid[0, 3, 1, 2] == grid[0, 2, 2, 2] == 1
    points, mask = ops.gridding_reverse(grid)
    assert mask[0, (3 * 4 + 3) * 4 + 3] and not points[0, (3 * 4 + 3) * 4 + 3].any()


@pytest.mark.parametrize("value", [1.0, -1.6, 50, -1e30, float("inf"), float("nan")])
def test_points_off_the_grid_touch_nothing(device, value):
    points = torch.zeros(3, 3, device=device).fill_diagonal_(value)[None].requires_grad_()
    grid = ops.gridding(points, 4)
    grid.sum().backward()
    assert not grid.any() and not points.grad.any()
    assert not ops.cubic_sampling(points, torch.ones(1, 2, 4, 4, 4, device=device)).any()


@pytest.mark.parametrize("channels", [1, 33])
def test_sampling_is_indexing(device, channels):
    points, features = uniform(device, 2, 9, 3) * 0.6, uniform(device, 2, channels, 6, 6, 6)
    corners = torch.cartesian_prod(*[torch.arange(2, device=device)] * 3)
    x, y, z = ((points * 3 + 3).floor().long()[:, :, None] + corners).unbind(-1)
    expected = features[torch.arange(2, device=device)[:, None, None], :, x, y, z]
    assert torch.equal(ops.cubic_sampling(points, features), expected)


@pytest.mark.parametrize("channels", [1, 37])
def test_weighted_sampling_sums_the_vertices(device, channels):
    points, weights = uniform(device, 2, 9, 3) * 1.2, uniform(device, 2, 9, 8)
    features, grad = uniform(device, 2, channels, 6, 6, 6).requires_grad_(), uniform(device, 2, 9, channels)
    actual = ops.cubic_sampling(points, features, weights=weights)
    expected = (weights[..., None] * ops.cubic_sampling(points, features)).sum(2)
    assert_matches(actual, expected.detach())
    assert_matches(*(torch.autograd.grad(result, features, grad)[0] for result in (actual, expected)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.gridding(torch.zeros(4, 3), 8),
        lambda: ops.gridding(torch.zeros(1, 4, 3).double(), 8),
        lambda: ops.gridding(torch.zeros(1, 4, 3), 7),
        lambda: ops.gridding(torch.zeros(1, 4, 3), 8, torch.ones(1, 3, dtype=torch.bool)),
        lambda: ops.gridding_reverse(torch.zeros(1, 4, 4, 6)),
        lambda: ops.cubic_sampling(torch.zeros(2, 4, 3), torch.zeros(1, 2, 4, 4, 4)),
        lambda: ops.cubic_sampling(torch.zeros(1, 4, 3), torch.zeros(1, 2, 4, 4, 4), weights=torch.zeros(1, 4, 7)),
    ],
)
def test_wrong_arguments_never_reach_a_kernel(call):
    with pytest.raises(ValueError, match="must be"):
        call()

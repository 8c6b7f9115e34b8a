from math import pi, sqrt

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from lipbnn.bounds.lipschitz import ascent, eclipse
from lipbnn.bounds.lipschitz.eclipse import eclipse_fast
from lipbnn.bounds.lipschitz.products import constants, frobenius_bound, product_bound
from lipbnn.bounds.tracing import UnboundableError, graph_of
from lipbnn.model.architectures import ACTIVATIONS
from lipbnn.model.network import Network
from lipbnn.model.norms import spectral_norm
from lipbnn.model.posterior import Ensemble


def graph(ensemble):
    return graph_of(ensemble, torch.rand(3, *ensemble.network.shape, generator=seeded()))


def lower_bound(ensemble, images, generator):
    own = graph(ensemble)
    return max(ascent.lower_bound(ensemble, own, points) for points in ascent.steep_points(own, images, generator))


def upper_bound(ensemble):
    return eclipse.upper_bound(graph(ensemble))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def steepest(ensemble, points, quantile=1.0):
    """The largest norm of the mean logits' Jacobian at the points, or a quantile of the norms."""
    points = points.double().requires_grad_()
    logits = ensemble.network(points[..., None, None], ensemble.weights.double()).mean(0)
    rows = [torch.autograd.grad(column.sum(), points, retain_graph=True)[0] for column in logits.T]
    return torch.linalg.matrix_norm(torch.stack(rows, 1), 2).quantile(quantile).item()


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (1, 5)])
def test_spectral_norm_is_the_largest_singular_value(shape):
    matrix = torch.randn(shape, generator=seeded()).double()
    assert spectral_norm(matrix).item() == pytest.approx(torch.linalg.svdvals(matrix)[0].item())


def test_all_bounds_meet_on_a_linear_network(make_ensemble):
    ensemble = make_ensemble(0, widths=(), samples=4, pixels=5)
    matrices = ensemble.network.matrices(ensemble.weights)[0].double() / ensemble.network.input_std.flatten()
    truth = torch.linalg.matrix_norm(matrices.mean(0), 2).item()
    lower, upper = lower_bound(ensemble, torch.zeros(1, 5, 1, 1), seeded()), upper_bound(ensemble)
    assert truth * (1 - 1e-5) < lower <= upper == pytest.approx(truth)
    product = constants(graph(ensemble)).mean().item()
    assert product == pytest.approx(torch.linalg.matrix_norm(matrices, 2).mean().item())


def test_the_papers_bounds_in_closed_form():
    network = Network(nn.Sequential(nn.Flatten(), nn.Linear(1, 2), nn.Sigmoid(), nn.Linear(2, 1)), (1, 1, 1), 1)
    network.set_normalization(torch.tensor(0.3), torch.tensor(0.5))
    generator = seeded()
    estimate = product_bound(network, lambda size: 3 * torch.randn(size, network.size, generator=generator), 1000, True)
    rayleigh_mean = 3 * sqrt(pi / 2)
    assert estimate == pytest.approx(rayleigh_mean**2 / 4 / 0.5, rel=0.07)
    assert frobenius_bound(network, torch.full((network.size,), 9.0)) == pytest.approx(2 * 9 / 4 / 0.5)


def test_eclipse_follows_the_published_recursion():
    generator = seeded()
    matrices = [torch.randn(shape, generator=generator).double() for shape in ((6, 4), (5, 6), (7, 5), (3, 7))]
    m = torch.eye(4).double()
    for w in matrices:
        s = w @ m.inverse() @ w.T
        multiplier = 2 / torch.linalg.matrix_norm(s, 2)
        m = multiplier * torch.eye(len(s)) - multiplier**2 / 4 * s
    assert eclipse_fast(matrices) == pytest.approx(torch.linalg.matrix_norm(s, 2).sqrt().item())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 999), st.lists(st.integers(1, 6), min_size=1, max_size=3), st.integers(1, 4), st.integers(1, 12))
def test_no_slope_exceeds_the_upper_bound(make_ensemble, activation, seed, widths, samples, joint_width):
    ensemble = make_ensemble(seed, widths, activation, samples)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(eclipse, "JOINT_WIDTH", joint_width)
        upper = upper_bound(ensemble)
    assert steepest(ensemble, 4 * torch.rand(1000, 2, generator=seeded(seed)) - 1.5) <= upper * (1 + 1e-9)
    assert upper <= constants(graph(ensemble)).mean().item() * (1 + 1e-9)


def test_noise_cancels_in_the_upper_bound(make_ensemble, monkeypatch):
    ensemble = make_ensemble(0, widths=(8,), samples=20, pixels=100, classes=10)
    together = upper_bound(ensemble)
    monkeypatch.setattr(eclipse, "JOINT_WIDTH", 1)
    assert together < 0.6 * upper_bound(ensemble)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_ascent_reaches_the_steepest_percent_of_the_square(make_ensemble, activation):
    ensemble = make_ensemble(1, activation=activation)
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 100)] * 2)
    lower = lower_bound(ensemble, torch.rand(16, 2, 1, 1, generator=seeded()), seeded())
    assert 0.999 * steepest(ensemble, grid, 0.99) < lower < 1.01 * steepest(ensemble, grid)


def test_ascent_beats_random_search(make_ensemble, monkeypatch):
    monkeypatch.setattr(ascent, "STEPS", 15)
    ensemble = make_ensemble(0, widths=(24, 24), pixels=100, scale=0.3)
    points = torch.rand(1000, 100, generator=seeded())
    assert 1.2 * steepest(ensemble, points) < lower_bound(ensemble, points[..., None, None], seeded())


def test_zero_weights_have_no_slope(make_ensemble):
    ensemble = make_ensemble(0, scale=0)
    assert lower_bound(ensemble, torch.zeros(1, 2, 1, 1), seeded()) == upper_bound(ensemble) == 0


def test_layers_without_bias_or_activation():
    body = nn.Sequential(nn.Flatten(), nn.Linear(1, 1, bias=False), nn.Linear(1, 1), nn.ReLU(True), nn.Linear(1, 1))
    ensemble = Ensemble(Network(body, (1, 1, 1), 1), torch.tensor([[2.0, 3, 0, 5, 0]]))
    assert lower_bound(ensemble, torch.ones(1, 1, 1, 1), seeded()) == pytest.approx(30)
    assert upper_bound(ensemble) == pytest.approx(30)


@pytest.mark.parametrize("activation", [nn.GELU(), nn.LeakyReLU(-0.5), nn.LeakyReLU(2), nn.ELU(2), nn.LayerNorm(2)])
def test_activations_with_other_slopes_are_not_bounded(activation):
    body = nn.Sequential(nn.Flatten(), nn.Linear(1, 2), activation, nn.Linear(2, 2))
    network = Network(body, (1, 1, 1), 2)
    with pytest.raises(UnboundableError, match=r"calls `(gelu|leaky_relu|elu|layer_norm)`"):
        graph(Ensemble(network, torch.ones(1, network.size)))

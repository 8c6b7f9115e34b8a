from math import pi, sqrt

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lipbnn import regression_uncertainty
from lipbnn.inference.vi.bound import expected_maximum, noise_bound, tracked_spectral_norm
from lipbnn.inference.vi.loop import layer_norms
from lipbnn.inference.vi.penalties import Layer, direct, sebr, sebr_literal, weight_decay
from lipbnn.model.norms import spectral_norm, top_singular_vector
from lipbnn.model.posterior import MeanField

RELEASED_START = {"initial_mean": "uniform", "initial_std": [0.048587, 0.126928]}
seeds, sides = st.integers(0, 1000), st.integers(1, 12)


def gaussian_matrix(rows, columns, seed=0):
    draws = torch.Generator().manual_seed(seed)
    mean, std = torch.randn(rows, columns, generator=draws), 0.1 + torch.rand(rows, columns, generator=draws)
    return mean.requires_grad_(), std.requires_grad_(), draws


def sampled_maximum(std, count, draws):
    return (std * torch.randn(count, *std.shape, generator=draws)).abs().amax((1, 2)).mean()


def theorem_2(mean, std, count, draws):
    """The bound as the paper writes it: by SVD and plain Monte Carlo."""
    lines = std.norm(dim=1).max() + std.norm(dim=0).max()
    return torch.linalg.matrix_norm(mean, 2) + lines + sampled_maximum(std, count, draws)


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def test_the_expected_maximum_has_its_closed_forms():
    assert expected_maximum(torch.tensor([[3.0]]))[0].item() == pytest.approx(3 * sqrt(2 / pi), rel=1e-3)
    assert expected_maximum(torch.tensor([[3.0, 4.0]]))[0].item() == pytest.approx(5 * sqrt(2 / pi), rel=1e-3)
    assert expected_maximum(torch.tensor([[3.0, 0.0]]))[0].item() == pytest.approx(3 * sqrt(2 / pi), rel=1e-3)


@given(rows=sides, columns=sides, seed=seeds)
def test_the_expected_maximum_is_that_of_monte_carlo(rows, columns, seed):
    _, std, draws = gaussian_matrix(rows, columns, seed)
    expected = sampled_maximum(std.detach(), 10_000, draws)
    assert expected_maximum(std.detach())[0].item() == pytest.approx(expected.item(), rel=0.03)


@pytest.mark.parametrize("squared", [True, False])
@pytest.mark.parametrize("penalty", [sebr, lambda *given, squared: sebr_literal(*given, 200, 1500, squared)])
def test_value_and_gradient_are_those_of_svd_and_monte_carlo(penalty, squared):
    *first, draws = gaussian_matrix(4, 6)
    *second, _ = gaussian_matrix(5, 3, seed=1)
    found = penalty([Layer(*first, {}), Layer(*second, {})], draws, squared=squared)
    bounds = torch.stack([theorem_2(*layer, 100_000, draws) for layer in (first, second)])
    expected = bounds.square().sum() / 2 if squared else bounds.sum()
    assert found.item() == pytest.approx(expected.item(), rel=0.005)
    gradients = [torch.autograd.grad(value, first + second) for value in (found, expected)]
    assert max(map(relative_error, *gradients)) < (0.01 if penalty is sebr else 0.1)


def test_the_direct_penalty_is_half_the_squared_expected_norm():
    mean, std, draws = gaussian_matrix(4, 6)
    expected = torch.linalg.matrix_norm(mean + std * torch.randn(20_000, 4, 6, generator=draws), 2).mean() ** 2 / 2
    assert direct([Layer(mean, std, {})], draws, 20, 500).item() == pytest.approx(expected.item(), rel=0.04)


@pytest.fixture(scope="module")
def wide(new_trainer):
    """The authors' start, where the largest singular values lie within a percent of each other."""
    return new_trainer((1, 28, 28), classes=10, model="mlp-1200", training=RELEASED_START)


def test_value_and_gradient_hold_at_the_1200_wide_start(wide):
    mean, std = (part.detach().requires_grad_() for part in wide.posterior().matrices()[1])
    draws = torch.Generator().manual_seed(0)
    found = sebr([Layer(mean, std, {})], draws, squared=False)
    mean_gradient, std_gradient = torch.autograd.grad(found, (mean, std))
    left, values, right = torch.linalg.svd(mean.detach())
    assert values[1] > 0.99 * values[0]
    assert relative_error(mean_gradient, torch.outer(left[:, 0], right[0])) < 0.01

    lines = std.norm(dim=1).max() + std.norm(dim=0).max()
    maximum = sum(sampled_maximum(std, 10, draws) for _ in range(4)) / 4
    assert (found - values[0] - lines).item() == pytest.approx(maximum.item(), rel=0.03)
    # Each draw's gradient is a single entry, so compare how much of it falls on the widest entries.
    smooth, sampled = std_gradient - torch.autograd.grad(lines, std)[0], torch.autograd.grad(maximum, std)[0]
    assert smooth.sum().item() == pytest.approx(sampled.sum().item(), rel=0.04)
    widest = std > 0.12
    shares = [(gradient[widest].sum() / gradient.sum()).item() for gradient in (smooth, sampled)]
    assert shares[0] == pytest.approx(shares[1], abs=0.2)


def test_the_start_has_the_norms_of_the_papers_figure_1(wide):
    norms = layer_norms(wide, 0)
    assert [norms[f"norm_{layer}"] for layer in (1, 2, 3)] == pytest.approx([6.4, 7.1, 3.9], abs=0.15)
    assert [norms[f"bound_{layer}"] for layer in (1, 2, 3)] == pytest.approx([9.6, 10.6, 5.9], abs=0.15)


def test_the_vector_keeps_up_while_the_penalty_flattens_the_spectrum():
    draws = torch.Generator().manual_seed(0)
    matrix = (torch.randn(150, 200, generator=draws) / 7).requires_grad_()
    vector, start, shares = top_singular_vector(matrix.detach()), spectral_norm(matrix).item(), []
    for _ in range(300):
        estimate = tracked_spectral_norm(matrix, vector, 3)
        shares.append((estimate / torch.linalg.matrix_norm(matrix, 2)).item())
        (gradient,) = torch.autograd.grad(estimate, matrix)
        matrix.data -= 0.02 * gradient + 1e-4 * torch.randn(150, 200, generator=draws)
    assert min(shares) > 0.93 and sum(shares) / len(shares) > 0.97 and max(shares) < 1.0001
    assert spectral_norm(matrix) < 0.9 * start


@given(rows=sides, columns=sides, seed=seeds, activation=st.sampled_from([torch.relu, torch.tanh]))
def test_theorem_1_a_layer_stretches_no_more_than_its_expected_norm(rows, columns, seed, activation):
    mean, std, draws = gaussian_matrix(rows, columns, seed)
    weights = (mean + std * torch.randn(50, rows, columns, generator=draws)).detach()
    point, shift = torch.randn(2, columns, generator=draws)
    change = (activation(weights @ (point + shift)) - activation(weights @ point)).norm(dim=1).mean()
    expected_norm = torch.stack([spectral_norm(weight) for weight in weights]).mean()
    assert change <= expected_norm * shift.norm() * 1.0001
    assert expected_norm <= spectral_norm(mean) + noise_bound(std)


@given(seed=seeds, weight=st.floats(0.01, 0.5))
def test_theorem_3_a_step_with_sebr_leaves_less_epistemic_uncertainty(new_trainer, seed, weight):
    def after_one_step(sebr_lambda):
        training = {"optimizer": "sgd", "learning_rate": 0.1, "initial_std": [0.2, 0.8]}
        trainer = new_trainer(model={"widths": []}, seed=seed, sebr_lambda=sebr_lambda, training=training)
        trainer.step(torch.arange(20))
        posterior = MeanField(trainer.network, trainer.mean.detach(), trainer.posterior().std.detach())
        outputs = posterior.logits(trainer.images[:1], 2000, torch.Generator().manual_seed(0))
        return posterior.std, regression_uncertainty(outputs, torch.zeros_like(outputs)).epistemic.mean()

    (plain_std, plain), (penalised_std, penalised) = after_one_step(0), after_one_step(weight)
    assert (penalised_std <= plain_std).all() and penalised < plain


def test_weight_decay_pulls_each_mean_to_zero_and_leaves_the_deviations():
    means = [torch.randn(3, 4, requires_grad=True), torch.randn(2, 3, requires_grad=True)]
    std = torch.ones(1, requires_grad=True)
    weight_decay([Layer(mean, std.expand_as(mean), {}) for mean in means], torch.Generator()).backward()
    assert all(torch.equal(mean.grad, mean) for mean in means) and std.grad is None

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from torch.distributions import Normal, kl_divergence

from lipbnn.model.priors import PRIORS, Gaussian

DENSITIES = {
    "gaussian": stats.norm(scale=0.3**0.5).pdf,
    "laplace": stats.laplace(scale=0.15**0.5).pdf,
    "scale_mixture": lambda w: sum(stats.norm.pdf(w, scale=r * (0.3 / 0.505) ** 0.5) for r in (1, 0.1)) / 2,
}


@given(seed=st.integers(0, 1000), variance=st.floats(1e-3, 100))
def test_the_gaussian_kl_and_its_gradient_are_those_of_torch_distributions(seed, variance):
    draws = torch.Generator().manual_seed(seed)
    mean = torch.randn(9, generator=draws, dtype=torch.float64).requires_grad_()
    std = (0.01 + torch.rand(9, generator=draws, dtype=torch.float64)).requires_grad_()
    found = Gaussian(variance).kl(mean, std, draws)
    expected = kl_divergence(Normal(mean, std), Normal(mean.new_zeros(()), mean.new_tensor(variance**0.5))).sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * kl, (mean, std)) for kl in (found, expected)))


@pytest.mark.parametrize("name", PRIORS)
def test_the_kl_is_the_integral(name):
    posterior = stats.norm(0.4, 0.2)
    integrand = lambda w: posterior.pdf(w) * torch.tensor(posterior.pdf(w) / DENSITIES[name](w)).log()  # noqa: E731
    expected, _ = integrate.quad(integrand, -1, 2, points=[0])
    mean, std = torch.full((200_000,), 0.4), torch.full((200_000,), 0.2)
    found = PRIORS[name](0.3).kl(mean, std, torch.Generator().manual_seed(0)) / len(mean)
    assert found.item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", PRIORS)
def test_samples_have_the_stated_variance_and_the_priors_shape(name):
    samples = PRIORS[name](0.3).sample((400, 500), torch.Generator().manual_seed(0))
    assert samples.shape == (400, 500)
    assert samples.mean().item() == pytest.approx(0, abs=0.005)
    assert samples.var().item() == pytest.approx(0.3, rel=0.02)
    near_zero, _ = integrate.quad(DENSITIES[name], -0.1, 0.1)
    assert (samples.abs() < 0.1).float().mean().item() == pytest.approx(near_zero, abs=0.005)

"""hmc and sghmc against a posterior known by quadrature, the prior, and pyro's NUTS."""

import numpy as np
import pyro
import pytest
import torch
from arviz_stats.base import array_stats
from pyro.infer import MCMC, NUTS
from torch.nn.functional import cross_entropy

from lipbnn.inference import hmc
from lipbnn.inference.convergence import diagnose
from lipbnn.inference.job import fit
from lipbnn.inference.potential import Potential
from lipbnn.model import predictive

LINEAR = {"name": "mlp", "widths": []}


def sampler(name, **options):
    return {"name": name, "options": {"chains": 2, **options}}


def agrees(draws, expected, error=0):
    """Whether the mean of draws [chains, draws, ...] is within four standard errors."""
    draws = draws.double().numpy()
    return (abs(draws.mean((0, 1)) - np.asarray(expected)) < 4 * np.hypot(array_stats.mcse(draws, 0, 1), error)).all()


@pytest.fixture
def one_pixel(new_problem):
    """Logistic regression on one pixel, beside one that is always black."""
    pixels, labels = torch.tensor([0.1, 0.3, 0.4, 0.7, 0.9, 1]), torch.tensor([0, 0, 1, 1, 1, 1])
    images = torch.stack([pixels, 0 * pixels], 1).view(6, 1, 1, 2)
    return lambda inference, **settings: new_problem(inference, images, labels, 2, model=LINEAR, **settings)


@pytest.mark.parametrize(
    ("inference", "training"),
    [
        (sampler("hmc", warmup=15, draws=200, steps=4), {"kl_weight": 0.5}),
        (sampler("sghmc", warmup=3, draws=120, steps=12, learning_rate=3, friction=0.2), {"batch_size": 3}),
    ],
    ids=["hmc", "sghmc"],
)
def test_draws_have_the_moments_of_the_exact_posterior(one_pixel, inference, training):
    """The likelihood sees only the differences between the classes' weights, and each has the prior N(0, 2α²)."""
    problem = one_pixel(inference, prior_variance=2, training=training)
    slope, offset = torch.cartesian_prod(*[torch.linspace(-10, 10, 201, dtype=torch.float64)] * 2).T
    margins = (slope[:, None] * problem.images[:, 0, 0, 0] + offset[:, None]) * (2 * problem.labels - 1)
    log_likelihood = margins.sigmoid().log().sum(1) / problem.run.training.kl_weight
    density = (log_likelihood - (slope**2 + offset**2) / 8).softmax(0)

    def moments(slope, offset):
        return torch.stack([slope, offset, slope**2, offset**2, slope * offset], -1)

    weight, bias = problem.network.unflatten(fit(problem).weights.view(2, -1, 6))
    assert agrees(
        moments(weight[..., 1, 0] - weight[..., 0, 0], bias[..., 1] - bias[..., 0]), density @ moments(slope, offset)
    )
    assert agrees(weight[..., 1].square().mean(-1), 2), "The black pixel's weights have the prior's variance."
    assert problem.diagnostics["converged"] == 1
    assert ("acceptance" in problem.diagnostics) == (inference["name"] == "hmc")


def test_the_metropolis_step_mends_steps_that_are_too_coarse(one_pixel, monkeypatch):
    """Without the likelihood, the posterior is N(0, 1). Leapfrog steps of 1.6 alone would give a variance of 2.8."""
    monkeypatch.setattr(hmc, "first_step_size", lambda *arguments: 1.6)
    problem = one_pixel(sampler("hmc", warmup=0, draws=250, steps=1), training={"kl_weight": 1e6, "epochs": 0})
    variance = fit(problem).weights.square().mean()
    assert variance == pytest.approx(1, abs=0.25)


def test_a_chain_moves_where_its_step_size_is_unstable(one_pixel, monkeypatch):
    """On N(0, 1), leapfrog steps above 2 diverge."""
    monkeypatch.setattr(hmc, "first_step_size", lambda *arguments: 2.1)
    problem = one_pixel(sampler("hmc", warmup=0, draws=20, steps=10), training={"kl_weight": 1e6, "epochs": 0})
    fit(problem)
    assert problem.diagnostics["acceptance"] > 0.05


def test_hmc_predicts_as_nuts_does_on_a_small_network(new_problem, blobs):
    images, labels = blobs(9, (1, 1, 2))
    model = {"widths": [2], "activation": "tanh"}
    problem = new_problem(sampler("hmc", warmup=15, draws=120, steps=6), images[:6], labels[:6], model=model)

    def logits(weights, inputs):
        first, first_bias, second, second_bias = weights.split([4, 2, 6, 3])
        return torch.tanh(inputs.flatten(1) @ first.view(2, 2).T + first_bias) @ second.view(3, 2).T + second_bias

    def energy(values):
        return (
            cross_entropy(logits(values["w"], images[:6]), labels[:6], reduction="sum") + values["w"].square().sum() / 2
        )

    pyro.set_rng_seed(0)
    kernel = NUTS(potential_fn=energy, adapt_mass_matrix=False)
    peer = MCMC(kernel, 200, 20, initial_params={"w": torch.zeros(15)}, disable_progbar=True)
    peer.run()
    theirs, ours = (
        torch.stack([torch.cat([logits(w, images).softmax(1).flatten(), w.square().mean()[None]]) for w in draws])
        for draws in (peer.get_samples()["w"], fit(problem).weights)
    )
    assert agrees(ours.view(2, 120, -1), theirs.mean(0), array_stats.mcse(theirs[None].double().numpy(), 0, 1))
    assert problem.diagnostics["acceptance"] == pytest.approx(0.75, abs=0.15)


@pytest.mark.parametrize(("count", "budget"), [(64, 2**24), (13, 2**24), (64, 400)])
@pytest.mark.parametrize(
    "model", [{"widths": [5, 4]}, {"widths": [5], "activation": "elu", "normalize": True}, "lenet-bn"]
)
def test_the_potential_is_the_negative_log_posterior(new_problem, blobs, monkeypatch, model, count, budget):
    monkeypatch.setattr(predictive, "CPU_BUDGET", budget * (1000 if model == "lenet-bn" else 1))
    problem = new_problem("hmc", *blobs(count, (1, 16, 16)), model=model, prior="scale_mixture")
    weights = problem.start().requires_grad_()
    expected = -problem.log_posterior(weights)
    energy, gradient = Potential(problem)(weights)
    assert energy.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, weights)[0], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda draws: draws, None),
        (lambda draws: 0.2 * draws, "converged: the temperature is not 1"),
        (lambda draws: draws[:, :1].expand_as(draws), "R-hat is above"),
        (lambda draws: 0.6 * draws + 0.8 * draws[:, :1], "R-hat is above"),
        (lambda draws: draws[:, :2].repeat_interleave(20, 1), "fewer than 10 effective samples"),
    ],
    ids=["exact", "cold", "stuck", "apart", "slow"],
)
def test_only_draws_from_the_posterior_count_as_converged(new_problem, caplog, spoil, reason):
    """Cold chains agree with each other, as those do that never left a mode."""
    problem = new_problem("hmc", prior_variance=10, training={"kl_weight": 1e9})
    exact = problem.prior.sample((4, 40, problem.network.size), torch.Generator().manual_seed(0))
    found = diagnose(Potential(problem), spoil(exact))
    assert np.isfinite([*found.values()]).all()
    assert found["converged"] == (reason is None)
    assert reason in caplog.text if reason else not caplog.text

"""HMC's mass against the Fisher information of single images, and against the Gaussian that it defines."""

import pytest
import torch

from lipbnn.inference import mass as masses
from lipbnn.inference.mass import Mass
from lipbnn.inference.potential import Potential


def learned(problem, *visits):
    mass = Mass.of_prior(Potential(problem))
    for weights, share in visits:
        mass.learn(weights, share, torch.Generator().manual_seed(0))
    return mass


def matrix(mass, size):
    return torch.stack([mass.velocity(unit) for unit in torch.eye(size)]).double().inverse()


def test_the_mass_is_the_prior_precision_plus_the_mean_information_of_a_layers_units(new_problem, blobs):
    """For logistic regression, an image's gradient is (p − y) xᵀ. With so few images, each is a batch."""
    images, labels = blobs(12, (1, 2, 2))
    problem = new_problem("hmc", images, labels, model={"widths": []}, prior_variance=4, training={"kl_weight": 0.5})
    inputs, visits = images.flatten(1), [(problem.start(0), 1), (problem.start(1), 0.25)]

    def information(weights):
        errors = problem.network(images, weights).softmax(1) - torch.eye(3)[labels]
        squares = errors.square().mean(1) / 0.5
        return torch.block_diag(*[inputs.T * squares @ inputs] * 3, squares.sum() * torch.eye(3))

    expected = torch.eye(15) / 4 + 0.75 * information(visits[0][0]) + 0.25 * information(visits[1][0])
    torch.testing.assert_close(matrix(learned(problem, *visits), 15).float(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("widest", [2048, 3])
def test_momenta_have_the_mass_as_their_covariance(new_problem, blobs, monkeypatch, widest):
    monkeypatch.setattr(masses, "WIDEST_MASS", widest)
    problem = new_problem("hmc", *blobs(60, (1, 2, 2)), model={"widths": [2]})
    weights, generator = problem.start(), torch.Generator().manual_seed(0)
    mass = learned(problem, (weights, 1))
    momenta = torch.stack([mass.momentum(weights, generator) for _ in range(2000)])
    whitened = torch.linalg.solve(torch.linalg.cholesky(matrix(mass, len(weights))), momenta.T.double())
    assert (whitened.cov() - torch.eye(len(weights))).abs().max() < 0.15
    assert mass.kinetic_energy(momenta[0]).item() == pytest.approx(whitened[:, 0].square().sum().item() / 2, rel=1e-4)

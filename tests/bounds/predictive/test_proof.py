"""Just inside and just outside the robustness radius of predictives that are known in closed form or by quadrature."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import norm as gaussian
from torch import nn

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.predictive.proof import prove, refute
from lipbnn.model.dropout import Dropout
from lipbnn.model.last_layer import LastLayer
from lipbnn.model.network import Network

LABEL, ERROR, MOST = torch.tensor([0]), 0.001, 20_000
NORMAL = gaussian.ppf((np.arange(400) + 0.5) / 400)
"""Equally likely values of a standard normal."""


def answers(posterior, image, radius, worst, generator, norm="inf"):
    """Whether the ball is proved, and whether its worst point is refuted."""
    image, worst = (torch.as_tensor(own).float().view(1, *posterior.network.shape) for own in (image, worst))
    proved = prove(Draws(posterior, image, generator), Ball.around(image, radius, norm), LABEL, ERROR, MOST)
    return proved.item(), refute(posterior, worst, LABEL, ERROR, MOST, generator).item()


def assert_encloses(posterior, lead, start, margin, generator):
    """For one pixel, along which the exact `lead` falls through 0 once."""
    edge = brentq(lead, start, 1)
    for end, is_safe in ((edge - margin, True), (edge + margin, False)):
        assert answers(posterior, [start], end - start, [end], generator) == (is_safe, not is_safe)
    return edge


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize(("share", "is_safe"), [(0.93, True), (1.07, False)])
def test_a_linear_model(norm, share, is_safe, mean_field, linear, generator):
    """The lead in logits is Gaussian, so by symmetry the predictive has the boundary of the mean."""
    slopes, image, lead = torch.tensor([12.0, -9, 4]), torch.tensor([0.5, 0.4, 0.6]), 2.0
    module = nn.Sequential(nn.Flatten(), linear(torch.stack([slopes, 0 * slopes]), [lead - slopes @ image, 0]))
    posterior = mean_field(module, (1, 1, 3), 2, {"1.weight": 0.2, "1.bias": 0.5})
    direction = slopes.sign() if norm == "inf" else slopes / slopes.norm()
    radius = share * lead / (slopes @ direction)
    assert answers(posterior, image, radius, image - radius * direction, generator, norm) == (is_safe, not is_safe)


def test_a_hidden_unit_and_three_classes(mean_field, linear, generator):
    """The noise grows with the pixel, and moves the boundary far from that of the mean network."""
    module = nn.Sequential(nn.Flatten(), linear([[6.0]], -3), nn.ReLU(), linear([[0], [0], [5.0]], [1, 0.5, -1]))
    posterior = mean_field(module, (1, 1, 1), 3, {"1.weight": 1.5, "1.bias": 0.3})

    def lead(pixel):
        hidden = (6 * pixel - 3 + np.hypot(1.5 * pixel, 0.3) * NORMAL).clip(0)
        shares = softmax(np.outer(hidden, [0, 0, 5]) + np.array([1, 0.5, -1]), 1).mean(0)
        return shares[0] - shares[1:].max()

    edge = assert_encloses(posterior, lead, 0.4, 0.015, generator)
    assert posterior.mean_logits(torch.full((1, 1, 1, 1), edge + 0.015)).argmax() == 0


def test_two_noisy_layers(mean_field, linear, generator):
    module = nn.Sequential(nn.Flatten(), linear([[8.0]], -4), nn.ReLU(), linear([[0], [3.0]], [1.5, 0]))
    posterior = mean_field(module, (1, 1, 1), 2, {"1.bias": 1.0, "3.weight": [[0], [1.5]]})

    def lead(pixel):
        hidden = (8 * pixel - 4 + NORMAL).clip(0)
        return np.tanh((1.5 - np.outer(hidden, 3 + 1.5 * NORMAL)) / 2).mean()

    assert_encloses(posterior, lead, 0.5, 0.02, generator)


def test_dropout(linear, generator):
    slopes, weights = np.array([10.0, 8, 6]), np.array([1.0, 2, 3])
    module = nn.Sequential(nn.Flatten(), linear(slopes[:, None], -3), nn.ReLU(), linear([[0] * 3, [*weights]], [3, 0]))
    mean = nn.utils.parameters_to_vector(module.parameters()).detach()

    def lead(pixel):
        masks = np.array([*product([0, 1], repeat=3)])
        chances = np.where(masks, 0.8, 0.2).prod(1)
        return chances @ np.tanh((3 - masks @ (weights * (slopes * pixel - 3).clip(0)) / 0.8) / 2)

    assert_encloses(Dropout(Network(module, (1, 1, 1), 2), mean, 0.2), lead, 0.3, 0.03, generator)


def test_a_gaussian_over_the_last_layer(linear, generator):
    module = nn.Sequential(nn.Flatten(), linear([[-10.0], [10]], [6, -6]))
    mean, places = nn.utils.parameters_to_vector(module.parameters()).detach(), torch.tensor([[0, 2], [1, 3]])
    turn = torch.tensor([[0.6, 0.8], [-0.8, 0.6]])
    posterior = LastLayer(
        Network(module, (1, 1, 1), 2), mean, places, turn, turn.T, torch.tensor([[0.5, 0.2], [0.1, 0.4]])
    )
    assert_encloses(posterior, lambda pixel: 12 - 20 * pixel, 0.4, 0.02, generator)

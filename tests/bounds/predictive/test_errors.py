"""At a large `error`, on predictives that lie a hair from the boundary, wrong answers are no more frequent than it."""

import pytest
import torch
from torch import nn

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.predictive.betting import SHARES
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.predictive.proof import prove, refute
from lipbnn.evaluation.answers import BROKEN, SAFE, UNDECIDED, predictive_answers
from lipbnn.settings.bounds import PredictiveSettings

TRIALS = 25


@pytest.fixture
def barely_broken(mean_field, linear):
    """Image i lights pixel i, which opens a unit with noise of its own. So images that share draws are independent.

    All over the ball, the label's lead is N(−0.01, 10²), and so the value that is bet on is nearly ±1. Two more units
    cancel. Intervals lose 1.5 to them and CROWN nothing, so an image's luck decides which bound it gets.
    """
    eye, nothing = torch.eye(TRIALS), torch.zeros(TRIALS)
    pair = torch.ones(2, 1) * eye[:1]
    gates = linear(torch.cat([10 * eye, 15 * pair]), [*[-5] * TRIALS, 1, 1])
    steps = linear(torch.block_diag(-eye, torch.eye(2)), [*[1] * TRIALS, 0, 0])
    noisy = linear(torch.block_diag(-200 * eye, torch.eye(2)), [*[100] * TRIALS, 0, 0])
    last = linear([[*nothing + 1, 1, -1], [*nothing, 0, 0]], [-100.01, 0])
    module = nn.Sequential(nn.Flatten(), gates, nn.ReLU(), steps, nn.ReLU(), noisy, nn.ReLU(), last)
    posterior = mean_field(module, (1, 1, TRIALS), 2, {"5.bias": [*[10] * TRIALS, 0, 0]})
    return posterior, eye.view(TRIALS, 1, 1, TRIALS), torch.zeros(TRIALS, dtype=torch.long)


@pytest.fixture
def barely_safe(mean_field, linear):
    """The logits are N(0, 10²) everywhere, but for the label's lead of 0.01. In a few draws, some rival is ahead."""

    def make(classes, count):
        module = nn.Sequential(nn.Flatten(), linear(torch.zeros(classes, 1), 0.01 * torch.eye(classes)[0]))
        posterior = mean_field(module, (1, 1, 1), classes, {"1.bias": 10.0})
        return posterior, torch.full((count, 1, 1, 1), 0.5), torch.zeros(count, dtype=torch.long)

    return make


def rate(wrong):
    return wrong.double().mean().item()


def test_wrong_proofs(barely_broken, generator):
    posterior, images, labels = barely_broken
    draws, ball = Draws(posterior, images, generator), Ball.around(images, 0.1)
    proved = torch.cat([prove(draws, ball, labels, 0.35, 64) for _ in range(3)])
    assert 0 < rate(proved) <= 0.35


@pytest.mark.parametrize("classes", [2, 10])
def test_wrong_refutations(classes, barely_safe, generator):
    refuted = refute(*barely_safe(classes, 1000), 0.2, 1000, generator)
    assert 0.02 < rate(refuted) <= 0.2


def test_wrong_proofs_at_any_of_several_radii(barely_broken, generator):
    settings = PredictiveSettings(epsilon=[0, 0.1], error=0.8, draws=32)
    answers = torch.cat([predictive_answers(*barely_broken, settings, generator) for _ in range(2)], 1)
    assert 0 < rate((answers == SAFE).any(0)) <= 0.4
    assert (answers.diff(dim=0) <= 0).all()


def test_wrong_refutations_at_any_of_several_radii(barely_safe, generator):
    settings = PredictiveSettings(epsilon=[step / 100 for step in range(10)], error=0.5, draws=32)
    answers = predictive_answers(*barely_safe(2, 50), settings, generator)
    assert 0 < rate((answers == BROKEN).any(0)) <= 0.25


@pytest.mark.parametrize(("label", "answer", "draws", "parts"), [(0, SAFE, 3, 2), (1, BROKEN, 4 * 3, 2 * 2)])
def test_the_two_sides_and_the_radii_divide_the_error(label, answer, draws, parts, mean_field, linear, generator):
    """Every draw is sure of class 0, so the wealth after all of them is known."""
    posterior = mean_field(nn.Sequential(nn.Flatten(), linear([[0.0], [0]], [50, 0])), (1, 1, 1), 2, 0.1)
    wealth = sum((1 + share) ** draws for share in SHARES) / len(SHARES)
    for factor, expected in ((1.01, answer), (0.99, UNDECIDED)):
        settings = PredictiveSettings(epsilon=[0, 0.1], error=factor * parts / wealth, draws=3)
        found = predictive_answers(posterior, torch.zeros(1, 1, 1, 1), torch.tensor([label]), settings, generator)
        assert found.flatten().tolist() == [expected] * 2

"""Each check flags a planted fault, and honest models pass."""

import pytest
import torch
from torch import nn

from lipbnn.attacks.masking import check_masking
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, FixedPredictor, MeanField
from lipbnn.settings.attack import METHODS, AttackSettings

SHAPE, CLASSES, EPSILON = (1, 4, 4), 4, 0.1
CHECKS = ["one_step", "more_steps", "gradient_free", "zero_gradients", "huge_epsilon"]


class Rounded(nn.Module):
    def forward(self, images):
        return (images * 255).round() / 255


class Rippled(nn.Module):
    """Almost the identity, with a gradient whose sign flips within any step."""

    def forward(self, images):
        return images + 1e-3 * torch.sin(1e5 * images)


def checks(first=None, scale=1.0, std=None, fixed_label=False, **attack):
    generator = torch.Generator().manual_seed(0)
    layers = [nn.Flatten(), nn.Linear(16, CLASSES)]
    network = Network(nn.Sequential(*([first] if first else []), *layers), SHAPE, CLASSES)
    matrix = torch.randn(CLASSES, 16, generator=generator)
    weights = torch.cat([matrix.flatten(), -matrix.sum(1) / 2])
    images = torch.rand(150, *SHAPE, generator=generator)
    labels = network(images, weights).argmax(1)
    weights *= scale
    weights[-1] += fixed_label
    sampler = (
        MeanField(network, weights, torch.full_like(weights, std))
        if std
        else FixedPredictor(Ensemble(network, weights[None]))
    )
    (settings,) = AttackSettings(**{"method": "pgd_sign", "epsilon": EPSILON, **attack}).resolve()
    found = check_masking(sampler, images, labels, settings.epsilon[0], settings, generator)
    assert [check.name for check in found] == CHECKS
    return {check.name: check for check in found}


def flags(*arguments, **options):
    return {name for name, check in checks(*arguments, **options).items() if check.flagged}


@pytest.mark.parametrize("method", METHODS)
def test_an_honest_posterior_passes(method):
    assert flags(std=0.1, method=method) == set()


@pytest.mark.parametrize("method", ["pgd_sign", "fgsm", "adaptive"])
def test_rounded_inputs_are_caught(method):
    assert flags(Rounded(), method=method) >= {"gradient_free", "zero_gradients", "huge_epsilon"}


def test_shattered_gradients_are_caught_though_they_are_not_zero():
    assert flags(Rippled()) & {"gradient_free", "zero_gradients"} == {"gradient_free"}


def test_saturation_masks_the_cross_entropy_but_not_the_adaptive_attack():
    assert flags(scale=1000) >= {"gradient_free", "zero_gradients", "huge_epsilon"}
    assert flags(scale=1000, method="adaptive") == set()


def test_an_attack_that_stops_early_is_caught():
    assert flags(steps=2, step_size=EPSILON / 5, random_start=False) >= {"one_step", "more_steps"}


def test_a_constant_predictor_is_not_called_masked():
    found = checks(scale=0, fixed_label=True)
    assert [check.gap for check in found.values()] == [0] * 5
    assert not any(check.flagged for check in found.values())


def test_chance_hits_are_not_called_masked():
    assert flags(scale=0, std=1, prediction={"samples": 5}) == set()


@pytest.mark.parametrize("method", ["pgd_sign", "adaptive"])
def test_the_checks_tell_the_same_in_l2(method):
    assert flags(std=0.1, method=method, norm=2, epsilon=0.3) == set()
    assert flags(Rounded(), method=method, norm=2, epsilon=0.3) >= {"gradient_free", "zero_gradients", "huge_epsilon"}

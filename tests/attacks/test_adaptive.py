"""The adaptive attack and its parts, against models whose worst case is known."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from lipbnn.attacks.adaptive import adaptive
from lipbnn.attacks.apgd import Objective, apgd
from lipbnn.attacks.balls import Box
from lipbnn.attacks.catalogue import run_attack
from lipbnn.attacks.margins import log_odds
from lipbnn.attacks.worst_case import WorstCase
from lipbnn.model.architectures import built_in
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, FixedPredictor, MeanField
from lipbnn.model.predictive import log_predictive
from lipbnn.settings.attack import METHODS, AttackSettings, PredictionSettings

SHAPE, PIXELS = (1, 4, 4), 16


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def method(name="adaptive", **changes):
    return AttackSettings(method=name, **changes).resolve()[0]


def problem(classes, widths=(), count=100, seed=0):
    """A random network, and images with many black and white pixels, which it labels itself."""
    generator = seeded(seed)
    network = Network(built_in("mlp", SHAPE, classes, widths, "relu"), SHAPE, classes)
    network.set_normalization(torch.tensor(0.5), torch.tensor(1.0))
    weights = torch.randn(network.size, generator=generator)
    images = (1.6 * torch.rand(count, *SHAPE, generator=generator) - 0.3).clamp(0, 1)
    return network, weights, images, network(images, weights).argmax(1)


def linear_worst_margin(network, weights, images, labels, epsilon, clip):
    ((matrix, bias, _),) = network.dense_layers(weights)
    lower, upper = images.flatten(1) - epsilon, images.flatten(1) + epsilon
    if clip:
        lower, upper = lower.clamp(min=0), upper.clamp(max=1)
    slopes = matrix - matrix[labels, None]
    corners = torch.where(slopes > 0, upper[:, None], lower[:, None])
    margins = (slopes * (corners - 0.5)).sum(-1) + bias - bias[labels, None]
    return margins.scatter(1, labels[:, None], -torch.inf).amax(1)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([2, 3, 10]), st.sampled_from([0.01, 0.05, 0.1]), st.booleans())
def test_breaks_exactly_the_breakable_images_of_a_linear_model(seed, classes, epsilon, clip):
    network, weights, images, labels = problem(classes, seed=seed)
    found = adaptive(
        FixedPredictor(Ensemble(network, weights[None])), images, labels, epsilon, method(clip=clip), seeded()
    )
    breakable = linear_worst_margin(network, weights, images, labels, epsilon, clip) > 0
    assert torch.equal(network(found, weights).argmax(1) != labels, breakable)
    assert (found - images).abs().max() <= epsilon + 1e-6
    assert bool(found.min() >= 0 and found.max() <= 1) == clip


def test_finds_a_rival_that_is_distant_but_steep():
    network = Network(built_in("mlp", SHAPE, 6, (), "relu"), SHAPE, 6)
    matrix, bias = torch.zeros(6, PIXELS), torch.tensor([0, -0.1, -0.2, -0.3, -0.4, -15])
    matrix[1:5], matrix[5] = -0.05, 10
    weights = torch.cat([matrix.flatten(), bias - 0.5 * matrix.sum(1)])
    images, labels = torch.full((3, *SHAPE), 0.5), torch.zeros(3, dtype=torch.long)
    posterior = MeanField(network, weights, torch.full_like(weights, 1e-4))
    found = adaptive(posterior, images, labels, 0.1, method(restarts=1, queries=0), seeded())
    assert network(found, weights).argmax(1).tolist() == [5, 5, 5]


@pytest.mark.parametrize("as_posterior", [False, True])
def test_scaling_the_logits_changes_nothing(as_posterior):
    network, weights, images, labels = problem(5, widths=(20,))

    def attack(scale, name="adaptive"):
        scaled = weights.clone()
        for part in network.unflatten(scaled)[-2:]:
            part *= scale
        sampler = (
            MeanField(network, scaled, 0 * scaled) if as_posterior else FixedPredictor(Ensemble(network, scaled[None]))
        )
        return run_attack(sampler, images, labels, 0.05, method(name), seeded())

    def correct(found):
        return network(found, weights).argmax(1) == labels

    plain = attack(1)
    assert torch.equal(attack(1024), plain)  # A power of two adds no rounding.
    assert torch.equal(correct(attack(1000)), correct(plain))
    assert 0 < correct(plain).sum() < correct(attack(1000, "pgd_sign")).sum() - 20


def test_reaches_the_best_corner_of_a_noisy_linear_predictor():
    network, weights, images, labels = problem(2)
    std, samples, epsilon = 0.7, 5, 0.1
    posterior = MeanField(network, weights, torch.full_like(weights, std))

    def chance_correct(found):
        lead = log_odds(network(found, weights), labels)
        variance = 2 * std**2 * ((found - 0.5).square().flatten(1).sum(1) + 1) / samples
        return torch.special.ndtr(-lead / variance.sqrt())

    ((matrix, _, _),) = network.dense_layers(weights)
    corner = images + epsilon * (matrix[1 - labels] - matrix[labels]).sign().view_as(images)
    attack = method(clip=False, prediction={"samples": samples, "average": "logits"})
    found = adaptive(posterior, images, labels, epsilon, attack, seeded())
    assert 0.2 < chance_correct(found).mean() <= chance_correct(corner).mean() + 0.002


@pytest.mark.parametrize("average", ["probabilities", "logits"])
def test_attacks_the_predictor_that_it_is_given(average):
    """One loud member decides the mean of the logits, and two quiet ones the mean of the probabilities."""
    network = Network(built_in("mlp", SHAPE, 2, (), "relu"), SHAPE, 2)

    def member(slope, lead):
        return torch.cat([torch.zeros(PIXELS), torch.full((PIXELS,), slope), torch.tensor([lead, -8 * slope])])

    ensemble = Ensemble(network, torch.stack([member(100.0, 100.0), member(-5.0, 3.0), member(-5.0, 3.0)]))
    images, labels = torch.full((4, *SHAPE), 0.5), torch.zeros(4, dtype=torch.long)
    found = adaptive(FixedPredictor(ensemble), images, labels, 0.1, method(prediction={"average": average}), seeded())
    assert log_predictive(ensemble(found), average).argmax(1).tolist() == [1] * 4


@pytest.mark.parametrize("prediction", [{"samples": 100}, {"samples": 5, "average": "logits"}])
def test_is_at_least_as_strong_as_every_paper_attack(prediction):
    network, weights, images, labels = problem(5, widths=(20, 20), count=150)
    posterior = MeanField(network, weights / 2, torch.full_like(weights, 0.05))
    labels = posterior.mean_logits(images).argmax(1)

    def accuracy(name):
        attack = method(name, clip=True, prediction=prediction)
        found = run_attack(posterior, images, labels, 0.04, attack, seeded())
        groups = posterior.logits(found, 500, seeded(1)).split(attack.prediction.samples)
        return torch.stack([log_predictive(g, attack.prediction.average).argmax(1) == labels for g in groups]).sum()

    assert 0 < accuracy("adaptive") <= min(accuracy(name) for name in METHODS if name != "adaptive")


def test_spends_nothing_on_broken_images():
    network, weights, images, labels = problem(3)
    ensemble, seen = FixedPredictor(Ensemble(network, weights[None])), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    assert torch.equal(adaptive(ensemble, images, (labels + 1) % 3, 0.1, method(), seeded()), images)
    assert sum(seen) == len(images)

    seen.clear()
    adaptive(ensemble, images, labels, 1, method(), seeded())
    assert sum(seen) <= 6 * len(images)


def test_the_search_breaks_a_model_without_gradients():
    class Rounded(nn.Module):
        def forward(self, images):
            return (images * 255).round() / 255

    plain, weights, images, labels = problem(3)
    network = Network(nn.Sequential(Rounded(), *plain.body), SHAPE, 3)
    network.set_normalization(torch.tensor(0.5), torch.tensor(1.0))

    def broken(queries):
        found = run_attack(
            FixedPredictor(Ensemble(network, weights[None])), images, labels, 0.1, method(queries=queries), seeded()
        )
        return (network(found, weights).argmax(1) != labels).sum()

    breakable = (linear_worst_margin(plain, weights, images, labels, 0.1, clip=True) > 0).sum()
    assert broken(queries=0) < 0.6 * breakable
    assert broken(queries=100) > 0.9 * breakable


@pytest.mark.parametrize(("steps", "random_start"), list(product([1, 2, 7], [False, True])))
def test_depends_on_its_generator_alone_and_changes_no_input(steps, random_start):
    network, weights, images, labels = problem(3, widths=(8,), count=20)
    posterior, before = MeanField(network, weights, torch.full_like(weights, 0.1)), images.clone()
    attack = method(steps=steps, random_start=random_start, gradient_samples=1, restarts=3, queries=3)
    state = torch.get_rng_state()
    first, second = (adaptive(posterior, images, labels, 0.05, attack, seeded()) for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.equal(first, images)
    assert torch.equal(images, before)
    assert torch.equal(torch.get_rng_state(), state)


def test_log_odds_match_the_probability_and_survive_saturation():
    logits, labels = torch.tensor([[1.0, -2.0, 0.5], [500.0, 0.0, -500.0]], requires_grad=True), torch.tensor([2, 0])
    values = log_odds(logits, labels)
    assert values[0].item() == pytest.approx(-logits[0].softmax(0)[2].logit().item())
    assert torch.autograd.grad(values[1], logits)[0][1].tolist() == [-1, 1, 0]


@pytest.mark.parametrize("noise", [0, 0.01])
def test_apgd_shortens_its_steps_to_reach_an_inner_maximum(noise):
    generator = seeded()
    center = 3 * torch.rand(10, *SHAPE, generator=generator) - 1.5
    ones = torch.ones_like(center)

    @Objective
    def objective(images, rows):
        offset = images - center[rows] + noise * torch.randn(images.shape, generator=generator)
        return -offset.square().flatten(1).sum(1)

    climb = apgd(objective, torch.arange(10), 0 * ones, Box(-ones, ones), 2, 100, noisy=noise > 0)
    assert (climb.best - center.clamp(-1, 1)).abs().max() < 0.06


def test_a_lead_is_counted_in_the_noise_of_a_fresh_prediction():
    network = Network(built_in("mlp", SHAPE, 2, (), "relu"), SHAPE, 2)
    mean, std = torch.zeros(network.size), torch.zeros(network.size)
    mean[-1], std[-1] = 1.5, 1
    target = (MeanField(network, mean, std), torch.zeros(1, *SHAPE), torch.tensor([0]))
    for samples, expected, broken in [(1, 1.5 / (1 + 1 / 32) ** 0.5, False), (96, 1.5 * 24**0.5, True)]:
        cases = [
            WorstCase(*target, PredictionSettings(samples=samples, average="logits"), seeded(s)) for s in range(30)
        ]
        assert torch.cat([case.lead for case in cases]).mean().item() == pytest.approx(expected, rel=0.15)
        assert {case.broken.item() for case in cases} == {broken}


def test_the_worst_case_keeps_the_worse_candidate():
    network, weights, images, labels = problem(3)
    others = torch.rand(images.shape, generator=seeded(1))
    worst = WorstCase(FixedPredictor(Ensemble(network, weights[None])), images, labels, PredictionSettings(), seeded())
    worst.offer(torch.arange(len(images)), others)

    def lead(candidates):
        return linear_worst_margin(network, weights, candidates, labels, 0, clip=False)

    torch.testing.assert_close(lead(worst.images), torch.maximum(lead(images), lead(others)))


def test_apgd_does_not_halve_twice_in_a_row_for_a_peak_that_stays():
    """The loss starts at its peak, drops, and then rises at every step."""
    losses, lengths, ones = iter([1000, *range(101)]), [], torch.ones(1, *SHAPE)

    def review(climb, remaining):
        lengths.append(climb.length.item())
        return torch.tensor([True])

    apgd(
        Objective(lambda x, _: next(losses) + (x - x.detach()).flatten(1).sum(1)),
        torch.arange(1),
        0 * ones,
        Box(-ones, ones),
        1,
        100,
        False,
        review,
    )
    assert lengths == [1, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 8, 1 / 16]


def test_apgd_scores_its_last_point_without_a_gradient():
    """On a linear loss, steps of 0.1 go 0.1, 0.2 and 0.3 far, since momentum only repeats the last step."""
    ones, with_gradient = torch.ones(1, *SHAPE), []
    objective = Objective(lambda x, _: with_gradient.append(x.requires_grad) or x.flatten(1).mean(1))
    climb = apgd(objective, torch.arange(1), 0 * ones, Box(-ones, ones), 0.1, 3, False)
    assert with_gradient == [True, True, True, False]
    assert climb.peak.item() == pytest.approx(0.3)
    torch.testing.assert_close(climb.best, 0.3 * ones)

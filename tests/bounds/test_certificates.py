import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from lipbnn.attacks.nearest import attacked_radii
from lipbnn.bounds import crown, radius
from lipbnn.bounds.activations import enclose
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.radius import PRECISION, label_lead
from lipbnn.bounds.tracing import graph_of
from lipbnn.model.architectures import ACTIVATIONS
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble

SQUARE = torch.cartesian_prod(*[torch.linspace(-1, 1, 21, dtype=torch.float64)] * 2)[..., None, None]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def margin_floor(ensemble, images, labels, radii):
    return crown.margin_floor(graph_of(ensemble, images), Ball.around(images, radii), labels)


def certified_radii(ensemble, images, *others, **keywords):
    return radius.certified_radii(graph_of(ensemble, images), images, *others, **keywords)


def smallest_margins(ensemble, images, labels, radii):
    """By brute force, on a grid over each ball."""
    points = (images[:, None] + radii.view(-1, 1, 1, 1, 1) * SQUARE).clamp(0, 1).flatten(0, 1)
    logits = ensemble.network(points, ensemble.weights.double()).mean(0)
    return label_lead(logits, labels.repeat_interleave(len(SQUARE))).view(len(images), -1).amin(1)


@pytest.mark.parametrize("activation", [*(make() for make in ACTIVATIONS.values()), nn.ELU(0.3)])
def test_the_lines_enclose_and_touch_the_activation(activation):
    ends = torch.tensor([-900, -40, -3, -1, -0.2, -1e-12, 0, 1e-12, 0.3, 1, 1 + 1e-13, 2.5, 40], dtype=torch.float64)
    low, high = torch.combinations(ends, with_replacement=True).T
    inputs = torch.lerp(low, high, torch.linspace(0, 1, 2001, dtype=torch.float64)[:, None])
    below, above = enclose(activation, low, high)
    for sign, line in ((1, below), (-1, above)):
        gaps = (sign * (activation(inputs.clone()) - line.slope * inputs - line.offset)).amin(0)
        assert (gaps > -1e-12).all()
        assert (gaps <= (high - low) / 2000 + 1e-12).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 999), st.lists(st.integers(1, 6), max_size=3), st.integers(1, 4), st.sampled_from([0.5, 1, 4]))
def test_no_point_of_the_ball_is_below_the_floor(make_ensemble, activation, seed, widths, samples, scale):
    ensemble = make_ensemble(seed, widths, activation, samples, scale=scale)
    images = (1.4 * torch.rand(8, 2, 1, 1, generator=seeded(seed)) - 0.2).clamp(0, 1)
    labels = torch.randint(3, (8,), generator=seeded(seed))
    radii = torch.tensor([0, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 1], dtype=torch.float64)
    floors, truth = margin_floor(ensemble, images, labels, radii), smallest_margins(ensemble, images, labels, radii)
    assert (floors <= truth + 1e-9).all()
    assert floors[0].item() == pytest.approx(truth[0].item())


def test_the_floor_does_not_depend_on_the_batches(make_ensemble, monkeypatch):
    arguments = make_ensemble(0), torch.rand(7, 2, 1, 1, generator=seeded()), torch.arange(7) % 3, torch.arange(7) / 20
    whole = margin_floor(*arguments)
    monkeypatch.setattr("lipbnn.bounds.entry.CACHE_BUDGET", 1)
    torch.testing.assert_close(margin_floor(*arguments), whole, rtol=1e-5, atol=1e-5)


def test_samples_that_cancel_cost_the_certificate_nothing():
    body = nn.Sequential(nn.Flatten(), nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 2))
    # The first logits are ±(x + 1) + 1 and the second are 0, so the margin of the mean is 1 everywhere.
    ensemble = Ensemble(Network(body, (1, 1, 1), 2), torch.tensor([[1.0, 1, 1, 0, 1, 0], [1, 1, -1, 0, 1, 0]]))
    image, label = torch.full((1, 1, 1, 1), 0.5), torch.tensor([0])
    assert margin_floor(ensemble, image, label, torch.tensor([0.5])).item() == pytest.approx(1)
    lower = certified_radii(ensemble, image, label, [0.1], bisect=True)
    assert lower.item() == 1
    assert attacked_radii(ensemble, image, label, lower, seeded()).isinf().all()


def test_the_radius_of_a_linear_classifier_in_closed_form():
    # The margin is 3x + y − 1. At the third image y cannot fall, and the last is misclassified.
    network = Network(nn.Sequential(nn.Flatten(), nn.Linear(2, 2)), (2, 1, 1), 2)
    ensemble = Ensemble(network, torch.tensor([[3.0, 1, 0, 0, -1, 0]]))
    images = torch.tensor([[0.5, 0.5], [0.2, 0.408], [0.5, 0], [0.1, 0.1]])[..., None, None]
    labels, truth = torch.zeros(4, dtype=torch.long), torch.tensor([1 / 4, 0.008 / 4, 0.5 / 3, 0])
    lower = certified_radii(ensemble, images, labels, [0, 0.01, 0.1], bisect=True)
    upper = attacked_radii(ensemble, images, labels, lower, seeded())
    assert ((truth / PRECISION <= lower) & (lower <= truth)).all()
    assert ((truth - 1e-6 <= upper) & (upper <= 1.03 * truth)).all()
    assert certified_radii(ensemble, images, labels, [0, 0.01, 0.2], bisect=False).tolist() == [0.2, 0, 0.01, 0]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_no_certified_image_is_broken(make_ensemble, activation):
    ensemble = make_ensemble(3, activation=activation, samples=2, scale=2)
    images = torch.rand(30, 2, 1, 1, generator=seeded())
    ensemble.weights[:, -3:] -= ensemble.mean_logits(images).mean(0)  # So that no class wins everywhere.
    labels = ensemble.mean_logits(images).argmax(1)
    lower = certified_radii(ensemble, images, labels, [0.05], bisect=True)
    upper = attacked_radii(ensemble, images, labels, torch.zeros_like(lower), seeded())
    assert (smallest_margins(ensemble, images, labels, lower) > 0).all()
    assert (lower < upper).all()
    assert (upper / lower).median() < 2

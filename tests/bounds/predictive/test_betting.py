"""The statistic and the test of its mean, against their definitions and against laws whose mean is known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lipbnn.bounds.predictive.betting import SHARES, Bets
from lipbnn.bounds.predictive.leads import probability_leads


def two_points(high, low, mean, generator, *shape):
    return torch.where(torch.rand(shape, generator=generator) < (mean - low) / (high - low), high, low).double()


def passed(values, error, size=50):
    bets = Bets(values[0], error)
    for part in values.split(size):
        bets.add(part)
    return bets.passed


@given(st.integers(0, 1000), st.integers(2, 6), st.sampled_from([0.1, 3, 1000]))
def test_the_statistic_is_below_the_lead_in_probability_of_any_logits_with_such_leads(seed, classes, scale):
    generator = torch.Generator().manual_seed(seed)
    logits = scale * torch.randn(200, 3, classes, generator=generator, dtype=torch.float64)
    labels = torch.randint(classes, (3,), generator=generator)
    shares, own = logits.softmax(2), labels[None, :, None]
    leads, truth = (values.take_along_dim(own, 2) - values for values in (logits, shares))
    slack = scale * torch.randn(logits.shape, generator=generator).relu()
    rivals = (torch.arange(classes) != own).expand_as(logits)

    found, tight = probability_leads(leads - slack, labels), probability_leads(leads, labels)
    assert (found >= -1).all() and (found <= truth + 1e-15)[rivals].all() and (found[~rivals] == 1).all()
    exact = rivals & ((leads > 0) | (classes == 2))
    torch.testing.assert_close(tight[exact], truth[exact], atol=1e-5, rtol=0)


@pytest.mark.parametrize("size", [1, 7, 60])
def test_a_test_passes_once_its_mean_wealth_has_at_any_time_reached_the_goal(size, generator):
    values = 2 * torch.rand(60, 500, generator=generator, dtype=torch.float64) - 1
    wealth = sum((1 + share * values).cumprod(0) for share in SHARES) / len(SHARES)
    assert torch.equal(passed(values, 0.3, size), (wealth >= 1 / 0.3).any(0))
    assert (wealth >= 1 / 0.3).any(0).sum() > (wealth[-1] >= 1 / 0.3).sum()


@pytest.mark.parametrize(("high", "low"), [(1.0, -1.0), (0.1, -1.0), (1.0, -0.05), (0.2, -0.2)])
def test_a_mean_of_zero_seldom_passes_and_a_small_positive_one_does(high, low, generator):
    assert 0.02 < passed(two_points(high, low, 0, generator, 300, 1000), 0.25).double().mean() <= 0.25
    assert passed(two_points(high, low, min(0.09, high * -low), generator, 5000, 20), 0.001).all()


@pytest.mark.parametrize("lead", [torch.nan, -torch.inf])
def test_a_bound_that_overflows_counts_against_the_image(lead):
    leads = torch.tensor([0, lead, 50], dtype=torch.float64).expand(200, 1, 3)
    assert passed(probability_leads(leads, torch.tensor([0]))[:, 0], 0.5).tolist() == [True, False, False]

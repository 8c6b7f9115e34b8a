import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from lipbnn.results.intervals import Evidence, Interval, logarithm, of_means, weighted_sum
from lipbnn.results.verdicts import verdict


def evidence(outcomes, images="test"):
    return of_means(pd.Series(outcomes.mean(1)), images, outcomes)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_the_interval_covers_the_true_effect_95_times_in_100(seeds):
    studies = np.random.default_rng(seeds).normal(0.3, 2, (4000, seeds))
    intervals = [Evidence(pd.Series(effects)).interval() for effects in studies]
    assert np.mean([low < 0.3 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.01)
    assert np.mean([verdict(interval, 0.3, None) == "holds" for interval in intervals]) == pytest.approx(
        0.025, abs=0.008
    )


@pytest.mark.parametrize(
    ("low", "high", "above", "below"),
    [
        (1.5, 2, "holds", "fails"),
        (0, 0.5, "fails", "holds"),
        (0, 2, "inconclusive", "inconclusive"),
        (1, 2, "inconclusive", "inconclusive"),
        (0, 1, "inconclusive", "inconclusive"),
        (1, 1, "inconclusive", "inconclusive"),  # A tie on these images leaves room for others to differ.
        (np.nan, np.nan, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts_at_a_threshold_of_one(low, high, above, below):
    interval = Interval((low + high) / 2, low, high)
    assert (verdict(interval, 1, None), verdict(interval, None, 1)) == (above, below)


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(("of_seed", "of_image"), [(0.2, 0), (0.05, 0.5), (0, 2)])
def test_the_joint_interval_covers_a_paired_gain_in_accuracy(seeds, of_seed, of_image):
    """An image is right if a sum of Gaussians is positive, so each true accuracy is a value of their CDF."""
    random, studies, images = np.random.default_rng(seeds), 600, 200
    truth = norm.cdf(0.3 / np.sqrt(1 + of_seed**2 + of_image**2 + 0.25)) - 0.5
    joint, alone = [], []
    for _ in range(studies):
        scores = random.normal(size=images) + of_image * random.normal(size=(2, 1, images))
        scores = scores + of_seed * random.normal(size=(2, seeds, 1)) + 0.5 * random.normal(size=(2, seeds, images))
        gain = weighted_sum([evidence(scores[0] > -0.3), evidence(scores[1] > 0)], [1, -1])
        for hits, found in ((joint, gain.interval()), (alone, Evidence(gain.effects).interval())):
            hits.append(found.low < truth < found.high)
    assert 0.93 < np.mean(joint) < 0.99
    assert np.mean(alone) < 0.8 or of_image < 2


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 6), st.integers(20, 40), st.integers(0, 1000))
def test_the_images_part_is_that_of_a_two_way_analysis_of_variance(seeds, images, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(seeds, images)) + random.normal(size=images) + random.normal(size=(seeds, 1))
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    squares = seeds * values.mean(0).var(ddof=1) - np.square(residuals).sum() / (seeds - 1) / (images - 1)
    assert evidence(values).image_variance == pytest.approx(max(squares, 0) / seeds / images)


def test_images_cancel_only_as_far_as_they_are_shared():
    values = np.tile(np.random.default_rng(0).normal(size=40_000), (3, 1))
    whole = evidence(values)
    for other, variance in ((whole, 0), (evidence(values, "other"), 2), (evidence(values[:, :10_000]), 3)):
        assert weighted_sum([whole, other], [1, -1]).image_variance * 40_000 == pytest.approx(variance, rel=0.05)


def test_the_variance_of_a_ratio_is_the_bootstraps():
    random = np.random.default_rng(0)
    first = random.exponential(size=500)
    second = 3 * first + random.exponential(size=500)
    ratio = weighted_sum([logarithm(evidence(np.tile(side, (2, 1)))) for side in (first, second)], [1, -1])
    picks = random.integers(500, size=(4000, 500))
    assert ratio.image_variance == pytest.approx(np.log(first[picks].mean(1) / second[picks].mean(1)).var(), rel=0.1)

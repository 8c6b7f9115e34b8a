import numpy as np
import pytest

from lipbnn.results.verdicts import Interval, mean_interval, verdict


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_the_interval_covers_the_true_effect_95_times_in_100(seeds):
    studies = np.random.default_rng(seeds).normal(0.3, 2, (4000, seeds))
    intervals = [mean_interval(effects) for effects in studies]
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
        (1, 2, "inconclusive", "fails"),
        (0, 1, "fails", "inconclusive"),
        (1, 1, "fails", "fails"),
        (np.nan, np.nan, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts_at_a_threshold_of_one(low, high, above, below):
    interval = Interval((low + high) / 2, low, high)
    assert (verdict(interval, 1, None), verdict(interval, None, 1)) == (above, below)

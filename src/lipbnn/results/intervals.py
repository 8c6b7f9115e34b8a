"""The statistics behind a verdict."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit  # The quantile of Student's t, without the second that scipy.stats takes to import.

CONFIDENCE = 0.95


class Interval(NamedTuple):
    effect: float
    low: float
    high: float


def mean_interval(effects: np.ndarray) -> Interval:
    """The mean of one effect per seed, ± t · s / √n. One seed has no interval: its ends are NaN."""
    seeds, mean = len(effects), float(effects.mean())
    if seeds < 2:
        return Interval(mean, np.nan, np.nan)
    half_width = float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * effects.std(ddof=1) / np.sqrt(seeds))
    return Interval(mean, mean - half_width, mean + half_width)


def geometric_interval(ratios: np.ndarray) -> Interval:
    """The same on logarithms, so that a ratio and its inverse get the same verdict."""
    return Interval(*(float(np.exp(end)) for end in mean_interval(np.log(ratios))))


def verdict(interval: Interval, above: float | None, below: float | None) -> str:
    """`holds` if all of the interval lies on the claimed side of the threshold, and `fails` if none of it does."""
    claimed = [end > above if above is not None else below is not None and end < below for end in interval[1:]]
    if np.isnan(interval.low) or claimed[0] != claimed[1]:
        return "inconclusive"
    return "holds" if claimed[0] else "fails"

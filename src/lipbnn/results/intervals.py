"""An effect's interval over seeds and test images together.

Seeds and images are crossed: every seed meets the same images. The spread between seeds has all but the part of an
image that the seeds share, and that part is their covariance over the images.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit  # The quantile of Student's t, without the second that scipy.stats takes to import.

CONFIDENCE = 0.95


class Interval(NamedTuple):
    effect: float
    low: float
    high: float


@dataclass(frozen=True)
class Evidence:
    effects: pd.Series
    """By seed."""
    influences: Mapping[Hashable, np.ndarray] = field(default_factory=dict)
    """For each set of images [seeds, images]: what each image adds to each effect, less what an average one adds."""

    @cached_property
    def image_variance(self) -> float:
        """Of the mean effect, through the choice of images. It does not fall with the number of seeds."""
        seeds, total = len(self.effects), 0.0
        for parts in self.influences.values():
            between_seeds = np.square(parts.sum(0)).sum() - np.square(parts).sum()
            total += between_seeds / (seeds * (seeds - 1)) * parts.shape[1] / (parts.shape[1] - 1)
        return max(total, 0.0)

    def interval(self, confidence: float = CONFIDENCE, seeds: int | None = None, errors: float = 0) -> Interval:
        """Each part has its own quantile (Banerjee), since Satterthwaite's common one is too short at three seeds.

        With `seeds`, what so many would give at the same spread. `errors` widens it by so many standard errors.
        """
        mean, seeds = float(self.effects.mean()), seeds or len(self.effects)
        if len(self.effects) < 2:
            return Interval(mean, np.nan, np.nan)
        images = min((parts.shape[1] for parts in self.influences.values()), default=2)
        variances = np.array([self.effects.var() / seeds, self.image_variance])
        quantiles = stdtrit([seeds - 1, images - 1], (1 + confidence) / 2)
        half_width = float(np.sqrt(quantiles**2 @ variances) + errors * np.sqrt(variances.sum()))
        return Interval(mean, mean - half_width, mean + half_width)


def of_means(values: pd.Series, images: Hashable, outcomes: np.ndarray) -> Evidence:
    """Of values that are the means of `outcomes` [seeds, images], on the first images of a set."""
    centred = outcomes - outcomes.mean(1, keepdims=True, dtype=float)
    return Evidence(values, {images: centred / outcomes.shape[1]})


def logarithm(evidence: Evidence) -> Evidence:
    """To first order in each image."""
    values = evidence.effects.to_numpy()[:, None]
    return Evidence(np.log(evidence.effects), {key: parts / values for key, parts in evidence.influences.items()})


def weighted_sum(terms: Sequence[Evidence], weights: Sequence[float]) -> Evidence:
    """Paired over the seeds that all have, and over the images that they share."""
    seeds = pd.concat([term.effects for term in terms], axis=1, join="inner").index
    influences: dict[Hashable, np.ndarray] = {}
    for term, weight in zip(terms, weights, strict=True):
        for images, parts in term.influences.items():
            both = (
                weight * parts[term.effects.index.get_indexer(seeds)],
                influences.get(images, parts[: len(seeds), :0]),
            )
            longest = max(part.shape[1] for part in both)
            influences[images] = np.add(*(np.pad(part, ((0, 0), (0, longest - part.shape[1]))) for part in both))
    effects = sum(weight * term.effects[seeds] for term, weight in zip(terms, weights, strict=True))
    return Evidence(effects, influences)

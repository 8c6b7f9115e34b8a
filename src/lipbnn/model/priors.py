"""Priors over the weights: independent, with mean 0 and the given variance. A user's class has the same methods."""

from collections.abc import Sequence
from math import e, log, pi, sqrt
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from lipbnn.model.plugins import find
from lipbnn.model.seeding import normal_like
from lipbnn.settings.run import RunSettings

Number = TypeVar("Number", Tensor, float)


class Prior(Protocol):
    def kl(self, mean: Tensor, std: Tensor, generator: torch.Generator) -> Tensor:
        """KL(N(mean, std²) ‖ prior), summed over all weights, or an unbiased estimate of it."""

    def sample(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        """Independent draws, on the generator's device."""

    def log_density(self, weights: Tensor) -> Tensor:
        """Of each weight, in the shape of `weights`. A user's class needs it for the methods other than `vi`."""


class Gaussian:
    """N(0, α²), with α² the variance."""

    def __init__(self, variance: float) -> None:
        self.variance = variance

    def kl(self, mean: Tensor, std: Tensor, generator: torch.Generator) -> Tensor:
        return self.kl_of_sums(torch.dot(mean, mean) + torch.dot(std, std), std.log().sum(), len(mean))

    def kl_of_sums(self, squares: Number, log_stds: Number, count: int) -> Number:
        """Σ (m² + s²) / 2α² − log(s / α) − ½, from Σ m² + s² and Σ log s."""
        return squares / (2 * self.variance) - log_stds + count * (log(self.variance) - 1) / 2

    def sample(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        return torch.randn(shape, generator=generator, device=generator.device).mul_(sqrt(self.variance))

    def log_density(self, weights: Tensor) -> Tensor:
        return weights.square() * (-0.5 / self.variance) - log(2 * pi * self.variance) / 2


class Laplace:
    """Density exp(−|w| / b) / 2b, with 2b² the variance."""

    def __init__(self, variance: float) -> None:
        self.scale = sqrt(variance / 2)

    def kl(self, mean: Tensor, std: Tensor, generator: torch.Generator) -> Tensor:
        ratio = mean / (std * sqrt(2))
        expected_size = std * sqrt(2 / pi) * torch.exp(-ratio * ratio) + mean * torch.erf(ratio)
        return expected_size.sum() / self.scale + mean.numel() * log(2 * self.scale) - _entropy(std)

    def sample(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        pair = torch.empty(2, *shape, device=generator.device).exponential_(generator=generator)
        return (pair[0] - pair[1]).mul_(self.scale)

    def log_density(self, weights: Tensor) -> Tensor:
        return -weights.abs() / self.scale - log(2 * self.scale)


class ScaleMixture:
    """A wide Gaussian with probability `weight`, or else one whose standard deviation is `ratio` times as large."""

    def __init__(self, variance: float, weight: float = 0.5, ratio: float = 0.1) -> None:
        self.weight = weight
        self.wide_std = sqrt(variance / (weight + (1 - weight) * ratio**2))
        self.narrow_std = ratio * self.wide_std

    def kl(self, mean: Tensor, std: Tensor, generator: torch.Generator) -> Tensor:
        """The entropy is exact. The cross-entropy has no closed form, and is estimated from one draw."""
        weights = torch.addcmul(mean, std, normal_like(mean, generator))
        return -self.log_density(weights).sum() - _entropy(std)

    def log_density(self, weights: Tensor) -> Tensor:
        squares = weights * weights
        wide, narrow = (
            log(share / (spread * sqrt(2 * pi))) - squares * (0.5 / spread**2)
            for share, spread in ((self.weight, self.wide_std), (1 - self.weight, self.narrow_std))
        )
        return torch.logaddexp(wide, narrow)

    def sample(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        is_wide = torch.rand(shape, generator=generator, device=generator.device) < self.weight
        noise = torch.randn(shape, generator=generator, device=generator.device)
        return noise.mul_(torch.where(is_wide, self.wide_std, self.narrow_std))


def _entropy(std: Tensor) -> Tensor:
    return std.log().sum() + std.numel() * log(2 * pi * e) / 2


PRIORS = {"gaussian": Gaussian, "laplace": Laplace, "scale_mixture": ScaleMixture}


def has_prior(run: RunSettings) -> bool:
    """Whether the run's prior had a say in its weights."""
    return run.inference.name != "trained" and run.training.kl_weight > 0


def make_prior(run: RunSettings) -> Prior:
    return find(run.prior.name, PRIORS)(run.prior_variance, **run.prior.options)

"""Distributions over a network's weights: the mean-field posterior, and a fixed set of samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from lipbnn.model.network import Network
from lipbnn.model.seeding import normal_like


class Sampler(Protocol):
    """What an attack sees of a model."""

    @property
    def network(self) -> Network: ...

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        """Logits [S, N, K] under fresh samples.

        With `local`, activations are drawn in place of weights. Each image's logits keep their distribution, but
        images no longer share their samples.
        """

    def mean_logits(self, images: Tensor) -> Tensor:
        """Logits [N, K] without any noise."""

    def draw(self, samples: int, generator: torch.Generator) -> "Ensemble":
        """A fixed set of samples."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Fixed weights [S, P]. As a `Sampler`, it always answers with these."""

    network: Network
    weights: Tensor

    def __call__(self, images: Tensor) -> Tensor:
        return self.network(images, self.weights)

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        return self(images)

    def mean_logits(self, images: Tensor) -> Tensor:
        return self(images).mean(0)

    def draw(self, samples: int, generator: torch.Generator) -> "Ensemble":
        return self


@dataclass(frozen=True, eq=False)
class Posterior:
    """Independent Gaussians N(mean, std²), one for each of the network's P parameters."""

    network: Network
    mean: Tensor
    std: Tensor

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        if local:
            return self.network.local(images, *self._parts, samples, generator)
        if samples == 1:
            return self.network(images, self._sample(generator)).unsqueeze(0)
        return self.draw(samples, generator)(images)

    def marginal_logits(self, images: Tensor, samples: int, generator: torch.Generator) -> Tensor:
        """Logits [S, N, K] by the cheapest way that keeps each image's distribution, and so its expected gradient."""
        if self.network.is_dense and samples > 2:
            return self.network.local_first(images, *self._parts, samples, generator)
        return self.logits(images, samples, generator)

    def mean_logits(self, images: Tensor) -> Tensor:
        return self.network(images, self.mean)

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        return Ensemble(self.network, self._sample(generator, samples))

    def matrices(self) -> list[tuple[Tensor, Tensor]]:
        """M and A of each linear and convolutional layer. A kernel is reshaped to one row per filter."""
        slots = zip(self.network.slots, *self._parts, strict=True)
        return [(mean.flatten(1), std.flatten(1)) for slot, mean, std in slots if slot.is_matrix]

    @cached_property
    def _parts(self) -> tuple[list[Tensor], list[Tensor]]:
        # Shared by the likelihood and the penalty, so that their gradients are joined into a flat vector only once.
        return self.network.unflatten(self.mean), self.network.unflatten(self.std)

    def _sample(self, generator: torch.Generator, *leading: int) -> Tensor:
        noise = normal_like(self.mean, generator, *leading)
        if self.mean.requires_grad or self.std.requires_grad:
            return torch.addcmul(self.mean, self.std, noise)
        return torch.addcmul(self.mean, self.std, noise, out=noise)

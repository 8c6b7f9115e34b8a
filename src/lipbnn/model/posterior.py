"""Distributions over a network's weights, what an attack sees of them, and a fixed set of draws."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import torch
from torch import Tensor

from lipbnn.errors import LipbnnError
from lipbnn.model.network import Network
from lipbnn.model.priors import PRIORS, Prior
from lipbnn.model.seeding import normal_like


@dataclass(frozen=True, eq=False)
class Ensemble:
    """These draws, as weights [S, P]: a function from images to logits [S, N, K]."""

    network: Network
    weights: Tensor

    def __len__(self) -> int:
        return len(self.weights)

    def __call__(self, images: Tensor) -> Tensor:
        return self.network(images, self.weights)

    def mean_logits(self, images: Tensor) -> Tensor:
        return self(images).mean(0)


class Sampler(Protocol):
    """What an attack sees of a model: a posterior, or a `FixedPredictor`."""

    network: Network
    size: int | None
    """How many draws exist, or None if there is no limit."""
    has_mean_network: bool = False
    """Whether `mean_logits` exists. The mean of an ensemble's or a chain's weights is no sensible network."""

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        """`count(samples)` draws. From a finite pool, they are chosen at random without replacement."""

    def count(self, samples: int) -> int:
        """How many draws answer a request for `samples`."""
        return min(samples, self.size or samples)

    def is_random(self, samples: int) -> bool:
        """Whether two requests for `samples` can get different sets."""
        return self.count(samples) != self.size

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        """Logits [S, N, K] under `draw(samples)`.

        With `local`, activations may be drawn in place of weights. Each image's logits keep their distribution, but
        images need no longer share their samples.
        """
        return self.draw(samples, generator)(images)

    def marginal_logits(self, images: Tensor, samples: int, generator: torch.Generator) -> Tensor:
        """Logits [S, N, K] by the cheapest way that keeps each image's distribution, and so its expected gradient."""
        return self.logits(images, samples, generator)

    def mean_logits(self, images: Tensor) -> Tensor:
        """Logits [N, K] without any noise."""
        raise LipbnnError("This posterior has no mean network. Use the logits of its draws.")


class Posterior(Sampler, Protocol):
    """A subclass gives `network`, `size`, `independent_layers` and `draw`.

    It overrides the other methods where it has them. The metrics that need one that it lacks have no rows.
    """

    independent_layers: bool
    """Whether the weights of different layers are independent, as Proposition 1 of Blaas & Roberts assumes."""

    def kl(self, prior: Prior, generator: torch.Generator) -> Tensor | None:
        """KL(posterior ‖ prior), or an unbiased estimate."""
        return None

    def second_moments(self) -> Tensor | None:
        """E w² of each parameter, in float64."""
        return None


class FixedPredictor(Sampler):
    """The target of an attack that knows the very draws: every request gets all of them."""

    has_mean_network = True

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.network, self.size = ensemble, ensemble.network, len(ensemble)

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        return self.ensemble

    def count(self, samples: int) -> int:
        return len(self.ensemble)

    def mean_logits(self, images: Tensor) -> Tensor:
        return self.ensemble.mean_logits(images)


@dataclass(eq=False)
class Storable(Posterior):
    """A posterior that a run can store: its other fields are tensors or numbers. See `stored.KINDS`."""

    network: Network

    per_parameter: ClassVar[tuple[str, ...]] = ()
    """The fields of shape [..., P], which are stored under each parameter's name."""

    def tensors(self) -> dict[str, Tensor]:
        return {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), Tensor)}

    def to(self, device: torch.device) -> Self:
        moved = {name: tensor.to(device) for name, tensor in self.tensors().items()}
        return replace(self, network=self.network.to(device), **moved)


@dataclass(eq=False)
class Samples(Storable):
    """A finite pool of equally likely weights [S, P]: an ensemble, the draws of a chain, or one point estimate.

    All share the network's buffers. Members with batch-norm statistics of their own have these folded in.
    """

    weights: Tensor
    chains: int = 1
    """The pool is so many independent, equally long runs, one after the other. An ensemble has one for each member."""

    per_parameter = ("weights",)

    def __post_init__(self) -> None:
        self.size = len(self.weights)
        self.has_mean_network = self.independent_layers = self.size == 1

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        if samples >= len(self.weights):
            return Ensemble(self.network, self.weights)
        chosen = torch.randperm(len(self.weights), generator=generator, device=generator.device)[:samples]
        return Ensemble(self.network, self.weights[chosen])

    def mean_logits(self, images: Tensor) -> Tensor:
        return self.network(images, self.weights[0]) if self.has_mean_network else super().mean_logits(images)

    def second_moments(self) -> Tensor:
        return self.weights.square().mean(0, dtype=torch.float64)


@dataclass(eq=False)
class MeanField(Storable):
    """Independent Gaussians N(mean, std²), one for each of the network's P parameters."""

    mean: Tensor
    std: Tensor

    per_parameter = ("mean", "std")
    independent_layers = True
    has_mean_network = True

    @cached_property
    def size(self) -> int | None:  # type: ignore[override]
        return None if self.std.any() else 1

    def kl(self, prior: Prior, generator: torch.Generator) -> Tensor | None:
        if self.std.requires_grad or self.std.all():
            return prior.kl(self.mean, self.std, generator)
        # A bias that batch norm cancels has no noise, and its posterior is the prior. A user's prior needs all weights.
        drawn = self.std > 0
        return prior.kl(self.mean[drawn], self.std[drawn], generator) if type(prior) in PRIORS.values() else None

    def second_moments(self) -> Tensor:
        return self.mean.double().square() + self.std.double().square()

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        if local:
            return self.network.local(images, *self._parts, samples, generator)
        if samples == 1:
            return self.network(images, self._sample(generator)).unsqueeze(0)
        return self.draw(samples, generator)(images)

    def marginal_logits(self, images: Tensor, samples: int, generator: torch.Generator) -> Tensor:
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

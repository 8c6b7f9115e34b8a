"""Dropout as a distribution over weights: to drop an input of a layer is to zero a column of its matrix."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lipbnn.model.anatomy import LINEAR_MAPS
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Storable


def dropped_slots(network: Network) -> list[int]:
    """The matrices whose inputs are dropped: those of all stock, ungrouped layers but the first, which sees pixels."""
    matrices = [index for index, slot in enumerate(network.slots) if slot.is_matrix]
    layers = {index: network.layer_of(network.slots[index]) for index in matrices[1:]}
    return [i for i, layer in layers.items() if type(layer) in LINEAR_MAPS and getattr(layer, "groups", 1) == 1]


def masks(shape: tuple[int, ...], rate: float, generator: torch.Generator) -> Tensor:
    """0 with probability `rate`, or else 1 / (1 − rate)."""
    return torch.rand(shape, generator=generator, device=generator.device).ge_(rate).div_(1 - rate)


@dataclass(eq=False)
class Dropout(Storable):
    """A draw has one mask for all images, so it is a network like any other. A convolution loses whole channels."""

    mean: Tensor
    rate: float

    per_parameter = ("mean",)
    size = None
    independent_layers = True
    has_mean_network = True

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        weights = self.mean.repeat(samples, 1)
        parts = self.network.unflatten(weights)
        for index in self._dropped:
            _, inputs, *kernel = self.network.slots[index].shape
            parts[index].mul_(masks((samples, 1, inputs, *[1] * len(kernel)), self.rate, generator))
        return Ensemble(self.network, weights)

    def mean_logits(self, images: Tensor) -> Tensor:
        return self.network(images, self.mean)

    def second_moments(self) -> Tensor:
        moments = self.mean.double().square()
        for index in self._dropped:
            self.network.unflatten(moments)[index].div_(1 - self.rate)
        return moments

    @cached_property
    def _dropped(self) -> list[int]:
        return dropped_slots(self.network)

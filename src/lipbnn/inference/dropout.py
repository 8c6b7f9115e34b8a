"""Monte Carlo dropout: train with a mask for each image, and keep drawing masks at evaluation."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.inference.map import Descent, Point, descend
from lipbnn.inference.problem import Problem
from lipbnn.model.dropout import Dropout, dropped_slots, masks
from lipbnn.model.posterior import Ensemble, MeanField


def fit(problem: Problem, rate: float) -> Dropout:
    if not dropped_slots(problem.network):
        raise LipbnnError(
            f"`inference: dropout` drops the inputs of the linear and convolutional layers after the first, and "
            f"{problem.run.model.name} has no such layer to learn. Add a hidden layer."
        )
    descent = DropoutDescent(problem, rate)
    descend([descent], problem.progress.resume())
    return Dropout(problem.network, descent.mean.detach(), rate)


@dataclass(eq=False)
class Masked(Point):
    rate: float
    layers: list[nn.Module]

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        """With one mask for all images, as at evaluation."""
        kept = Dropout(self.network, torch.ones_like(self.mean), self.rate).draw(samples, generator).weights
        return Ensemble(self.network, self.mean * kept)

    def logits(self, images: Tensor, samples: int, generator: torch.Generator, local: bool = False) -> Tensor:
        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_pre_hook(partial(self._drop, generator)))
            return torch.stack([self.network.plainly(images, self.mean) for _ in range(samples)])

    def _drop(self, generator: torch.Generator, layer: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        (inputs,) = arguments
        features = inputs.dim() - 1 if isinstance(layer, nn.Linear) else 1
        shape = tuple(size if axis in (0, features) else 1 for axis, size in enumerate(inputs.shape))
        return inputs * masks(shape, self.rate, generator)


class DropoutDescent(Descent):
    def __init__(self, problem: Problem, rate: float) -> None:
        network, self.rate = problem.network, rate
        self.layers = [network.layer_of(network.slots[index]) for index in dropped_slots(network)]
        self.is_dropped = problem.images.new_zeros(network.size, dtype=torch.bool)
        for index in dropped_slots(network):
            network.unflatten(self.is_dropped)[index].fill_(True)
        super().__init__(problem)

    def posterior(self) -> MeanField:
        return Masked(self.network, self.mean, self.no_std, self.rate, self.layers)

    def kl(self, posterior: MeanField) -> Tensor:
        """E −log prior(w) over the masks. The masks' entropy is a constant."""
        kept = self.problem.prior_loss(torch.where(self.is_dropped, self.mean / (1 - self.rate), self.mean))
        return torch.lerp(kept, self.problem.prior_loss(self.mean.masked_fill(self.is_dropped, 0)), self.rate)

"""SGD, Adam and the learning-rate schedules.

The updates are torch's fused functions. Its optimiser classes would add two seconds of imports to every job.
"""

from collections.abc import Sequence
from math import cos, pi

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from lipbnn.settings.training import TrainingSettings

FIRST_DECAY, SECOND_DECAY, ADAM_EPSILON = 0.9, 0.999, 1e-8


def learning_rate(settings: TrainingSettings, epoch: int) -> float:
    """The rate during an epoch, counted from 1."""
    if settings.schedule == "cosine":
        return settings.learning_rate * (1 + cos(pi * (epoch - 1) / settings.epochs)) / 2
    return settings.learning_rate * settings.decay ** sum(epoch > milestone for milestone in settings.milestones)


class Optimizer:
    def __init__(self, parameters: Sequence[Tensor], settings: TrainingSettings) -> None:
        self.parameters, self.settings = [parameter.detach() for parameter in parameters], settings
        # A tensor, so that a recorded CUDA graph sees it change.
        self.rate = self.parameters[0].new_full((), settings.learning_rate)
        self.slots: dict[str, list[Tensor]] = {}
        if settings.optimizer == "adam" or settings.momentum:
            self.slots["first"] = [torch.zeros_like(parameter) for parameter in self.parameters]
        if settings.optimizer == "adam":
            self.slots["second"] = [torch.zeros_like(parameter) for parameter in self.parameters]
            self.slots["steps"] = [parameter.new_zeros(()) for parameter in self.parameters]

    def begin(self, epoch: int) -> None:
        self.rate.fill_(learning_rate(self.settings, epoch))
        if self.settings.restart_optimizer and epoch - 1 in self.settings.milestones:
            for slot in self.state().values():
                slot.zero_()

    def step(self, gradients: Sequence[Tensor]) -> None:
        gradients = [gradient.contiguous() for gradient in gradients]
        shared = {"fused": True, "lr": self.rate, "weight_decay": 0.0, "maximize": False}
        if self.settings.optimizer == "adam":
            first, second, steps = (self.slots[name] for name in ("first", "second", "steps"))
            constants = {"beta1": FIRST_DECAY, "beta2": SECOND_DECAY, "eps": ADAM_EPSILON, "amsgrad": False}
            adam(self.parameters, gradients, first, second, [], steps, **shared, **constants)  # type: ignore[arg-type]
        else:
            velocities = self.slots.get("first", [None] * len(gradients))
            constants = {"momentum": self.settings.momentum, "dampening": 0.0, "nesterov": False}
            sgd(self.parameters, gradients, velocities, **shared, **constants)  # type: ignore[arg-type]

    def state(self) -> dict[str, Tensor]:
        return {f"{name}.{index}": slot for name, slots in self.slots.items() for index, slot in enumerate(slots)}

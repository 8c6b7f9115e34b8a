"""The variational parameters: how they map to a standard deviation, and where they start."""

from collections.abc import Callable
from math import exp, log, log1p
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lipbnn.model.network import Network
from lipbnn.settings.training import TrainingSettings


class StdParameter(NamedTuple):
    to_std: Callable[[Tensor], Tensor]
    from_std: Callable[[float], float]


class _Softplus(torch.autograd.Function):
    """torch's own backward pass takes twice as long as a sigmoid."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.save_for_backward(values)
        return softplus(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (values,) = context.saved_tensors
        return values.sigmoid().mul_(gradient)


STD_PARAMETERS = {
    "softplus": StdParameter(_Softplus.apply, lambda std: std + log1p(-exp(-std))),
    "log_std": StdParameter(torch.exp, log),
    "log_variance": StdParameter(lambda log_variance: torch.exp(log_variance / 2), lambda std: 2 * log(std)),
}


def initial_std_parameter(network: Network, settings: TrainingSettings, generator: torch.Generator) -> Tensor:
    limits = [STD_PARAMETERS[settings.std_parameter].from_std(std) for std in settings.initial_std]
    return torch.empty(network.size).uniform_(min(limits), max(limits), generator=generator)

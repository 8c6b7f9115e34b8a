"""The variational parameters: how they map to a standard deviation, and where they start."""

from collections.abc import Callable
from math import exp, log, log1p, sqrt
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lipbnn.model.network import Network
from lipbnn.settings.training import TrainingSettings

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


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


def initial_mean(network: Network, settings: TrainingSettings, generator: torch.Generator) -> Tensor:
    """`initial_mean` is about linear and convolutional layers. The others start as their module does."""
    parts = []
    for slot in network.slots:
        part = network.body.get_parameter(slot.name).detach().to("cpu", copy=True).flatten()
        layer, _, role = slot.name.rpartition(".")
        is_scale = role == "weight" and isinstance(network.body.get_submodule(layer), BATCH_NORMS)
        if is_scale and settings.initial_batch_norm == "uniform":
            part.uniform_(0, 1, generator=generator)
        elif slot.fan_in is None or settings.initial_mean == "module":
            pass
        elif settings.initial_mean == "normal":
            part.normal_(0, settings.initial_mean_scale, generator=generator)
        else:
            limit = settings.initial_mean_scale if settings.initial_mean == "uniform" else 1 / sqrt(slot.fan_in)
            part.uniform_(-limit, limit, generator=generator)
        parts.append(part)
    return torch.cat(parts)


def initial_std_parameter(network: Network, settings: TrainingSettings, generator: torch.Generator) -> Tensor:
    limits = [STD_PARAMETERS[settings.std_parameter].from_std(std) for std in settings.initial_std]
    return torch.empty(network.size).uniform_(min(limits), max(limits), generator=generator)

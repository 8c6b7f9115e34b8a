"""The weights from which every method starts."""

from math import sqrt

import torch
from torch import Tensor

from lipbnn.model.members import BATCH_NORMS
from lipbnn.model.network import Network
from lipbnn.settings.training import TrainingSettings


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

"""From a model's settings to its network."""

from collections.abc import Callable, Collection
from pathlib import Path

import torch
from torch import nn

from lipbnn.errors import LipbnnError
from lipbnn.model.architectures import built_in
from lipbnn.model.network import Network
from lipbnn.model.plugins import load_plugin
from lipbnn.model.seeding import seeded_globally
from lipbnn.settings.architectures import Shape
from lipbnn.settings.model import MODELS, ModelSettings


def build_network(
    settings: ModelSettings,
    shape: Shape,
    classes: int,
    seed: int = 0,
    folder: Path = Path(),
    frozen: Collection[str] | None = None,
    wrap: Callable[[nn.Module], nn.Module] = lambda body: body,
) -> Network:
    """A plug-in's path is relative to `folder`."""
    plugin = None if settings.name in MODELS else load_plugin(settings.name, folder)
    with seeded_globally(seed, "architecture"):
        if plugin is None:
            body = built_in(settings.name, shape, classes, settings.widths, settings.activation)
        else:
            body = plugin(shape, classes, **settings.options)
        if not isinstance(body, nn.Module):
            raise LipbnnError(f"The model {settings.name} should return a torch.nn.Module, not {type(body).__name__}.")
        network = Network(wrap(body), shape, classes, frozen)
    if settings.input_mean:
        given = (torch.tensor(values).expand(shape[0]) for values in (settings.input_mean, settings.input_std))
        network.set_normalization(*given)
    return network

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
from lipbnn.model.spectral import make_norms_exact
from lipbnn.settings.architectures import Shape
from lipbnn.settings.model import MODELS, ModelSettings


def build_module(settings: ModelSettings, shape: Shape, classes: int, seed: int, folder: Path = Path()) -> nn.Module:
    """Just as a plug-in returns it. Its path is relative to `folder`."""
    plugin = None if settings.name in MODELS else load_plugin(settings.name, folder)
    with seeded_globally(seed, "architecture"):
        if plugin is None:
            return built_in(settings.name, shape, classes, settings.widths, settings.activation)
        module = plugin(shape, classes, **settings.options)
    if not isinstance(module, nn.Module):
        raise LipbnnError(f"The model {settings.name} should return a torch.nn.Module, not {type(module).__name__}.")
    return module


def build_network(
    settings: ModelSettings,
    shape: Shape,
    classes: int,
    seed: int = 0,
    folder: Path = Path(),
    frozen: Collection[str] | None = None,
    wrap: Callable[[nn.Module], nn.Module] = lambda body: body,
    exact_norms: bool = True,
) -> Network:
    body = build_module(settings, shape, classes, seed, folder)
    if exact_norms:
        make_norms_exact(body)
    with seeded_globally(seed, "first call"):  # A lazy layer draws its weights then.
        network = Network(wrap(body), shape, classes, frozen)
    if settings.input_mean:
        given = (torch.tensor(values).expand(shape[0]) for values in (settings.input_mean, settings.input_std))
        network.set_normalization(*given)
    return network

"""From a model's settings to its network."""

from pathlib import Path

from torch import nn

from lipbnn.errors import LipbnnError
from lipbnn.model.architectures import ARCHITECTURES, Shape
from lipbnn.model.network import Network
from lipbnn.model.plugins import find
from lipbnn.model.seeding import seeded_globally
from lipbnn.settings.model import ModelSettings


def build_network(settings: ModelSettings, shape: Shape, classes: int, seed: int = 0, folder: Path = Path()) -> Network:
    """A plug-in's path is relative to `folder`."""
    architecture = find(settings.name, ARCHITECTURES, folder)
    built_in = {"widths": settings.widths, "activation": settings.activation} if settings.name in ARCHITECTURES else {}
    with seeded_globally(seed, "architecture"):
        body = architecture(shape, classes, **built_in, **settings.options)
        if not isinstance(body, nn.Module):
            raise LipbnnError(f"The model {settings.name} should return a torch.nn.Module, not {type(body).__name__}.")
        return Network(body, shape, classes)

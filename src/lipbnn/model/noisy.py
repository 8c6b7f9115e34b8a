"""A module that draws its own noise, as a posterior: a draw is a seed for that noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from lipbnn.errors import LipbnnError
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Storable
from lipbnn.model.seeding import seeded_globally

SEEDS = 2**24
"""A seed is two whole numbers below this, which float32 holds exactly."""


class Seeded(nn.Module):
    """`module`, frozen, under the noise that the parameter `seed` decides.

    With `per_image`, it is given each image as a batch of its own, all under the same random numbers. Noise in the
    shape of the batch, such as dropout's, would otherwise tie an image's logits to its place there.
    """

    has_weights = False

    def __init__(self, module: nn.Module, per_image: bool = False, keep_dropout: bool = False) -> None:
        super().__init__()
        self.module, self.per_image, self.keep_dropout = module.requires_grad_(False), per_image, keep_dropout
        self.seed = nn.Parameter(torch.zeros(2))
        self.eval()

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        switch_dropout(self.module, self.keep_dropout)
        return self

    def forward(self, images: Tensor) -> Tensor:
        with seeded_globally(0, *map(int, self.seed.tolist()), device=images.device):
            if self.per_image:
                return torch.func.vmap(self.module, randomness="same")(images.unsqueeze(1)).squeeze(1)
            return self.module(images)


@dataclass(eq=False)
class OwnNoise(Storable):
    """Its network's body is `Seeded`, with these two arguments."""

    per_image: bool = False
    keep_dropout: bool = False

    size = None
    independent_layers = False

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        seeds = torch.randint(SEEDS, (samples, 2), generator=generator, device=generator.device)
        return Ensemble(self.network, seeds.float())


def switch_dropout(module: nn.Module, active: bool) -> None:
    for layer in module.modules():
        if isinstance(layer, _DropoutNd):
            layer.train(active)


@torch.no_grad()
def draws_noise(module: Callable[[Tensor], Tensor], images: Tensor) -> bool:
    """Whether two calls differ."""
    with seeded_globally(0, "noise", device=images.device):
        return not torch.allclose(module(images.clone()), module(images.clone()), rtol=0, atol=0, equal_nan=True)


@torch.no_grad()
def own_noise(module: nn.Module, images: Tensor, classes: int, keep_dropout: bool = False) -> OwnNoise:
    """Takes `module` over. `images` are a few of its inputs, on its device."""
    body, (_, channels, height, width) = Seeded(module, keep_dropout=keep_dropout).to(images.device), images.shape

    def moves_with_its_place() -> bool:
        logits, reversed_logits = body(images.clone()), body(images.flip(0)).flip(0)
        return bool((logits - reversed_logits).abs().max() > 1e-3 * logits.abs().max())

    if not torch.equal(body(images.clone()), body(images.clone())):
        raise LipbnnError(
            "The model's noise does not follow torch's seed, so no draw of it can be repeated. Draw with torch's "
            "global generator, as `torch.randn_like` does, and keep no state between calls."
        )
    if moves_with_its_place():
        body.per_image = True
        try:
            body(images.clone())
        except RuntimeError as error:
            raise LipbnnError(
                "The model draws noise for each image, so a fixed draw needs `torch.func.vmap`, which fails on it "
                f"({str(error).splitlines()[0]}). Draw the weights instead, or store their means and deviations."
            ) from error
    network = Network(body.cpu(), (channels, height, width), classes).to(images.device)
    return OwnNoise(network, body.per_image, keep_dropout)

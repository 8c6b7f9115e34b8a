"""A module that draws its own noise, as a posterior: a draw is a seed for that noise."""

import logging
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from lipbnn.errors import LipbnnError
from lipbnn.model.modes import differing_images, set_modes
from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Storable
from lipbnn.model.seeding import seeded_globally

SEEDS = 2**24
"""A seed is two whole numbers below this, which float32 holds exactly."""
SEEDS_TRIED = 8


class Seeded(nn.Module):
    """`module`, frozen and in the modes of `set_modes`, under the noise that the parameter `seed` decides.

    With `per_image`, it is given each image as a batch of its own, all under the same random numbers. Noise in the
    shape of the batch, such as dropout's, would otherwise tie an image's logits to its place there. `looped` does
    that one image after another, for the random operations that `vmap` lacks.
    """

    has_weights = False

    def __init__(
        self,
        module: nn.Module,
        per_image: bool = False,
        keep_dropout: bool = False,
        training: tuple[str, ...] = (),
        looped: bool = False,
    ) -> None:
        super().__init__()
        self.module, self.per_image = set_modes(module, training, keep_dropout).requires_grad_(False), per_image
        self.seed, self.looped = nn.Parameter(torch.zeros(2)), looped

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, images: Tensor) -> Tensor:
        if self.looped and len(images) > 1:
            return torch.cat([self.forward(image.clone()) for image in images.split(1)])
        with seeded_globally(0, *map(int, self.seed.tolist()), device=images.device):
            if self.looped or (self.per_image and len(images) == 1):
                return self.module(images).reshape(1, -1)
            if self.per_image:
                return torch.func.vmap(self.module, randomness="same")(images.unsqueeze(1)).squeeze(1)
            return self.module(images)


@dataclass(eq=False)
class OwnNoise(Storable):
    """Its network's body is `Seeded`, with these arguments."""

    per_image: bool = False
    keep_dropout: bool = False
    training: tuple[str, ...] = ()
    looped: bool = False

    size = None
    independent_layers = False

    def draw(self, samples: int, generator: torch.Generator) -> Ensemble:
        seeds = torch.randint(SEEDS, (samples, 2), generator=generator, device=generator.device)
        return Ensemble(self.network, seeds.float())


@torch.no_grad()
def own_noise(
    module: nn.Module, images: Tensor, classes: int, keep_dropout: bool = False, training: tuple[str, ...] = ()
) -> OwnNoise:
    """Takes `module` over, and makes each draw a fixed function. `images` are a few of its inputs, on its device."""
    body, (_, channels, height, width) = Seeded(module, False, keep_dropout, training).to(images.device), images.shape
    for seed in range(SEEDS_TRIED):
        body.seed.fill_(seed)
        logits = body(images.clone())
        if not torch.equal(logits, body(images.clone())):
            raise LipbnnError(
                "The model's noise does not follow torch's seed, so no draw of it can be repeated. Draw from the "
                "global generator of torch or NumPy, or from one that a layer holds, and keep no state between calls."
            )
        if differing_images(logits, body(images.flip(0)).flip(0), 1e-3):
            body.per_image = True
            break
    body.seed.zero_()
    try:
        body(images.clone())
    except RuntimeError:
        body.looped = True
        logging.getLogger(__name__).warning(
            "The model draws noise for each image in a way that `torch.func.vmap` lacks. To keep a draw fixed, it is "
            "given one image at a time, which is slow."
        )
    network = Network(body.cpu(), (channels, height, width), classes).to(images.device)
    return OwnNoise(network, body.per_image, keep_dropout, training, body.looped)

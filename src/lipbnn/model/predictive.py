"""The one predictive: from the logits of T samples to log-probabilities."""

from collections.abc import Iterator
from math import ceil, log

import torch
from torch import Tensor

from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Sampler
from lipbnn.settings.attack import Average

Tile = tuple[slice, Tensor]
"""Some of the images, and their logits [S, N, K] under some or all of the samples."""

# How many numbers, weights or activations, are held at a time.
CPU_BUDGET = 2**24
CUDA_BUDGET = 2**28
TILE_SAMPLES, TILE_IMAGES, TILE_LOGITS = 25, 512, 2**20
"""On a CPU, a small dense network's activations for this many stay in the cache."""
FRESH_IMAGES = 100
"""The batch in which the code of Zhang et al. scores."""


def log_predictive(logits: Tensor, average: Average = "probabilities") -> Tensor:
    """Log-probabilities [N, K] from logits [S, N, K] (Blaas & Roberts, Eq. 4, by Monte Carlo).

    The mean is taken in log space, so a tiny probability keeps its value and its gradient.
    """
    if average == "logits":
        return logits.mean(0).log_softmax(-1)
    return log_softmax(logits).logsumexp(0) - log(len(logits))


def log_softmax(logits: Tensor) -> Tensor:
    """Over the classes of [S, N, K]. With few classes, torch is several times faster along the images."""
    return logits.mT.log_softmax(-2).mT


def sample_logits(sampler: Sampler, images: Tensor, samples: int, generator: torch.Generator) -> Tensor:
    """Logits [S, N, K]. All images share their weight samples."""
    parts = _in_chunks(sampler, samples, generator, images)
    return torch.cat([torch.cat([logits for _, logits in fixed_logits(part, images)], dim=1) for part in parts])


def logit_tiles(sampler: Sampler, images: Tensor, samples: int, generator: torch.Generator) -> Iterator[Tile]:
    """`sample_logits` piece by piece, for sums over the samples in bounded memory."""
    for ensemble in _in_chunks(sampler, samples, generator, images):
        if not (ensemble.network.is_dense and images.is_cpu):
            yield from fixed_logits(ensemble, images)
            continue
        most = min(TILE_IMAGES, ceil(TILE_LOGITS / (TILE_SAMPLES * ensemble.network.classes)))
        for weights in ensemble.weights.split(TILE_SAMPLES):
            yield from fixed_logits(Ensemble(ensemble.network, weights), images, most=most)


@torch.no_grad()
def unshared_tiles(sampler: Sampler, images: Tensor, samples: int, generator: torch.Generator) -> Iterator[Tile]:
    """As `logit_tiles`, with new samples for each batch, and for each image where activations can be drawn."""
    if sampler.size:
        yield from logit_tiles(sampler, images, samples, generator)
        return
    network = sampler.network
    for batch in _slices(images, network.activations, FRESH_IMAGES):
        most = max(1, _budget(images) // max(network.size, len(images[batch]) * network.activations))
        for done in range(0, samples, most):
            yield batch, sampler.logits(images[batch], min(most, samples - done), generator, local=True)


@torch.no_grad()
def fixed_logits(ensemble: Ensemble, images: Tensor, workspace: int = 0, most: int | None = None) -> Iterator[Tile]:
    """`ensemble(images)` for a few images at a time. The caller needs `workspace` more numbers for each."""
    network = ensemble.network
    # The trunk runs once per sample, and here keeps nothing from one to the next.
    trunk = max(0, network.activations - network.head_activations)
    for batch in _slices(images, len(ensemble) * network.head_activations + trunk + workspace, most):
        yield batch, ensemble(images[batch])


def batches(network: Network, images: Tensor, samples: int) -> list[slice]:
    """Slices of `images` whose activations under `samples` samples fit in memory, with their gradients."""
    return _slices(images, samples * network.activations)


def _slices(images: Tensor, numbers_per_image: int, most: int | None = None) -> list[slice]:
    size = max(1, min(most or len(images), _budget(images) // numbers_per_image))
    return [slice(start, start + size) for start in range(0, len(images), size)]


def _in_chunks(sampler: Sampler, samples: int, generator: torch.Generator, images: Tensor) -> Iterator[Ensemble]:
    if sampler.size:  # Separate draws from a pool would overlap.
        yield sampler.draw(samples, generator)
        return
    size = max(1, _budget(images) // sampler.network.size)
    for start in range(0, samples, size):
        yield sampler.draw(min(size, samples - start), generator)


def _budget(images: Tensor) -> int:
    return CUDA_BUDGET if images.is_cuda else CPU_BUDGET

"""The one predictive: from the logits of T samples to log-probabilities."""

from collections.abc import Iterator
from math import log

import torch
from torch import Tensor

from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Sampler
from lipbnn.settings.attack import Average

# How many numbers, weights or activations, are held at a time.
CPU_BUDGET = 2**24
CUDA_BUDGET = 2**28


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
    """Logits [S, N, K] in bounded memory. All images share their weight samples."""
    return torch.cat([fixed_logits(part, images) for part in _in_chunks(sampler, samples, generator, _budget(images))])


@torch.no_grad()
def fixed_logits(ensemble: Ensemble, images: Tensor) -> Tensor:
    """`ensemble(images)` in bounded memory."""
    return torch.cat([ensemble(images[batch]) for batch in _batches_without_gradients(ensemble, images)], dim=1)


def batches(network: Network, images: Tensor, samples: int) -> list[slice]:
    """Slices of `images` whose activations under `samples` samples fit in memory, with their gradients."""
    return _slices(images, samples * network.activations)


def _batches_without_gradients(ensemble: Ensemble, images: Tensor) -> list[slice]:
    """The trunk runs once per sample, and here keeps nothing from one to the next."""
    network = ensemble.network
    head = network.head_activations
    return _slices(images, len(ensemble) * head + network.activations - min(head, network.activations))


def _slices(images: Tensor, numbers_per_image: int) -> list[slice]:
    size = max(1, _budget(images) // numbers_per_image)
    return [slice(start, start + size) for start in range(0, len(images), size)]


def _in_chunks(sampler: Sampler, samples: int, generator: torch.Generator, budget: int) -> Iterator[Ensemble]:
    if sampler.size:  # Separate draws from a pool would overlap.
        yield sampler.draw(samples, generator)
        return
    size = max(1, budget // sampler.network.size)
    for start in range(0, samples, size):
        yield sampler.draw(min(size, samples - start), generator)


def _budget(images: Tensor) -> int:
    return CUDA_BUDGET if images.is_cuda else CPU_BUDGET

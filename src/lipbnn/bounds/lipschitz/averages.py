"""Mean logits over any number of weight samples, in bounded memory."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

import torch
from torch import Tensor

from lipbnn.model.network import Network
from lipbnn.model.posterior import Ensemble, Posterior
from lipbnn.model.predictive import CPU_BUDGET, batches

Draw = Callable[[int], Tensor]
"""A number of samples S → the next weights [S, P] of a stream, or as many as it has left."""
CHUNK = 10


def stream(posterior: Posterior, generator: torch.Generator) -> Draw:
    """No member of a finite pool comes twice."""
    if posterior.size is None:
        return lambda samples: posterior.draw(samples, generator).weights
    pool = iter(posterior.draw(posterior.size, generator).weights)
    return lambda samples: torch.stack([*islice(pool, samples)])


def first_samples(network: Network, draw: Draw, samples: int) -> Iterator[Ensemble]:
    """Those behind `running_mean_logits`, as many at a time as fit in memory."""
    size = _chunk(network)
    chunks = (draw(size)[: samples - done] for done in range(0, samples, size))
    while held := [*islice(chunks, max(1, CPU_BUDGET // (size * network.size)))]:
        yield Ensemble(network, torch.cat(held))


@torch.no_grad()
def mean_logits(ensemble: Ensemble, images: Tensor) -> Tensor:
    return torch.cat(
        [ensemble.mean_logits(images[batch]) for batch in batches(ensemble.network, images, len(ensemble))]
    )


@torch.no_grad()
def running_mean_logits(network: Network, draw: Draw, images: Tensor, counts: Collection[int]) -> dict[int, Tensor]:
    """For each T in `counts`, the mean logits [N, K] of the first T samples of one stream, in float64.

    All images share the samples. The stream does not depend on `counts`.
    """
    size = _chunk(network)
    total = images.new_zeros(len(images), network.classes, dtype=torch.float64)
    means = {count: torch.empty_like(total) for count in sorted(counts)}
    for done in range(0, max(counts), size):
        ensemble = Ensemble(network, draw(size))
        for batch in batches(network, images, size):
            for count, sample in enumerate(ensemble(images[batch]), done + 1):
                total[batch] += sample
                if count in means:
                    means[count][batch] = total[batch] / count
    return means


def _chunk(network: Network) -> int:
    return max(1, min(CHUNK, CPU_BUDGET // network.size))

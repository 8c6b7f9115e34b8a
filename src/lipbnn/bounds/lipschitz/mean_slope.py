"""A lower bound on the L2 constant of the exact posterior mean of the logits, which sampling noise does not inflate."""

from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor

from lipbnn.bounds.lipschitz.ascent import SEPARATION, inside, summed_jacobians
from lipbnn.bounds.lipschitz.averages import CHUNK, stream
from lipbnn.bounds.tracing import graph_of
from lipbnn.model.posterior import Ensemble, Posterior
from lipbnn.model.predictive import CPU_BUDGET

CONFIDENCE = 0.999
"""High, because a study makes many such intervals, and one that misses would claim a slope where none is."""
CHOOSING_SHARE = 0.2


class Slope(NamedTuple):
    estimate: float
    low: float
    high: float
    samples: int


@torch.no_grad()
def mean_slope(posterior: Posterior, candidates: Tensor, samples: int, generator: torch.Generator) -> Slope:
    """u · E[f(x + δv) − f(x)] / δ for unit vectors u and v, cut at 0. The mean's constant is at least this.

    Some draws choose x among the candidates, and u and v. Fresh draws then estimate that one number, without bias. A
    finite pool's mean is known, so all its draws do both, and the interval is a point.
    """
    points = inside(candidates)
    chunks = _chunks(posterior, max(1, int(CHOOSING_SHARE * samples)), generator)
    jacobians = sum((summed_jacobians(ensemble, points) for ensemble in chunks), points.new_zeros(()))
    outputs, norms, inputs = torch.linalg.svd(jacobians, full_matrices=False)
    best = norms[:, 0].argmax()
    ends = torch.stack([points[best], points[best] + SEPARATION * inputs[best, 0]])
    chunks, direction = _chunks(posterior, samples, generator), outputs[best, :, 0] / SEPARATION
    slopes = torch.cat([_precise_logits(ensemble, ends).diff(dim=1)[:, 0] @ direction for ensemble in chunks])
    mean, count = slopes.mean().item(), len(slopes)
    reach = 0 if posterior.size else stdtrit(count - 1, (1 + CONFIDENCE) / 2) * slopes.std().item() / sqrt(count)
    return Slope(max(0, mean), max(0, mean - reach), max(0, mean + reach), count)


def _precise_logits(ensemble: Ensemble, points: Tensor) -> Tensor:
    """[S, N, K] in float64, which a quotient over so short a way needs, and which not every module takes."""
    images = points.view(-1, *ensemble.network.shape)
    if ensemble.network.is_dense:
        return ensemble.network(images, ensemble.weights.double())
    return graph_of(ensemble, images.float())(points).expand(len(ensemble), -1, -1)


def _chunks(posterior: Posterior, samples: int, generator: torch.Generator) -> Iterator[Ensemble]:
    """So many fresh draws, or all of a finite pool."""
    draw, total = stream(posterior, generator), posterior.size or samples
    size = max(1, min(CHUNK, CPU_BUDGET // posterior.network.size))
    for done in range(0, total, size):
        yield Ensemble(posterior.network, draw(min(size, total - done)))

"""The logarithms of a prediction's entropies. They keep the order of images whose entropies would underflow to 0."""

from collections.abc import Iterable
from math import log

import torch
from torch import Tensor

from lipbnn.model.predictive import Tile
from lipbnn.settings.attack import Entropy

ROUNDING = 1e-13
"""Logarithms that differ by less than this share are taken for equal, as those of identical draws are."""


@torch.no_grad()
def log_entropies(tiles: Iterable[Tile], images: Tensor, classes: int, samples: int) -> dict[Entropy, Tensor]:
    """For each image, in float64, from its logits under all samples (Zhang et al., Eqs. 7 to 9)."""
    probabilities = images.new_full((len(images), classes), -torch.inf, dtype=torch.float64)
    entropies = probabilities[:, 0].clone()
    for rows, logits in tiles:
        for logs in (sample.double().log_softmax(-1) for sample in logits):
            probabilities[rows] = probabilities[rows].logaddexp(logs)
            entropies[rows] = entropies[rows].logaddexp(log_entropy(logs))
    total, aleatoric = log_entropy(probabilities - log(samples)), entropies - log(samples)
    differ = total - aleatoric > ROUNDING * (1 + total.abs())
    epistemic = torch.where(differ, total + torch.log(-torch.expm1(aleatoric - total)), -torch.inf)
    return {"total": total, "aleatoric": aleatoric, "epistemic": epistemic}


def log_entropy(logs: Tensor) -> Tensor:
    """log Σ −p log p, from log p [N, K].

    The largest p may round to 1, so its −log p is taken from the sum r of the others: it is r, if r is tiny.
    """
    top = logs.argmax(1, keepdim=True)
    rest = logs.scatter(1, top, -torch.inf).logsumexp(1, keepdim=True)
    of_top = torch.where(rest < -40, rest, torch.log(-torch.log1p(-rest.exp())))
    terms = logs + torch.log(-logs).scatter(1, top, of_top)
    return terms.masked_fill(logs == -torch.inf, -torch.inf).logsumexp(1)

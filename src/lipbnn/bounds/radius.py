"""A lower bound on the robustness radius (Blaas & Roberts, Definition 1) of the mean of fixed networks' logits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.bounds.ball import Ball, diameter
from lipbnn.bounds.crown import margin_floor
from lipbnn.bounds.graph import Graph
from lipbnn.settings.attack import Norm

SLACK = 1e-4
"""A certified margin exceeds this share of the image's largest logit, to outlast a float32 forward pass."""
PRECISION = 1.06
"""The bisection of a certificate stops when its ends are within this factor."""
SMALLEST = 1e-5


def label_lead(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's logit minus the largest other. An image counts as broken unless this is positive."""
    return logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def certified_radii(
    graph: Graph, images: Tensor, labels: Tensor, epsilons: Sequence[float], bisect: bool, norm: Norm = "inf"
) -> Tensor:
    """For each image, the last of the rising `epsilons` that is certified, or 0. `bisect` then closes in further."""
    logits = graph.mean_logits(images)
    slack = SLACK * logits.abs().amax(1)
    low = images.new_zeros(len(images), dtype=torch.float64)
    high = torch.where(label_lead(logits, labels) > 0, torch.inf, low)

    def attempt(chosen: Tensor, radii: Tensor) -> None:
        if chosen.any():
            holds = torch.zeros_like(chosen)
            ball = Ball.around(images[chosen], radii[chosen], norm)
            holds[chosen] = margin_floor(graph, ball, labels[chosen]) > slack[chosen]
            low[holds], high[chosen & ~holds] = radii[holds], radii[chosen & ~holds]

    # A proof covers all smaller radii, so starting in the middle saves passes.
    half = len(epsilons) // 2
    for epsilon in (*epsilons[half:], *reversed(epsilons[:half])):
        attempt((low < epsilon) & (epsilon < high), torch.full_like(low, epsilon))
    largest = diameter(images, norm)
    while bisect and (undecided := (low < largest) & (high > SMALLEST) & (high > PRECISION * low)).any():
        outwards = (2 * low).clamp(0.01 * largest, largest)
        attempt(undecided, torch.where(high.isinf(), outwards, torch.where(low > 0, (low * high).sqrt(), high / 2)))
    return low

"""The L∞ robustness radius (Blaas & Roberts, Definition 1) of the mean of fixed networks' logits, from both sides."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.attacks.margins import margin
from lipbnn.attacks.projected import ascend
from lipbnn.lipschitz.averages import mean_logits
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import batches
from lipbnn.verification.crown import margin_floor

SLACK = 1e-4
"""A certified margin exceeds this share of the image's largest logit, to outlast a float32 forward pass."""
PRECISION = 1.06
"""The bisection of a certificate stops when its ends are within this factor."""
SMALLEST = 1e-5
ROUNDS = 10
STEPS = 12
CLEARANCE = 1.025
"""An attack that failed may succeed from a better start, so its bisection's ends stay this factor apart."""


def label_lead(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's logit minus the largest other. An image counts as broken unless this is positive."""
    return -margin(logits, labels)


def certified_radii(
    ensemble: Ensemble, images: Tensor, labels: Tensor, epsilons: Sequence[float], bisect: bool
) -> Tensor:
    """For each image, the last of the rising `epsilons` that is certified, or 0. `bisect` then closes in further."""
    logits = mean_logits(ensemble, images)
    slack = SLACK * logits.abs().amax(1)
    low = images.new_zeros(len(images), dtype=torch.float64)
    high = torch.where(label_lead(logits, labels) > 0, torch.inf, low)

    def attempt(chosen: Tensor, radii: Tensor) -> None:
        if chosen.any():
            holds = torch.zeros_like(chosen)
            holds[chosen] = margin_floor(ensemble, images[chosen], labels[chosen], radii[chosen]) > slack[chosen]
            low[holds], high[chosen & ~holds] = radii[holds], radii[chosen & ~holds]

    # A proof covers all smaller radii, so starting in the middle saves passes.
    half = len(epsilons) // 2
    for epsilon in (*epsilons[half:], *reversed(epsilons[:half])):
        attempt((low < epsilon) & (epsilon < high), torch.full_like(low, epsilon))
    while bisect and (undecided := (low < 1) & (high > SMALLEST) & (high > PRECISION * low)).any():
        outwards = (2 * low).clamp(0.01, 1)
        attempt(undecided, torch.where(high.isinf(), outwards, torch.where(low > 0, (low * high).sqrt(), high / 2)))
    return low


def attacked_radii(
    ensemble: Ensemble, images: Tensor, labels: Tensor, floors: Tensor, generator: torch.Generator
) -> Tensor:
    """For each image, the distance of the nearest broken image found in [0, 1], or inf. None is below `floors`."""
    parts = batches(ensemble.network, images, len(ensemble))
    return torch.cat([_nearest(ensemble, images[part], labels[part], floors[part], generator) for part in parts])


def _nearest(ensemble: Ensemble, images: Tensor, labels: Tensor, floors: Tensor, generator: torch.Generator) -> Tensor:
    """Bisect each image's radius. Each round descends the margin by signed steps, from where the last one ended."""
    nearest = torch.where(label_lead(mean_logits(ensemble, images), labels) > 0, torch.inf, torch.zeros_like(floors))
    low = floors.clamp(min=SMALLEST)

    @torch.enable_grad()
    def step(current: Tensor, iteration: int) -> Tensor:
        current = current.detach().requires_grad_()
        lead = label_lead(ensemble.mean_logits(current), labels)
        distances = (current.detach() - images).abs().flatten(1).amax(1)
        torch.minimum(nearest, torch.where(lead.detach() <= 0, distances, torch.inf), out=nearest)
        return torch.autograd.grad(-lead.sum(), current)[0].sign_().mul_(reach * 0.75**iteration)

    current = images + 1e-3 * torch.empty_like(images).uniform_(-1, 1, generator=generator)
    for _ in range(ROUNDS):
        radii = (low.minimum(nearest / CLEARANCE) * nearest.clamp(max=1)).sqrt()
        reach = radii.to(images).view(-1, 1, 1, 1)
        box = (images - reach).clamp_(min=0), (images + reach).clamp_(max=1)
        before = nearest.clone()
        current = ascend(current.clamp(*box), box, step, STEPS)
        low = torch.where(nearest < before, low, radii)
    return nearest

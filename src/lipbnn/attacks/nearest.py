"""The nearest broken image, for the mean of fixed networks' logits: an upper bound on the robustness radius."""

import torch
from torch import Tensor

from lipbnn.attacks.balls import Box, L2Ball
from lipbnn.attacks.projected import ascend
from lipbnn.bounds.ball import diameter
from lipbnn.bounds.lipschitz.averages import mean_logits
from lipbnn.bounds.radius import SMALLEST, label_lead
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import batches
from lipbnn.settings.attack import Norm

ROUNDS = 10
STEPS = 12
CLEARANCE = 1.025
"""An attack that failed may succeed from a better start, so its bisection's ends stay this factor apart."""


def attacked_radii(
    ensemble: Ensemble, images: Tensor, labels: Tensor, floors: Tensor, generator: torch.Generator, norm: Norm = "inf"
) -> Tensor:
    """For each image, the distance of the nearest broken image found in [0, 1], or inf. None is below `floors`."""
    parts = batches(ensemble.network, images, len(ensemble))
    return torch.cat([_nearest(ensemble, images[p], labels[p], floors[p], generator, norm) for p in parts])


def _nearest(
    ensemble: Ensemble, images: Tensor, labels: Tensor, floors: Tensor, generator: torch.Generator, norm: Norm
) -> Tensor:
    """Bisect each image's radius. Each round descends the margin from where the last one ended."""
    nearest = torch.where(label_lead(mean_logits(ensemble, images), labels) > 0, torch.inf, torch.zeros_like(floors))
    low = floors.clamp(min=SMALLEST)

    @torch.enable_grad()
    def step(current: Tensor, iteration: int) -> Tensor:
        current = current.detach().requires_grad_()
        lead = label_lead(ensemble.mean_logits(current), labels)
        distances = (current.detach() - images).flatten(1).norm(float(norm), dim=1)
        torch.minimum(nearest, torch.where(lead.detach() <= 0, distances, torch.inf), out=nearest)
        return region.steepest(torch.autograd.grad(-lead.sum(), current)[0], current.detach()).mul_(
            reach * 0.75**iteration
        )

    current = images + 1e-3 * torch.empty_like(images).uniform_(-1, 1, generator=generator)
    for _ in range(ROUNDS):
        radii = (low.minimum(nearest / CLEARANCE) * nearest.clamp(max=diameter(images, norm))).sqrt()
        reach = radii.to(images).view(-1, 1, 1, 1)
        box = (images - reach).clamp_(min=0), (images + reach).clamp_(max=1)
        region = Box(*box) if norm == "inf" else L2Ball(*box, images, reach)
        before = nearest.clone()
        current = ascend(region.project_(current), region, step, STEPS)
        low = torch.where(nearest < before, low, radii)
    return nearest

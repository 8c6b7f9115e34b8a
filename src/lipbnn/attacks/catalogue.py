"""Runs an attack by its name, and holds it to its threat model."""

import torch
from torch import Tensor

from lipbnn.attacks.adaptive import adaptive
from lipbnn.attacks.balls import ball
from lipbnn.attacks.projected import pgd, pgd_gradient
from lipbnn.errors import LipbnnError
from lipbnn.model.plugins import find
from lipbnn.model.posterior import Sampler
from lipbnn.settings.attack import Attack

ATTACKS = {
    "pgd_sign": pgd,
    "pgd_gradient": pgd_gradient,
    "pgd_mean": pgd,
    "fgsm": pgd,
    "fgsm_rescaled": pgd,
    "pgd_released": pgd,
    "adaptive": adaptive,
}
ROUNDING = 1e-5
"""Of the largest input, or of 1."""


def run_attack(
    sampler: Sampler, images: Tensor, labels: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Adversarial images within ε of `images` in `settings.norm`, and within their bounds if `settings.clip`."""
    if epsilon == 0:
        return images
    # A user's attack may change what it is given, and the same images, labels and options serve the next one.
    attack = find(settings.method, ATTACKS)
    found = attack(sampler, images.clone(), labels.clone(), epsilon, settings.model_copy(deep=True), generator)
    if not isinstance(found, Tensor) or found.shape != images.shape:
        raise LipbnnError(f"The attack {settings.method} should return a tensor of shape {tuple(images.shape)}.")
    found = found.detach().to(images)
    if not found.isfinite().all():
        raise LipbnnError(f"The attack {settings.method} returned values that are not finite.")
    allowed = ball(images, epsilon, settings).project_(found.clone())
    if (excess := (found - allowed).abs().max().item()) > ROUNDING * max(1, allowed.abs().max().item()):
        region = f"the ball of radius {epsilon:g}" + (" within [0, 1]" if settings.clip else "")
        remedy = "It is an L2 ball here: read `settings.norm`." if settings.norm == 2 else "Project its result."
        raise LipbnnError(f"The attack {settings.method} left {region} by {excess:.3g}. {remedy}")
    return allowed

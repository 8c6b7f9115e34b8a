"""The one projected-gradient loop, and the papers' attacks, which differ only in its settings."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.attacks.gradients import loss_gradient
from lipbnn.model.posterior import Sampler
from lipbnn.settings.attack import Attack


def ball(images: Tensor, epsilon: float, clip: bool) -> tuple[Tensor, Tensor]:
    """The corners of the L∞ ball around each image, cut to [0, 1] if `clip`."""
    lower, upper = images - epsilon, images + epsilon
    return (lower.clamp_(min=0), upper.clamp_(max=1)) if clip else (lower, upper)


def project(candidates: Tensor, images: Tensor, epsilon: float, clip: bool) -> Tensor:
    return candidates.clamp(*ball(images, epsilon, clip))


def random_start(images: Tensor, epsilon: float, clip: bool, generator: torch.Generator) -> Tensor:
    noise = torch.empty_like(images).uniform_(-epsilon, epsilon, generator=generator)
    return project(images + noise, images, epsilon, clip)


def ascend(start: Tensor, bounds: tuple[Tensor, Tensor], step: Callable[[Tensor, int], Tensor], steps: int) -> Tensor:
    """Repeat x ← projection of x + step(x, iteration) onto the box `bounds`."""
    current = start
    for iteration in range(steps):
        current = (current + step(current, iteration)).clamp_(*bounds)
    return current


def pgd(
    sampler: Sampler,
    images: Tensor,
    labels: Tensor,
    epsilon: float,
    settings: Attack,
    generator: torch.Generator,
    signed: bool = True,
) -> Tensor:
    """Ascend the loss along its gradient's sign. With one long step and no random start, this is FGSM."""
    length = 2.5 * epsilon / settings.steps if settings.step_size is None else settings.step_size

    def step(current: Tensor, iteration: int) -> Tensor:
        gradient = loss_gradient(sampler, current, labels, settings, generator)
        return (gradient.sign_() if signed else gradient).mul_(length)

    start = random_start(images, epsilon, settings.clip, generator) if settings.random_start else images
    return ascend(start, ball(images, epsilon, settings.clip), step, settings.steps)


def pgd_gradient(
    sampler: Sampler, images: Tensor, labels: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Ascend the loss along the gradient itself (Blaas & Roberts, appendix)."""
    return pgd(sampler, images, labels, epsilon, settings, generator, signed=False)

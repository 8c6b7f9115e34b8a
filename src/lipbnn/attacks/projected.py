"""The one projected-gradient loop, and the papers' attacks, which differ only in its settings."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.attacks.balls import Box, ball, random_start
from lipbnn.attacks.gradients import loss_gradient
from lipbnn.model.posterior import Sampler
from lipbnn.settings.attack import Attack


def ascend(
    start: Tensor, bounds: Box | tuple[Tensor, Tensor], step: Callable[[Tensor, int], Tensor], steps: int
) -> Tensor:
    """Repeat x ← projection of x + step(x, iteration) onto `bounds`: a ball, or the corners of a box."""
    current, region = start, Box(*bounds) if isinstance(bounds, tuple) else bounds
    for iteration in range(steps):
        current = region.project_(current + step(current, iteration))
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
    """Ascend the loss along its gradient's sign, or in L₂ its direction. One long step from the image is FGSM."""
    region = ball(images, epsilon, settings)
    length = 2.5 * epsilon / settings.steps if settings.step_size is None else settings.step_size

    def step(current: Tensor, iteration: int) -> Tensor:
        gradient = loss_gradient(sampler, current, labels, settings, generator)
        return (region.steepest(gradient, current) if signed else gradient).mul_(length)

    start = random_start(images, epsilon, settings, generator) if settings.random_start else images
    return ascend(start, region, step, settings.steps)


def pgd_gradient(
    sampler: Sampler, images: Tensor, labels: Tensor, epsilon: float, settings: Attack, generator: torch.Generator
) -> Tensor:
    """Ascend the loss along the gradient itself (Blaas & Roberts, appendix)."""
    return pgd(sampler, images, labels, epsilon, settings, generator, signed=False)

"""Auto-PGD (Croce & Hein, "Reliable evaluation of adversarial robustness with an ensemble of diverse
parameter-free attacks"), for losses that may be noisy, on a batch that shrinks."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise

import torch
from torch import Tensor

from lipbnn.attacks.balls import Box
from lipbnn.attacks.projected import ascend

CHECKPOINTS = (0, 0.22, 0.41, 0.57, 0.70, 0.80, 0.87, 0.93, 1)
INERTIA = 0.25
RISING_SHARE = 0.75
GRADIENT_MEMORY = 0.5


@dataclass(frozen=True)
class Objective:
    """What APGD climbs, a few images at a time."""

    loss: Callable[[Tensor, Tensor], Tensor]
    """From images and their rows to each one's loss."""
    batches: Callable[[Tensor], list[slice]] = lambda images: [slice(None)]

    @torch.no_grad()
    def __call__(self, images: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([self.loss(images[batch], rows[batch]) for batch in self.batches(images)])

    @torch.enable_grad()
    def with_gradient(self, images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        values: list[Tensor] = []
        gradients: list[Tensor] = []
        for batch in self.batches(images):
            inputs = images[batch].detach().requires_grad_()
            value = self.loss(inputs, rows[batch])
            values.append(value.detach())
            gradients += torch.autograd.grad(value.sum(), inputs)
        return torch.cat(values), torch.cat(gradients).nan_to_num_(0)


@dataclass
class Climb:
    """The state of APGD, with one entry per image."""

    rows: Tensor
    ball: Box
    length: Tensor
    current: Tensor
    previous: Tensor
    direction: Tensor
    best: Tensor
    loss: Tensor
    peak: Tensor
    """The highest loss so far."""
    trough: Tensor
    """The lowest loss since the last checkpoint."""
    rises: Tensor
    halved: Tensor
    """Whether the length was halved at the last checkpoint."""

    def visit(self, images: Tensor, loss: Tensor) -> None:
        self.best = images.where((loss > self.peak).view(-1, 1, 1, 1), self.best)
        self.rises = self.rises + (loss > self.loss)
        self.loss, self.peak, self.trough = loss, self.peak.fmax(loss), self.trough.fmin(loss)

    def keep(self, wanted: Tensor) -> None:
        kept = wanted.nonzero().squeeze(1)
        if len(kept) < len(wanted):
            for field in fields(self):
                setattr(self, field.name, getattr(self, field.name)[kept])


def apgd(
    objective: Objective,
    rows: Tensor,
    start: Tensor,
    ball: Box,
    length: float,
    steps: int,
    noisy: bool,
    review: Callable[[Climb, float], Tensor] | None = None,
) -> Climb:
    """Steepest steps with momentum, whose length halves for an image when its loss stops rising.

    That is when too few steps since the last checkpoint raised the loss, or when neither its peak nor the length has
    changed since (conditions 1 and 2 of Croce & Hein).

    At each checkpoint, `review` is given the share of the steps that remain, and says which images go on.
    The highest value of a noisy loss is mostly luck, so there `best` is the latest point, and the direction is a
    running mean of the gradients.
    """
    unknown = start.new_full((len(rows),), -torch.inf)
    lengths, zeros = torch.full_like(unknown, length).view(-1, 1, 1, 1), torch.zeros_like(start)
    climb = Climb(rows, ball, lengths, start, start, zeros, start, unknown, unknown, unknown, unknown, unknown > 0)

    def step(current: Tensor, iteration: int) -> Tensor:
        loss, gradient = objective.with_gradient(current, climb.rows)
        if noisy:
            gradient = climb.direction = gradient.add_(climb.direction, alpha=GRADIENT_MEMORY)
        climb.visit(current, loss)
        move = climb.ball.project_(torch.addcmul(current, climb.length, climb.ball.steepest(gradient, current)))
        move.sub_(current)
        if climb.previous is not current:
            move.lerp_(current - climb.previous, INERTIA)
        climb.previous = current
        return move

    for first, last in pairwise(sorted({round(share * steps) for share in CHECKPOINTS})):
        if not len(climb.rows):
            break
        before = climb.peak
        climb.rises, climb.trough = torch.zeros_like(before), torch.full_like(before, torch.inf)
        climb.current = ascend(climb.current, climb.ball, step, last - first)
        if last == steps and not noisy:  # No further step will score the last point.
            climb.visit(climb.current, objective(climb.current, climb.rows))
        climb.halved = (climb.rises < RISING_SHARE * (last - first)) | (~climb.halved & (climb.peak <= before))
        stalled = climb.halved.view(-1, 1, 1, 1)
        climb.length = torch.where(stalled, climb.length / 2, climb.length)
        if noisy:
            climb.best = climb.current
        else:
            climb.current = climb.best.where(stalled, climb.current)
        if review:
            climb.keep(review(climb, 1 - last / steps))
    return climb

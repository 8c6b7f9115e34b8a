"""Where an attacker may move each image: a ball in the L∞ or the L₂ norm, cut to [0, 1] or not."""

from dataclasses import dataclass, fields, replace
from math import inf, prod, sqrt
from typing import Self

import torch
from torch import Tensor

from lipbnn.settings.attack import Attack, Norm

NEWTON_STEPS = 6


@dataclass(frozen=True)
class Box:
    """The images between two corners: an L∞ ball."""

    lower: Tensor
    upper: Tensor

    def __getitem__(self, rows: Tensor) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: part[rows] for name, part in parts.items() if isinstance(part, Tensor)})

    def project_(self, points: Tensor) -> Tensor:
        """The nearest allowed points. `points` may be overwritten."""
        return points.clamp_(self.lower, self.upper)

    def steepest(self, gradient: Tensor, points: Tensor) -> Tensor:
        """The step of length 1 from `points` that gains the most."""
        return gradient.sign()


@dataclass(frozen=True)
class L2Ball(Box):
    """The part of a box that is within `epsilon` of `center`."""

    center: Tensor
    epsilon: float

    def project_(self, points: Tensor) -> Tensor:
        """The nearest point is center + t · offset, clamped to the box, for the largest t ≤ 1 that is in the ball.

        Scaling first and clamping after would waste the budget on pixels that cannot move, as on a black background.
        The squared distance is concave and piecewise linear in t², so Newton's method never leaves the ball.
        """
        offsets = points - self.center
        squares = offsets.square()
        room = (points.clamp_(self.lower, self.upper) - self.center).square_()
        squares *= room > 0
        scale = torch.zeros_like(_sums(room))
        for _ in range(NEWTON_STEPS):
            scaled = scale * squares
            slope = _sums(squares * (scaled < room)).clamp_(min=torch.finfo(scale.dtype).tiny)
            unspent = (self.epsilon**2 - _sums(scaled.minimum(room))).clamp_(min=0)
            scale = (scale + unspent / slope).clamp_(max=1)
        shrunk = torch.addcmul(self.center, scale.sqrt(), offsets).clamp_(self.lower, self.upper)
        return points.where(_sums(room) <= self.epsilon**2, shrunk)

    def steepest(self, gradient: Tensor, points: Tensor) -> Tensor:
        """Pixels that push against the box do not count towards the length, since the projection takes them back."""
        gradient = unit(gradient)
        can_move = torch.where(gradient > 0, points < self.upper, points > self.lower)
        return gradient / _sums(gradient.square() * can_move).sqrt_().clamp_(min=1e-3)


def ball(images: Tensor, epsilon: float, settings: Attack) -> Box:
    if settings.norm == 2:
        lower, upper = (0, 1) if settings.clip else (-inf, inf)
        black, white = (images.new_full((len(images), 1, 1, 1), value) for value in (lower, upper))
        return L2Ball(black, white, images, epsilon)
    below, above = images - epsilon, images + epsilon
    return Box(below.clamp_(min=0), above.clamp_(max=1)) if settings.clip else Box(below, above)


def random_start(images: Tensor, epsilon: float, settings: Attack, generator: torch.Generator) -> Tensor:
    """A uniform draw from the whole ball, projected."""
    if settings.norm == 2:
        shares = images.new_empty(len(images), 1, 1, 1).uniform_(generator=generator)
        radii = epsilon * shares ** (1 / prod(images.shape[1:]))
        noise = radii * unit(torch.empty_like(images).normal_(generator=generator))
    else:
        noise = torch.empty_like(images).uniform_(-epsilon, epsilon, generator=generator)
    return ball(images, epsilon, settings).project_(images + noise)


def diameter(images: Tensor, norm: Norm) -> float:
    """The radius at which the ball around any image holds every other."""
    return sqrt(prod(images.shape[1:])) if norm == 2 else 1.0


def unit(vectors: Tensor) -> Tensor:
    """Each scaled to an L₂ norm of 1, or 0. The squares of a saturated softmax's gradient would underflow.

    NaN, such as a square root's gradient at a black pixel, gives no direction, as its sign gives none in L∞.
    """
    vectors = vectors.nan_to_num(0)
    largest = vectors.abs().amax((1, 2, 3), keepdim=True)
    vectors = vectors / largest.where(largest > 0, 1)
    return vectors / _sums(vectors.square()).sqrt().clamp(min=1)


def _sums(values: Tensor) -> Tensor:
    return values.sum((1, 2, 3), keepdim=True)

"""Where an attacker may move each image: a ball in the L∞ or the L₂ norm, cut to the inputs' bounds or not."""

from dataclasses import dataclass, fields, replace
from math import inf, prod
from typing import Self

import torch
from pydantic import InstanceOf
from torch import Tensor

from lipbnn.settings.attack import Attack

NEWTON_STEPS = 6
FAR = 20
"""So many radii count as far, for inputs that have no bounds."""


class BoundedAttack(Attack):
    """An attack on inputs whose bounds are not [0, 1]. These have the shape of one input, and may be infinite.

    The inputs keep their own units. Mapping each range onto [0, 1] would turn the ball into an ellipsoid.
    """

    lower: InstanceOf[Tensor]
    upper: InstanceOf[Tensor]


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
    epsilon: float | Tensor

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


def domain(images: Tensor, settings: Attack) -> Box:
    """Where attacked images must stay, whatever the radius."""
    if isinstance(settings, BoundedAttack):
        return Box(settings.lower.to(images).expand_as(images), settings.upper.to(images).expand_as(images))
    lower, upper = (0, 1) if settings.clip else (-inf, inf)
    return Box(*(images.new_full((len(images), *[1] * (images.dim() - 1)), value) for value in (lower, upper)))


def ball(images: Tensor, epsilon: float, settings: Attack) -> Box:
    box = domain(images, settings)
    if settings.norm == 2:
        return L2Ball(box.lower, box.upper, images, epsilon)
    return Box((images - epsilon).clamp_(min=box.lower), (images + epsilon).clamp_(max=box.upper))


def random_start(images: Tensor, epsilon: float, settings: Attack, generator: torch.Generator) -> Tensor:
    """A uniform draw from the whole ball, projected."""
    if settings.norm == 2:
        shares = images.new_empty(len(images), 1, 1, 1).uniform_(generator=generator)
        radii = epsilon * shares ** (1 / prod(images.shape[1:]))
        noise = radii * unit(torch.empty_like(images).normal_(generator=generator))
    else:
        noise = torch.empty_like(images).uniform_(-epsilon, epsilon, generator=generator)
    return ball(images, epsilon, settings).project_(images + noise)


def huge_radius(images: Tensor, epsilon: float, settings: Attack) -> float:
    """At least ε, and so large that the ball around any image holds every other.

    Where there is no bound, it holds these images and their negatives, and reaches `FAR` times as far as ε.
    """
    widths = torch.ones(images.shape[1:], dtype=torch.float64)
    if isinstance(settings, BoundedAttack):
        far = max(2 * images.abs().max().item(), FAR * epsilon)
        widths = (settings.upper - settings.lower).nan_to_num(posinf=far)
    return max(epsilon, (widths.square().sum().sqrt() if settings.norm == 2 else widths.max()).item())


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

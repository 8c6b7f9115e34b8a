"""What an attacker may choose from: around each image, a ball in L∞ or L2 that is cut to [0, 1]."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt

import torch
from torch import Tensor

from lipbnn.bounds.nodes import Affine, Convolution, Dense, Interval
from lipbnn.settings.attack import Norm


@dataclass(frozen=True, eq=False)
class Ball:
    """Gradients and steps are [..., N, R, D]. Steps start from `center`."""

    pixels: Tensor
    """[N, D]"""
    radii: Tensor
    """[N, 1]"""
    norm: Norm = "inf"

    @classmethod
    def around(cls, images: Tensor, radii: Tensor | float, norm: Norm = "inf") -> "Ball":
        pixels = images.flatten(1).double()
        return cls(pixels, torch.as_tensor(radii, dtype=torch.float64).to(pixels).expand(len(pixels))[:, None], norm)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: slice | Tensor) -> "Ball":
        return Ball(self.pixels[chosen], self.radii[chosen], self.norm)

    @cached_property
    def single(self) -> "Ball":
        return Ball(self.pixels.float(), self.radii.float(), self.norm)

    @cached_property
    def box(self) -> Interval:
        return (self.pixels - self.radii).clamp(min=0), (self.pixels + self.radii).clamp(max=1)

    @cached_property
    def center(self) -> Tensor:
        return (self.box[0] + self.box[1]) / 2 if self.norm == "inf" else self.pixels

    @cached_property
    def reach(self) -> Tensor:
        """How far each pixel can be from the center."""
        return (self.box[1] - self.center).maximum(self.center - self.box[0])

    def interval(self, node: Affine) -> Interval:
        """Of a node that acts on the image."""
        low, high = node.interval((self.box[0][None], self.box[1][None]))
        if self.norm == "inf" or not isinstance(node, Dense | Convolution):
            return low, high
        squares = replace(node, weight=node.weight.square()).linear(torch.ones_like(self.pixels[None, :1]))
        middle, reach = node(self.pixels[None]), self.radii * squares.clamp(min=1e-30).sqrt()
        return low.maximum(middle - reach), high.minimum(middle + reach)

    def fall(self, gradients: Tensor, rounds: int = 2) -> Tensor:
        """At least how far each linear function can fall below its value at the center. In L∞ it is exact.

        In L2, the ball enters by a Lagrange multiplier 1 / t. Any t gives a bound, and more `rounds` a better t.
        """
        if self.norm == "inf":
            return dot(gradients.abs(), self.reach)
        steps, length = self._descent(gradients, rounds)
        return (self.radii.square() - steps.square().sum(-1)) / (2 * length) - (gradients * steps).sum(-1)

    def largest_square(self, weights: Tensor) -> Tensor:
        """[S, N, R]: at least Σ w δ² for any step δ, and each row w ≥ 0 of `weights` [S, R, D]."""
        in_box = self.reach.square() @ weights.mT
        return in_box if self.norm == "inf" else in_box.minimum(self.radii.square() * weights.amax(2)[:, None])

    def steepest(self, gradients: Tensor, rounds: int = 2) -> Tensor:
        """The steps that reach that fall."""
        return gradients.sign() * -self.reach[:, None] if self.norm == "inf" else self._descent(gradients, rounds)[0]

    def nearest(self, steps: Tensor) -> Tensor:
        """Steps that stay in the ball."""
        steps = steps.clamp(*self._room)
        if self.norm == "inf":
            return steps
        return steps * (self.radii / steps.norm(dim=-1).clamp(min=1e-30)).clamp(max=1)[..., None]

    def rounded_inward(self, points: Tensor) -> Tensor:
        """Points [N, D] of the ball as float32, with no pixel farther from the image than it was."""
        return rounded_towards(points.clamp(*self.box), self.single.pixels)

    @cached_property
    def _room(self) -> Interval:
        return (self.box[0] - self.center)[:, None], (self.box[1] - self.center)[:, None]

    def _descent(self, gradients: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
        """The steps −t g cut to the box, and t. Each round gives the length that was cut off to the other pixels."""
        squares, tiny = gradients.detach().square(), torch.finfo(gradients.dtype).tiny ** 0.25
        length = (self.radii / squares.sum(-1).sqrt().clamp(min=tiny)).clamp(min=tiny)
        for _ in range(rounds):
            wanted = gradients.detach() * -length[..., None]
            steps = wanted.clamp(*self._room)
            missing = (self.radii.square() - steps.square().sum(-1)).clamp(min=0)
            length = (length.square() + missing / (squares * (steps == wanted)).sum(-1).clamp(min=tiny**2)).sqrt()
        return (gradients * -length[..., None]).clamp(*self._room), length


def diameter(images: Tensor, norm: Norm) -> float:
    """The radius at which the ball around any image holds every other."""
    return sqrt(prod(images.shape[1:])) if norm == 2 else 1.0


def rounded_towards(points: Tensor, images: Tensor) -> Tensor:
    """Float64 points in the type of `images`, with no pixel farther from its image's than it was."""
    start, rounded = images.double(), points.to(images.dtype)
    return torch.where((rounded - start).abs() > (points - start).abs(), rounded.nextafter(images), rounded)


def dot(rows: Tensor, vectors: Tensor) -> Tensor:
    """[..., N, R, units] · [..., N, units] → [..., N, R]"""
    return (vectors[..., None, :] @ rows.mT).squeeze(-2)

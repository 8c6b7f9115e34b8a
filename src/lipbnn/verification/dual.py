"""Lower bounds on linear functions of a ReLU network's units, with optimised slopes and multipliers for split units.

The bound is that of Wang et al., "Beta-CROWN: Efficient Bound Propagation with Per-neuron Split Constraints for Neural
Network Robustness Verification". It is valid for any slopes and multipliers, so they are sought in float32, and only
the result is computed in float64. Tensors are [S draws, B nodes, units], with the hidden layers side by side.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

SLOPE_RATE, MULTIPLIER_RATE = 0.2, 0.4
"""Adam's first steps. A multiplier's is in units of its layer's mean coefficient."""
LAST_RATE = 0.3
"""The share of those rates at the last step."""
DECAYS = 0.7, 0.9


@dataclass(frozen=True)
class Region:
    """The draws over one image's box, as functions of a point in [−1, 1]ᴰ."""

    weights: list[Tensor]
    """[S, out, in] for each layer"""
    biases: list[Tensor]
    """[S, 1, out]"""
    leaks: Tensor
    """Each hidden unit's slope below zero."""

    @cached_property
    def single(self) -> "Region":
        return Region([w.float() for w in self.weights], [b.float() for b in self.biases], self.leaks.float())

    def widths(self, units: int) -> list[int]:
        """Of the layers that have the first so many units."""
        widths = [weight.shape[1] for weight in self.weights]
        return widths[: [0, *accumulate(widths)].index(units)]

    def mean_logits(self, points: Tensor) -> Tensor:
        values = points @ self.weights[0].mT + self.biases[0]
        leaks = self.leaks.split(self.widths(len(self.leaks)))
        for weight, bias, leak in zip(self.weights[1:], self.biases[1:], leaks, strict=True):
            values = torch.maximum(values, leak * values) @ weight.mT + bias
        return values.mean(0)


class Objective(NamedTuple):
    """rows · a + offset + tilt · point, for the activations a of the last layer that has an interval."""

    rows: Tensor
    offset: Tensor
    """[S, B]"""
    tilt: Tensor | None = None
    """[S, 1, D]"""
    joint: bool = False
    """Whether the draws' objectives are summed at one point. Results then have one entry in place of S."""


class Solution(NamedTuple):
    floor: Tensor
    """[S, B]: the lower bounds."""
    duals: Tensor
    """[2, S, B, units]: the lower lines' slopes, and the multipliers."""
    losses: Tensor
    """What each unit's relaxation costs the bound, about. It is 0 only where the unit is linear."""
    points: Tensor
    """[S, B, D]: where the relaxation is least, about."""
    first: Tensor
    """The bound's coefficients on the first layer."""


class Relaxation:
    """Each unit lies under its chord over [low, high], and over a line through 0. `sides` cuts intervals at 0."""

    def __init__(self, region: Region, low: Tensor, high: Tensor, sides: Tensor, objective: Objective) -> None:
        like = region.leaks
        self.region, self.sides, self.joint = region, sides.to(like), objective.joint
        self.rows, self.offset = objective.rows.to(like), objective.offset.to(like)
        self.tilt = None if objective.tilt is None else objective.tilt.to(like)
        self.widths, leaks = region.widths(low.shape[-1]), region.leaks[: low.shape[-1]]
        low, high = low.to(like), high.to(like)
        on = (low >= 0) | (sides > 0)
        open_ = ~on & (high > 0) & (sides == 0)
        self.least, self.most = torch.where(on, 1, leaks), torch.where(on | open_, 1, leaks)
        self.chords = torch.where(open_, (high - leaks * low) / (high - low), self.least)
        self.lifts = torch.where(open_, (leaks - self.chords) * low, 0)

    def backward(self, duals: Tensor) -> Tensor:
        """The bounds. A split unit's z has a known sign, so subtracting β|z| can only lower the objective."""
        region, rows, offset = self.region, self.rows, self.offset
        parts = (duals[0], self.chords, self.lifts, duals[1] * self.sides)
        self.path: list[tuple[Tensor, Tensor, Tensor]] = []
        for index, (slope, chord, lift, pull) in reversed([*enumerate(zip(*map(self._layers, parts), strict=True))]):
            falls = rows < 0
            slope, lift = torch.where(falls, chord, slope), lift * falls
            self.path.insert(0, (rows, slope, lift))
            self.first = (rows * slope).sub_(pull)
            offset = offset + torch.addcmul(rows * lift, self.first, region.biases[index]).sum(-1)
            rows = self.first @ region.weights[index] if index else self.first
        if self.joint:
            self.gradient = (rows.transpose(0, 1).flatten(1) @ region.weights[0].flatten(0, 1))[None]
            offset = offset.sum(0, keepdim=True)
        else:
            self.gradient = rows @ region.weights[0]
        if self.tilt is not None:
            self.gradient += self.tilt
        return offset - self.gradient.abs().sum(-1)

    def forward(self) -> tuple[Tensor, Tensor]:
        """The corner that reaches the last bounds, and their gradient in the duals: the relaxed network there."""
        points = self.gradient.sign_().neg_()
        values, inputs = points, []
        for weight, bias, (_, slope, lift) in zip(self.region.weights, self.region.biases, self.path, strict=False):
            inputs.append((values @ weight.mT).add_(bias))
            values = torch.addcmul(lift, slope, inputs[-1])
        return points, torch.stack([self.coefficients().clamp_(min=0), -self.sides]).mul_(torch.cat(inputs, -1))

    def coefficients(self) -> Tensor:
        return torch.cat([rows for rows, _, _ in self.path], -1)

    def clamp_(self, duals: Tensor) -> Tensor:
        duals[0].clamp_(self.least, self.most)
        duals[1].clamp_(min=0)
        return duals

    def _layers(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.split(self.widths, -1)


def solve(
    region: Region,
    intervals: tuple[Tensor, Tensor],
    objective: Objective,
    steps: int,
    sides: Tensor | None = None,
    duals: Tensor | None = None,
) -> Solution:
    """Raise the bounds by so many steps of Adam, from `duals` or else from lines parallel to the chords."""
    if sides is None:
        sides = intervals[0].new_zeros(*objective.offset.shape, intervals[0].shape[-1], dtype=torch.int8)
    rough, exact = (Relaxation(version, *intervals, sides, objective) for version in (region.single, region))
    duals = rough.clamp_(torch.stack([rough.chords, 0 * rough.chords]) if duals is None else duals.float())
    best, best_duals = rough.backward(duals), duals.clone()
    scales = torch.cat([rows.abs().mean(-1, keepdim=True).expand_as(rows) for rows, _, _ in rough.path], -1)
    rates = torch.stack([torch.full_like(scales, SLOPE_RATE), MULTIPLIER_RATE * scales])
    mean, square, points = torch.zeros_like(duals), torch.zeros_like(duals), torch.zeros_like(rough.gradient)
    for step in range(1, steps + 1):
        corner, gradient = rough.forward()
        points.lerp_(corner, 2 / (step + 1))
        mean.lerp_(gradient, 1 - DECAYS[0])
        square.lerp_(gradient.square_(), 1 - DECAYS[1])
        share = LAST_RATE ** (step / steps) * (1 - DECAYS[1] ** step) ** 0.5 / (1 - DECAYS[0] ** step)
        rough.clamp_(duals.addcdiv_(mean * rates, square.add(1e-30).sqrt_(), value=share))
        floor = rough.backward(duals)
        best, best_duals = best.fmax(floor), torch.where((floor > best)[..., None], duals, best_duals)
    floor = exact.backward(exact.clamp_(best_duals.double())).nan_to_num(-torch.inf)
    coefficients = exact.coefficients()
    losses = exact.lifts * (coefficients.neg().clamp(min=0) + 1e-3 * coefficients.abs() + 1e-30)
    return Solution(floor, best_duals, losses, points, exact.first)

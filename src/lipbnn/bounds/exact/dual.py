"""Lower bounds on linear functions of a region's variables, with optimised slopes and multipliers for split units.

The bound is that of Wang et al., "Beta-CROWN: Efficient Bound Propagation with Per-neuron Split Constraints for Neural
Network Robustness Verification". It is valid for any slopes and multipliers, so they are sought in float32, and only
the result is computed in float64. Tensors are [S draws, B nodes, units], with the layers side by side.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lipbnn.bounds.exact.region import Region

SLOPE_RATE, MULTIPLIER_RATE = 0.2, 0.4
"""Adam's first steps. A multiplier's is in units of its layer's mean coefficient."""
LAST_RATE = 0.3
"""The share of those rates at the last step."""
DECAYS = 0.7, 0.9
ROUNDS = 4
"""Of the search for the lowest point of an L2 ball."""


class Objective(NamedTuple):
    """rows · variables + offset + tilt · step"""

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
    """[S, B, D]: the steps at which the relaxation is least, about."""
    first: Tensor
    """The bound's coefficients on the features."""


class Relaxation:
    """Each unit lies under its chord over [low, high], and over a line through 0. `sides` cuts intervals at 0."""

    def __init__(self, region: Region, sides: Tensor, objective: Objective) -> None:
        low, high = region.low, region.high
        self.region, self.sides, self.joint = region, sides.to(low), objective.joint
        self.rows, self.offset = objective.rows.to(low), objective.offset.to(low)
        self.tilt = None if objective.tilt is None else objective.tilt.to(low)
        on = (low >= 0) | (sides > 0)
        open_ = ~on & (high > 0) & (sides == 0)
        self.least, self.most = on.to(low), (on | open_).to(low)
        self.chords = torch.where(open_, high / (high - low), self.least)
        self.lifts = torch.where(open_, -self.chords * low, 0)
        self.biases = torch.cat([low[..., :0], *region.biases], -1)

    def backward(self, duals: Tensor) -> Tensor:
        """The bounds. A split unit's z has a known sign, so subtracting β|z| can only lower the objective."""
        region, rows, pulls = self.region, self.rows.clone(), duals[1] * self.sides
        self.first, self.coefficients = rows[..., : region.features], rows[..., region.features :]
        self.slopes, passed = torch.empty_like(pulls), torch.empty_like(pulls)
        for weight, own in zip(region.weights[::-1], region.places[::-1], strict=True):
            coefficients = self.coefficients[..., own]
            slopes = torch.where(coefficients < 0, self.chords[..., own], duals[0, ..., own], out=self.slopes[..., own])
            torch.mul(coefficients, slopes, out=passed[..., own]).sub_(pulls[..., own])
            rows[..., : region.features + own.start] += weight.pull(passed[..., own])
        self.lifted = self.lifts * (self.coefficients < 0)
        offset = self.offset + passed.mul_(self.biases).addcmul_(self.coefficients, self.lifted).sum(-1)
        self.gradient = region.gradients(self.first, self.joint)
        if self.tilt is not None:
            self.gradient = self.gradient + self.tilt
        falls = region.ball.fall(self.gradient[:, None], ROUNDS)[:, 0]
        return (offset.sum(0, keepdim=True) if self.joint else offset) - falls

    def forward(self) -> tuple[Tensor, Tensor]:
        """The step that reaches the last bounds, and their gradient in the duals: the relaxed network there."""
        region, inputs = self.region, torch.empty_like(self.slopes)
        points = region.ball.steepest(self.gradient[:, None], ROUNDS)[:, 0]
        values = torch.cat([region.featured(points), self.lifted], -1)
        for weight, bias, own in zip(region.weights, region.biases, region.places, strict=True):
            torch.add(bias, weight.times(values[..., : region.features + own.start]), out=inputs[..., own])
            values[..., region.features :][..., own].addcmul_(self.slopes[..., own], inputs[..., own])
        return points, torch.stack([self.coefficients.clamp(min=0), -self.sides]).mul_(inputs)

    def clamp_(self, duals: Tensor) -> Tensor:
        duals[0].clamp_(self.least, self.most)
        duals[1].clamp_(min=0)
        return duals


def solve(
    region: Region, objective: Objective, steps: int, sides: Tensor | None = None, duals: Tensor | None = None
) -> Solution:
    """Raise the bounds by so many steps of Adam, from `duals` or else from lines parallel to the chords."""
    if sides is None:
        sides = region.low.new_zeros(*objective.offset.shape, region.low.shape[-1], dtype=torch.int8)
    rough, exact = (Relaxation(version, sides, objective) for version in (region.single, region))
    duals = rough.clamp_(torch.stack([rough.chords, 0 * rough.chords]) if duals is None else duals.float())
    best, best_duals = rough.backward(duals), duals.clone()
    rates = torch.full_like(duals, SLOPE_RATE)
    for own in region.places:
        rates[1, ..., own] = MULTIPLIER_RATE * rough.coefficients[..., own].abs().mean(-1, keepdim=True)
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
    losses = exact.lifts * (exact.coefficients.neg().clamp(min=0) + 1e-3 * exact.coefficients.abs() + 1e-30)
    return Solution(floor, best_duals, losses, points, exact.first)

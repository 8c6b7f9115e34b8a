"""The activations that can be bounded: their slopes, and two lines that enclose them over an interval.

All of them rise, and none faster than its input.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Line(NamedTuple):
    slope: Tensor
    offset: Tensor


def leak(activation: nn.Module) -> float | None:
    """The slope below zero of an activation that is linear on either side. None for a curved one."""
    if isinstance(activation, nn.LeakyReLU):
        return activation.negative_slope
    return 0 if isinstance(activation, nn.ReLU) else None


def largest_slope(activation: nn.Module | None) -> float:
    """k, such that all of the activation's difference quotients lie in [0, k]."""
    return 0.25 if isinstance(activation, nn.Sigmoid) else 1.0


@torch.enable_grad()
def derivative(activation: nn.Module, inputs: Tensor) -> Tensor:
    tracked = inputs if inputs.requires_grad else inputs.detach().requires_grad_()
    return torch.autograd.grad(activation(tracked).sum(), tracked, create_graph=inputs.requires_grad)[0]


def enclose(activation: nn.Module, low: Tensor, high: Tensor) -> tuple[Line, Line]:
    """A line below and a line above the activation on [low, high].

    The slopes are a matter of tightness only: each line is then shifted until it touches the curve.
    """
    at_low = activation(low)
    chord = ((activation(high) - at_low) / (high - low).clamp(min=1e-30)).clamp(0, largest_slope(activation))
    if (slope := leak(activation)) is not None:
        chord = chord.clamp(min=slope)  # Also where the interval is a point: optimised lower lines start from it.
        # The tangent passes through 0. The chord's own ends keep the upper line sound where its slope is rounded.
        tangent = torch.where(low + high > 0, 1, torch.full_like(low, slope))
        return Line(tangent, 0 * low), Line(chord, (at_low - chord * low).maximum(activation(high) - chord * high))
    tangent = derivative(activation, (low + high) / 2)
    if isinstance(activation, nn.Tanh | nn.Sigmoid):  # Convex left of 0, concave right of it.
        below, above = torch.where(high <= 0, tangent, chord), torch.where(low >= 0, tangent, chord)
    else:
        below, above = tangent, chord
    return (
        Line(below, _gaps(activation, below, low, high).amin(0)),
        Line(above, _gaps(activation, above, low, high).amax(0)),
    )


def _gaps(activation: nn.Module, slope: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """φ(z) − slope · z wherever it can be extreme: at the ends, at a kink at 0, and where φ' equals the slope."""
    places = [torch.zeros_like(slope)]
    if isinstance(activation, nn.Tanh | nn.Sigmoid):
        # tanh' = 1 / cosh²(z), and sigmoid' = ¼ / cosh²(z / 2).
        steepest = largest_slope(activation)
        turn = (steepest / slope.detach()).clamp(min=1).sqrt().acosh() / steepest**0.5
        places = [turn, -turn]
    elif isinstance(activation, nn.ELU) and activation.alpha > 0:
        places.append((slope.detach() / activation.alpha).log())
    inputs = torch.stack([low, high, *places]).clamp(low, high)
    return activation(inputs) - slope * inputs

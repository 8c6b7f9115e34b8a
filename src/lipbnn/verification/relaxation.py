"""Two lines that enclose an activation over an interval."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lipbnn.lipschitz.layers import activate, derivative, largest_slope


class Line(NamedTuple):
    slope: Tensor
    offset: Tensor


def enclose(activation: nn.Module | None, low: Tensor, high: Tensor) -> tuple[Line, Line]:
    """A line below and a line above the activation on [low, high].

    The slopes are a matter of tightness only: each line is then shifted until it touches the curve.
    """
    chord = (activate(activation, high) - activate(activation, low)) / (high - low).clamp(min=1e-30)
    chord = chord.clamp(0, largest_slope(activation))
    tangent = derivative(activation, (low + high) / 2)
    if isinstance(activation, nn.Tanh | nn.Sigmoid):  # Convex left of 0, concave right of it.
        below, above = torch.where(high <= 0, tangent, chord), torch.where(low >= 0, tangent, chord)
    else:
        below, above = tangent, chord
    return (
        Line(below, _gaps(activation, below, low, high).amin(0)),
        Line(above, _gaps(activation, above, low, high).amax(0)),
    )


def _gaps(activation: nn.Module | None, slope: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """φ(z) − slope · z wherever it can be extreme: at the ends, at a kink at 0, and where φ' equals the slope."""
    places = [torch.zeros_like(slope)]
    if isinstance(activation, nn.Tanh | nn.Sigmoid):
        # tanh' = 1 / cosh²(z), and sigmoid' = ¼ / cosh²(z / 2).
        steepest = largest_slope(activation)
        turn = (steepest / slope).clamp(min=1).sqrt().acosh() / steepest**0.5
        places = [turn, -turn]
    elif isinstance(activation, nn.ELU) and activation.alpha > 0:
        places.append((slope / activation.alpha).log())
    inputs = torch.stack([low, high, *places]).clamp(low, high)
    return activate(activation, inputs) - slope * inputs

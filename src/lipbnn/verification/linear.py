"""A leaf with no open unit is a linear program. Gradient steps can stall on it, and a solver does not."""

import torch
from scipy.optimize import linprog
from torch import Tensor

from lipbnn.verification.dual import Objective, Region, Relaxation

PRICE = 1e6
"""Of a unit's being on the wrong side. With a price in place of a constraint, an empty leaf needs no special case."""


def solve_leaf(
    region: Region, intervals: tuple[Tensor, Tensor], objective: Objective, sides: Tensor
) -> tuple[Tensor, Tensor]:
    """A lower bound on a joint objective where the units have `sides` [S, 1, units], and a point that reaches it.

    The solver only proposes multipliers, so its tolerances cannot make the bound wrong.
    """
    relaxation = Relaxation(region, *intervals, sides, objective)
    duals = torch.stack([relaxation.chords, torch.zeros_like(relaxation.chords)])
    relaxation.backward(duals)
    rows, offsets = [region.weights[0]], [region.biases[0]]
    slopes = relaxation.chords.split(relaxation.widths, -1)
    for weight, bias, slope in zip(region.weights[1:-1], region.biases[1:-1], slopes, strict=False):
        rows.append((weight * slope) @ rows[-1])
        offsets.append((offsets[-1] * slope) @ weight.mT + bias)
    split = sides != 0
    signs, pixels = sides[split], rows[0].shape[-1]
    wrong_by = -signs[:, None] * torch.cat(rows, 1)[split[:, 0]]
    result = linprog(
        [*relaxation.gradient.flatten().tolist(), *[PRICE] * len(signs)],
        torch.cat([wrong_by.cpu(), -torch.eye(len(signs))], 1).numpy(),
        (signs * torch.cat(offsets, -1)[split]).cpu().numpy(),
        bounds=[(-1, 1)] * pixels + [(0, None)] * len(signs),
    )
    if not result.success:
        return duals.new_tensor(-torch.inf), duals.new_zeros(pixels)
    duals[1][split] = -duals.new_tensor(result.ineqlin.marginals)
    return relaxation.backward(relaxation.clamp_(duals))[0, 0], duals.new_tensor(result.x[:pixels])

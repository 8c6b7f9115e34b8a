"""In L∞, a leaf with no open unit is a linear program. Gradient steps can stall on it, and a solver does not."""

import torch
from scipy.optimize import linprog
from torch import Tensor

from lipbnn.bounds.exact.dual import Objective, Relaxation
from lipbnn.bounds.exact.region import Region

PRICE = 1e6
"""Of a unit's being on the wrong side. With a price in place of a constraint, an empty leaf needs no special case."""


def solve_leaf(region: Region, objective: Objective, sides: Tensor) -> tuple[Tensor, Tensor]:
    """A lower bound on a joint objective where the units have `sides` [S, 1, units], and a step that reaches it.

    The solver only proposes multipliers, so its tolerances cannot make the bound wrong.
    """
    relaxation = Relaxation(region, sides, objective)
    duals = torch.stack([relaxation.chords, torch.zeros_like(relaxation.chords)])
    relaxation.backward(duals)
    # Each unit's input, as a row on the features and a last entry for its offset.
    features, reach = region.features, region.ball.reach[0]
    rows = duals.new_zeros(len(sides), 0, features + 1)
    for matrices, bias, own in zip(region.weights, region.biases, region.places, strict=True):
        weight = matrices.entries
        earlier = (weight[..., features:] * relaxation.chords[..., : own.start]) @ rows
        rows = torch.cat([rows, torch.cat([weight[..., :features], bias.mT], -1) + earlier], 1)
    split = sides != 0
    signs = sides[split]
    wrong_by = -signs[:, None] * region.gradients(rows[..., :-1])[split[:, 0]] * reach
    result = linprog(
        [*(relaxation.gradient.flatten() * reach).tolist(), *[PRICE] * len(signs)],
        torch.cat([wrong_by.cpu(), -torch.eye(len(signs))], 1).numpy(),
        (signs * rows[..., -1][split[:, 0]]).cpu().numpy(),
        bounds=[(-1, 1)] * len(reach) + [(0, None)] * len(signs),
    )
    if not result.success:
        return duals.new_tensor(-torch.inf), torch.zeros_like(reach)
    duals[1][split] = -duals.new_tensor(result.ineqlin.marginals)
    return relaxation.backward(relaxation.clamp_(duals))[0, 0], duals.new_tensor(result.x[: len(reach)]) * reach

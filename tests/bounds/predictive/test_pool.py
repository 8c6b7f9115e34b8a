"""The proof for a finite pool, against each member's own worst case on a fine grid of the ball."""

import pytest
import torch
from scipy.optimize import brentq

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown
from lipbnn.bounds.predictive.pool import _branched, prove_pool
from lipbnn.bounds.tracing import graph_of
from lipbnn.model.posterior import Ensemble

IMAGE = torch.full((1, 2, 1, 1), 0.5)


@pytest.mark.parametrize(("seed", "activation", "norm"), [(0, "relu", "inf"), (1, "leaky_relu", 2)])
def test_branching_proves_a_pool_nearly_as_far_as_its_members_worst_cases_allow(seed, activation, norm, make_ensemble):
    """With two classes, the statistic loses nothing."""
    drawn = make_ensemble(seed, (8, 8), activation, samples=4, classes=2)
    pool = Ensemble(drawn.network, drawn.weights[0] + 0.15 * drawn.weights[1:])
    label = pool(IMAGE).softmax(2).mean(0)[0].argmax()
    steps = torch.cartesian_prod(*[torch.linspace(-1, 1, 61)] * 2)
    steps = steps / steps.norm(dim=1, keepdim=True).clamp(min=1) if norm == 2 else steps

    def lead(radius):
        shares = pool((IMAGE + radius * steps[..., None, None]).clamp(0, 1)).softmax(2)[..., label]
        return shares.amin(1).mean().item() - 0.5

    edge = brentq(lead, 0, 0.7, xtol=1e-4)
    members = [graph_of(Ensemble(pool.network, weights), IMAGE) for weights in pool.weights.split(1)]
    found = [prove_pool(members, Ball.around(IMAGE, share * edge, norm), label, 600) for share in (0.85, 1.01)]
    assert found == [True, False]


def test_a_ball_in_which_no_unit_is_open_is_bounded_by_the_linear_function(make_ensemble):
    member, radius = make_ensemble(0, (8, 8), "relu", samples=1, classes=2), 1e-3
    graph, corners = graph_of(member, IMAGE), torch.cartesian_prod(*[torch.tensor([-radius, radius])] * 2)
    logits = graph(IMAGE.flatten(1).double() + corners)[0]
    found = _branched(Crown(graph, Ball.around(IMAGE, radius)), torch.tensor(0), 100)
    assert found.flatten().tolist() == pytest.approx([0, (logits[:, 0] - logits[:, 1]).min().item()], abs=1e-8)

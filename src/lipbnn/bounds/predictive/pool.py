"""The mean of the probabilities of a finite set of networks. All can be bounded, so nothing is left to chance."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown
from lipbnn.bounds.exact.branching import Forest
from lipbnn.bounds.exact.dual import Objective
from lipbnn.bounds.exact.reduction import MOST_NUMBERS, Reduction
from lipbnn.bounds.exact.search import FIRST_NODES, can_branch
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.predictive.leads import probability_leads
from lipbnn.bounds.predictive.proof import FLOAT32, SLOPE_STEPS
from lipbnn.bounds.rewriting import without_max_pooling


@torch.no_grad()
def prove_pool(members: Sequence[Graph], ball: Ball, label: Tensor, nodes: int) -> bool:
    """For one image. The members share `nodes` for branching, and each has its own worst case."""

    def holds() -> bool:
        return bool(probability_leads(torch.cat(leads), label[None]).mean(0).min() > FLOAT32)

    crowns = [Crown(without_max_pooling(graph, ball.pixels), ball) for graph in members]
    leads = [crown.leads(label[None], steps=SLOPE_STEPS) for crown in crowns]
    for share in (0.01, 0.1, 0.89):
        for index in sorted(range(len(members)), key=lambda own: float(leads[own].min())):
            if holds():
                return True
            leads[index] = leads[index].fmax(_branched(crowns[index], label, int(share * nodes) // len(members)))
    return holds()


def _branched(crown: Crown, label: Tensor, nodes: int) -> Tensor:
    is_possible = nodes >= crown.graph.output.size and can_branch(crown.graph)
    if not is_possible or (reduction := Reduction(crown)).numbers > MOST_NUMBERS:
        return crown.ball.pixels.new_tensor(-torch.inf)
    region, _ = reduction.region(max(nodes // reduction.price, FIRST_NODES))
    weight, bias = reduction.logits()
    objective = Objective(weight[:, label, None] - weight, (bias[..., label, None] - bias)[:, 0])
    return Forest(region, objective, nodes // reduction.price).grown().floor[None]

"""Decides whether the mean of fixed networks' logits keeps an image's label over its ball."""

from collections.abc import Callable
from itertools import count
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from lipbnn.bounds.activations import leak
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown
from lipbnn.bounds.exact.branching import ROOT_STEPS, Forest, batch_size
from lipbnn.bounds.exact.dual import Objective, solve
from lipbnn.bounds.exact.reduction import MOST_NUMBERS, Reduction
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.radius import SLACK, label_lead
from lipbnn.bounds.rewriting import without_max_pooling
from lipbnn.model.posterior import Ensemble

FIRST_NODES, GROWTH = 500, 6
"""What an attempt leaves open is tried again with so many times the nodes, on narrower intervals."""
NARROWING_SHARE = 0.6
"""Of a later attempt's nodes."""
APART_SHARE = 0.8
"""Of an attempt's nodes, for the draws' own trees. Only the joint tree that follows can close every gap."""
STARTS, DESCENT_STEPS = 64, 40
BATCH_UNITS = 2**24
"""Units times rivals whose slopes are optimised at a time."""

Answer = Literal["safe", "broken", "undecided"]


class Decision(NamedTuple):
    answer: Answer
    nodes: int
    counterexample: Tensor | None = None


def can_branch(graph: Graph) -> bool:
    return all(leak(node.function) is not None for node in graph.activations)


@torch.no_grad()
def decide(graph: Graph, ensemble: Ensemble, ball: Ball, label: Tensor, nodes: int) -> Decision:
    """The module itself, as `ensemble`, has to confirm a counterexample.

    Nothing is random or timed, so the same budget of nodes gives the same answer. A node counts once for each draw, or
    more in a large region, so a budget takes about as long for any network.
    """
    crown = Crown(without_max_pooling(graph, ball.pixels), ball)
    search = _Search(Reduction(crown), lambda flat: ensemble.mean_logits(flat.view(-1, *ensemble.network.shape)), label)
    if not nodes or not can_branch(graph) or search.reduction.numbers > MOST_NUMBERS:
        return Decision("safe" if _holds_unsplit(crown, label, search.slack) else "undecided", 0)
    search.drop(crown.leads(label[None], joint=True)[0, 0])
    price = search.reduction.price
    nodes, limit, share = nodes // price, FIRST_NODES, 0.0
    while search.rivals and search.found is None:
        is_last = 2 * limit > nodes
        limit = nodes if is_last else limit
        search.attempt(int(share * (limit - search.nodes)), limit)
        if is_last:
            break
        limit, share = GROWTH * limit, NARROWING_SHARE
    if search.found is not None:
        return Decision("broken", search.nodes * price, search.found)
    return Decision("undecided" if search.rivals else "safe", search.nodes * price)


def _holds_unsplit(crown: Crown, label: Tensor, slack: float) -> bool:
    """The nearest rival comes first, so that many classes cost little where nothing can be proved."""
    order = crown.graph(crown.ball.pixels).mean(0)[0].argsort(descending=True)
    rivals = order[order != label]
    size = max(1, BATCH_UNITS // (crown.graph.draws * sum(node.size for node in crown.graph.nodes)))
    for left in (rivals[:1], *rivals[1:].split(size)):
        for steps in (0, 8):
            left = left[~(crown.leads(label[None], True, steps, left)[0, 0] > slack)] if len(left) else left
        if len(left):
            return False
    return True


class _Search:
    def __init__(self, reduction: Reduction, predictor: Callable[[Tensor], Tensor], label: Tensor) -> None:
        self.reduction, self.ball, self.predictor, self.label = reduction, reduction.ball, predictor, label[None]
        logits = predictor(self.ball.single.pixels)[0]
        self.slack = SLACK * logits.abs().max().item()
        self.rivals = [other for other in range(len(logits)) if other != label]
        """The classes that are not yet proved to stay below the label."""
        self.found: Tensor | None = None
        self.nodes = 0

    def drop(self, leads: Tensor) -> None:
        self.rivals = [rival for rival in self.rivals if not leads[rival] > self.slack]

    def attempt(self, narrowing: int, limit: int) -> None:
        """Take the rivals from the worst on, until one cannot be ruled out before `limit` nodes are used in all."""
        vars(self).pop("region", None)  # Two large ones would not fit in 2 GB.
        self.region, used = self.reduction.region(max(limit, FIRST_NODES), narrowing)
        self.last_layer, self.nodes = self.reduction.logits(), self.nodes + used
        floors: dict[int, float] = {}
        for rivals in torch.tensor(self.rivals).split(batch_size(self.region.low)):
            root = solve(self.region, self._lead(rivals), ROOT_STEPS)
            floors.update(zip(rivals.tolist(), root.floor[0].tolist(), strict=True))
            if (is_open := root.floor[0] <= self.slack).any():
                self._descend(root.points[0, is_open], rivals[is_open.cpu()])
        self.rivals = sorted((rival for rival in floors if floors[rival] <= self.slack), key=floors.__getitem__)
        while self.rivals and self.found is None and self._rules_out(torch.tensor(self.rivals[:1]), limit):
            del self.rivals[0]

    def _rules_out(self, rival: Tensor, limit: int) -> bool:
        """A joint tree has the product of the draws' cases, and the draws' own trees only their sum.

        Linear terms that sum to zero leave the objective as it is, and the minimum of a sum is at least the sum of the
        minima. With terms that give each draw the same gradient, the trees start from the joint root's bound.
        """
        lead = self._lead(rival)
        if len(lead.rows) > 1:
            gradients = self.region.gradients(solve(self.region, lead, ROOT_STEPS).first)
            apart = lead._replace(tilt=gradients.mean(0) - gradients, joint=False)
            if self._branch(apart, rival, int(APART_SHARE * (limit - self.nodes))):
                return True
        return self._branch(lead, rival, limit - self.nodes)

    def _branch(self, objective: Objective, rival: Tensor, nodes: int) -> bool:
        if nodes < 1 or self.found is not None or not self.region.weights:
            return False
        forest = Forest(self.region, objective, nodes)
        for round_ in count(1):
            if objective.joint and (point := forest.settle(self.slack)) is not None:
                self._descend(point[None].float(), rival)
                break
            if forest.floor.sum() > self.slack or self.found is not None or not forest.grow(self.slack):
                break
            if round_ >= 4 and round_.bit_count() <= 2:  # Ever more rarely.
                self._descend(forest.last.points.flatten(0, 1), rival)
        self.nodes += forest.nodes
        return bool(forest.floor.sum() > self.slack)

    def _lead(self, rivals: Tensor) -> Objective:
        """The label's mean logit less each rival's."""
        weight, bias = self.last_layer
        rows, offset = ((part[:, self.label] - part[:, rivals]) / len(part) for part in (weight, bias[:, 0]))
        return Objective(rows, offset, joint=True)

    def _descend(self, points: Tensor, rivals: Tensor) -> None:
        """Seek a counterexample, from those of the relaxation's minima where the true lead is least."""
        region, ball, rivals = self.region.single, self.ball.single, rivals.to(points.device).expand(len(points))

        def lead(points: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
            values, gradients = region.linearized(objective.rows.float(), points)
            return values + objective.offset.sum(0), gradients

        points = ball.nearest(points[None])[0]
        kept = lead(points, self._lead(rivals))[0].argsort()[:STARTS]
        points, objective = points[kept], self._lead(rivals[kept])
        for step in range(DESCENT_STEPS):
            leads, gradient = lead(points, objective)
            if self.found is not None or (leads.min() <= 0 and self._check(points[leads.argmin()])):
                return
            points = ball.nearest(points + 0.5 * 0.88**step * ball.steepest(gradient[None]))[0]

    def _check(self, step: Tensor) -> bool:
        """A counterexample is an image in the ball, as float32, that the predictor itself gets wrong."""
        image = self.ball.rounded_inward(self.ball.center + self.ball.nearest(step.double()[None, None])[0])
        if label_lead(self.predictor(image), self.label) <= 0:
            self.found = image[0]
        return self.found is not None

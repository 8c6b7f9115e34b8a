"""Decides whether the mean of fixed networks' logits keeps an image's label over its L∞ ball, cut to [0, 1]."""

from itertools import count
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from lipbnn.lipschitz.layers import pixel_layers
from lipbnn.model.posterior import Ensemble
from lipbnn.verification.branching import ROOT_STEPS, Forest, batch_size, unit_intervals
from lipbnn.verification.dual import Objective, Region, solve
from lipbnn.verification.radius import SLACK, label_lead

FIRST_NODES, GROWTH = 500, 6
"""What an attempt leaves open is tried again with so many times the nodes, on narrower intervals."""
NARROWING_SHARE = 0.6
"""Of a later attempt's nodes."""
APART_SHARE = 0.8
"""Of an attempt's nodes, for the draws' own trees. Only the joint tree that follows can close every gap."""
STARTS, DESCENT_STEPS = 64, 40


class Decision(NamedTuple):
    answer: Literal["safe", "broken", "undecided"]
    nodes: int
    counterexample: Tensor | None = None


def leak(activation: nn.Module | None) -> float | None:
    """The slope below zero of an activation that is linear on either side. None for any other."""
    if isinstance(activation, nn.LeakyReLU):
        return activation.negative_slope
    return 1 if activation is None else 0 if isinstance(activation, nn.ReLU) else None


@torch.no_grad()
def decide(ensemble: Ensemble, image: Tensor, label: Tensor, epsilon: float, nodes: int) -> Decision:
    """Nothing in it is random or timed, so the same budget of nodes gives the same answer.

    A node counts once for each draw, so a budget takes about as long for any number of them.
    """
    nodes //= len(ensemble)
    search = _Search(ensemble, image, label, epsilon)
    limit, share = FIRST_NODES, 0.0
    while search.rivals and search.found is None:
        is_last = 2 * limit > nodes
        limit = nodes if is_last else limit
        search.attempt(int(share * (limit - search.nodes)), limit)
        if is_last:
            break
        limit, share = GROWTH * limit, NARROWING_SHARE
    if search.found is not None:
        return Decision("broken", search.nodes * len(ensemble), search.found)
    return Decision("undecided" if search.rivals else "safe", search.nodes * len(ensemble))


class _Search:
    def __init__(self, ensemble: Ensemble, image: Tensor, label: Tensor, epsilon: float) -> None:
        self.ensemble, self.image, self.label = ensemble, image[None], label[None]
        pixels = image.flatten().double()
        self.low, self.high = (pixels - epsilon).clamp(min=0), (pixels + epsilon).clamp(max=1)
        self.region = _region(ensemble, (self.low + self.high) / 2, (self.high - self.low) / 2)
        self.slack = SLACK * ensemble.mean_logits(self.image).abs().max().item()
        self.rivals = [other for other in range(ensemble.network.classes) if other != label]
        """The classes that are not yet proved to stay below the label."""
        self.found: Tensor | None = None
        endless = self.region.leaks.new_full((len(ensemble), 1, len(self.region.leaks)), torch.inf)
        self.intervals = -endless, endless
        self.nodes = 0

    def attempt(self, narrowing: int, limit: int) -> None:
        """Take the rivals from the worst on, until one cannot be ruled out before `limit` nodes are used in all."""
        self.intervals, used = unit_intervals(self.region, narrowing, self.intervals)
        self.nodes += used
        floors: dict[int, float] = {}
        for rivals in torch.tensor(self.rivals).split(batch_size(self.intervals[0])):
            root = solve(self.region, self.intervals, self._lead(rivals), ROOT_STEPS)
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
            gradients = solve(self.region, self.intervals, lead, ROOT_STEPS).first @ self.region.weights[0]
            apart = lead._replace(tilt=gradients.mean(0) - gradients, joint=False)
            if self._branch(apart, rival, int(APART_SHARE * (limit - self.nodes))):
                return True
        return self._branch(lead, rival, limit - self.nodes)

    def _branch(self, objective: Objective, rival: Tensor, nodes: int) -> bool:
        if nodes < 1 or self.found is not None:
            return False
        forest = Forest(self.region, self.intervals, objective, nodes)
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
        weight, bias = self.region.weights[-1], self.region.biases[-1][:, 0]
        rows, offset = ((part[:, self.label] - part[:, rivals]) / len(part) for part in (weight, bias))
        return Objective(rows, offset, joint=True)

    def _descend(self, points: Tensor, rivals: Tensor) -> None:
        """Seek a counterexample by signed steps, from those of the relaxation's minima where the true lead is least."""
        region, rivals = self.region.single, rivals.to(points.device).expand(len(points))

        def lead(points: Tensor, rivals: Tensor) -> Tensor:
            logits = region.mean_logits(points)
            return logits[:, self.label[0]] - logits.gather(1, rivals[:, None])[:, 0]

        kept = lead(points, rivals).argsort()[:STARTS]
        points, rivals = points[kept], rivals[kept]
        for step in range(DESCENT_STEPS):
            with torch.enable_grad():
                leads = lead(points.requires_grad_(), rivals)
                (gradient,) = torch.autograd.grad(leads.sum(), points)
            if self.found is not None or (leads.min() <= 0 and self._check(points[leads.argmin()])):
                return
            points = (points - 0.5 * 0.88**step * gradient.sign()).clamp(-1, 1)

    def _check(self, point: Tensor) -> bool:
        """A counterexample is an image in the ball, as float32, that the predictor itself gets wrong."""
        pixels = self.low.lerp(self.high, (point.double() + 1) / 2).to(self.image)
        outside = (pixels < self.low) | (pixels > self.high)
        image = torch.where(outside, pixels.nextafter(self.image.flatten()), pixels).view_as(self.image)
        if label_lead(self.ensemble.mean_logits(image), self.label) <= 0:
            self.found = image[0]
        return self.found is not None


def _region(ensemble: Ensemble, center: Tensor, reach: Tensor) -> Region:
    layers = pixel_layers(ensemble.network, ensemble.weights.double())
    weights, biases = [layer.weight for layer in layers], [layer.bias[:, None] for layer in layers]
    biases[0], weights[0] = biases[0] + (weights[0] @ center)[:, None], weights[0] * reach
    leaks = [leak(layer.activation) for layer in layers[:-1] for _ in range(layer.weight.shape[1])]
    if len(layers) == 1:  # The logits become a hidden layer of linear units, so that there is one.
        draws, classes, _ = weights[0].shape
        weights.append(torch.eye(classes).to(center).expand(draws, -1, -1))
        biases.append(torch.zeros_like(biases[0]))
        leaks = [1] * classes
    return Region(weights, biases, center.new_tensor(leaks))

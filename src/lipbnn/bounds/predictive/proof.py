"""Proves that the mean of the probabilities keeps a label over a ball, or that it loses it at one point."""

from collections.abc import Callable

import torch
from torch import Tensor

from lipbnn.bounds.ball import Ball
from lipbnn.bounds.crown import Crown
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.intervals import interval_leads, intervals
from lipbnn.bounds.nodes import Dense
from lipbnn.bounds.predictive.betting import Bets
from lipbnn.bounds.predictive.draws import Draws
from lipbnn.bounds.predictive.leads import probability_leads
from lipbnn.bounds.rewriting import without_max_pooling
from lipbnn.model.posterior import Posterior
from lipbnn.model.predictive import CPU_BUDGET, batches

Statistic = Callable[[Tensor, Tensor], Tensor]
"""From a draw's least leads [S, N, K] and the labels to values in [−1, 1] whose means are all to be positive."""

FIRST_DRAWS = 16
ROUND_NUMBERS = 2**21
"""A round has as many draws as have so many weights and units between them."""
ENOUGH = (0.15, 0.4)
"""With a mean above the first, an image stays with intervals. Above the second, it stays with plain CROWN."""
SLOPE_STEPS = 3
FLOAT32 = 1e-5
"""Taken off each lead that the module itself computes."""


@torch.no_grad()
def prove(
    draws: Draws, ball: Ball, labels: Tensor, error: float, most: int, statistic: Statistic = probability_leads
) -> Tensor:
    """Which images are proved, each wrongly with a probability of at most `error`, from at most `most` draws.

    The images that are still open share each round's draws.
    """
    example = draws.example
    size = max(
        1, ROUND_NUMBERS // sum(node.size * (4 + node.fan_in * isinstance(node, Dense)) for node in example.nodes)
    )
    trials = {
        index: _Trial(ball[index : index + 1], labels[index, None], statistic, error) for index in range(len(ball))
    }
    proved, done = torch.zeros_like(labels, dtype=torch.bool), 0
    while trials:
        count = min(size, max(FIRST_DRAWS, done), most - done)
        graph, done = draws.graph(count), done + count
        lowered = without_max_pooling(graph, ball.pixels)
        for index, trial in [*trials.items()]:
            bets = trial.bet(graph, lowered, count)
            proved[index] = bets.passed.all()
            if proved[index] or (done >= min(FIRST_DRAWS, most) and bets.hopeless(most).any()):
                del trials[index]
    return proved


class _Trial:
    """One image's bets. Any bound on a draw is valid, so it may choose among them by what it has seen."""

    def __init__(self, ball: Ball, label: Tensor, statistic: Statistic, error: float) -> None:
        self.ball, self.label, self.statistic, self.error = ball, label, statistic, error
        self.bets: Bets | None = None
        self.effort = 0
        """Intervals, CROWN, or CROWN with optimised slopes. It only rises."""

    def bet(self, graph: Graph, lowered: Graph, count: int) -> Bets:
        """`lowered` is the graph without max pooling, for CROWN."""
        if self.effort == 0:
            values = self._values(interval_leads(graph, intervals(graph, self.ball), self.label), count)
        if self.effort:
            crown = Crown(lowered, self.ball)
        if self.effort == 1:
            values = self._values(crown.leads(self.label), count)
        if self.effort == 2:
            values = self._values(crown.leads(self.label, steps=SLOPE_STEPS), count)
        self.bets = self.bets or Bets(values[0], self.error)
        self.bets.add(values)
        return self.bets

    def _values(self, leads: Tensor, count: int) -> Tensor:
        """If they are too low for this effort, the next one is tried on the same draws."""
        values = self.statistic(leads, self.label)[:, 0].expand(count, -1)
        seen, before = (self.bets.count, self.bets.mean) if self.bets else (0, 0.0)
        mean = (values.sum(0) + seen * before) / (count + seen)
        self.effort += self.effort < len(ENOUGH) and not mean.min() > ENOUGH[self.effort]
        return values


@torch.no_grad()
def refute(
    posterior: Posterior, points: Tensor, labels: Tensor, error: float, most: int, generator: torch.Generator
) -> Tensor:
    """At which points another class is at least as likely as the label, each wrongly with at most that probability.

    Each round bets on the class that led in the rounds before it.
    """
    refuted, left = torch.zeros_like(labels, dtype=torch.bool), torch.arange(len(labels), device=labels.device)
    bets, size = Bets(labels, error), max(1, CPU_BUDGET // max(posterior.network.size, posterior.network.activations))

    def probabilities(count: int) -> Tensor:
        parts = batches(posterior.network, points[left], count)
        logits = [posterior.logits(points[left][part], count, generator, local=True) for part in parts]
        return torch.cat(logits, 1).double().softmax(-1).expand(count, -1, -1)

    totals = probabilities(min(size, FIRST_DRAWS)).sum(0)
    while len(left):
        own = labels[left, None]
        rivals = totals[left].scatter(1, own, -1).argmax(1, keepdim=True)
        drawn = probabilities(min(size, max(FIRST_DRAWS, min(bets.count, 256)), most - bets.count))
        values = drawn.new_zeros(len(drawn), len(labels))
        values[:, left] = (drawn.take_along_dim(rivals[None], 2) - drawn.take_along_dim(own[None], 2))[..., 0] - FLOAT32
        bets.add(values)
        totals[left] += drawn.sum(0)
        refuted[left] = bets.passed[left]
        left = left[~(bets.passed | bets.hopeless(most))[left]]
    return refuted

"""From a graph and a ball to a region: layer by layer, the open units are written out and their intervals narrowed."""

from math import ceil

import torch
from torch import Tensor

from lipbnn.bounds.activations import leak
from lipbnn.bounds.crown import Crown, open_first, unit_rows
from lipbnn.bounds.exact.branching import Forest, batch_size
from lipbnn.bounds.exact.dual import Objective
from lipbnn.bounds.exact.region import Region
from lipbnn.bounds.nodes import Activation, Dense, Interval, Node

HELD_NUMBERS = 2**21
NODE_NUMBERS, MOST_NUMBERS = 2**20, 2**25
"""Of a region's matrices: so many count as one node, and more than the most would not fit in 2 GB."""


class Reduction:
    """It keeps the units' intervals, so that each region starts from what the last one knew."""

    def __init__(self, crown: Crown) -> None:
        self.graph, self.ball = crown.graph, crown.ball
        self.entry = entry if isinstance(entry := self.graph.entry, Dense) else None
        self.intervals: dict[Activation, Interval] = {}
        for node in self.graph.activations:
            low, high = (end.expand(self.graph.draws, 1, -1) for end in crown.intervals[node.sources[0]])
            self.intervals[node] = low, high
        self.kept: dict[Node, tuple[Tensor, Tensor]] = {}
        """For each activation, the places of its variables, and the slope of what is left of it without them."""

    @property
    def numbers(self) -> int:
        """At most so many entries do a region's matrices have."""
        variables, total = (self.entry or self.graph.image).size, self.entry.weight[0].numel() if self.entry else 0
        for count in (int(_is_open(*ends).sum(-1).max()) for ends in self.intervals.values()):
            total, variables = total + count * variables, variables + count
        return self.graph.draws * total

    @property
    def price(self) -> int:
        """As how many nodes one bound counts."""
        return max(self.graph.draws, ceil(self.numbers / NODE_NUMBERS))

    def region(self, most_ends: int = 0, nodes: int = 0) -> tuple[Region, int]:
        """And the nodes that it took. Layers with at most `most_ends` open ends are narrowed, and share `nodes`."""
        draws, used, none = self.graph.draws, 0, self.ball.center.new_empty(self.graph.draws, 1, 0)
        region = Region(self.ball, self.entry.weight.expand(draws, -1, -1) if self.entry else None, none, none)
        self.kept = {}
        for done, (node, (low, high)) in enumerate(self.intervals.items()):
            chosen = open_first(_is_open(low, high))
            if chosen.numel():
                weight, bias = self.written_out(node.sources[0], chosen)
                ends = low.gather(2, chosen), high.gather(2, chosen)
                if not region.weights:  # They are linear in the step, so their ends are known.
                    down, up = (self.ball.fall(region.gradients(sign * weight)[:, None], 4) for sign in (1, -1))
                    ends = ends[0].fmax(bias - down), ends[1].fmin(bias + up)
                elif 2 * chosen.shape[2] <= most_ends:
                    ends, spent = _narrowed(region, weight, bias, ends, (nodes - used) // (len(self.intervals) - done))
                    used += spent
                low, high = self.intervals[node] = low.scatter(2, chosen, ends[0]), high.scatter(2, chosen, ends[1])
                still = open_first(_is_open(*ends))
                chosen = chosen.gather(2, still)
                if still.numel():
                    weight = weight.gather(1, still.mT.expand(-1, -1, weight.shape[2]))
                    region = region.extended(weight, *(part.gather(2, still) for part in (bias, *ends)))
            slope = leak(node.function) or 0.0
            self.kept[node] = chosen, torch.where(low >= 0, 1, torch.full_like(low, slope)).scatter(2, chosen, slope)
        return region, used

    def logits(self) -> tuple[Tensor, Tensor]:
        """As rows [S, K, variables] on the last region's variables, and offsets [S, 1, K]."""
        classes = torch.arange(self.graph.output.size, device=self.ball.pixels.device)
        return self.written_out(self.graph.output, classes.expand(self.graph.draws, 1, -1))

    def written_out(self, node: Node, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Units [S, 1, R] of a node as rows [S, R, variables] on the last region's variables so far, and offsets."""
        size = max(1, HELD_NUMBERS // (self.graph.draws * max(own.size for own in self.graph.nodes)))
        variables = (self.entry or self.graph.image).size + sum(places.shape[2] for places, _ in self.kept.values())
        # Filled in place, since the memory of many small parts would not go back to the system.
        weight = self.ball.center.new_empty(self.graph.draws, chosen.shape[2], variables)
        bias = weight.new_empty(chosen.shape)
        for part, rows, offsets in zip(chosen.split(size, 2), weight.split(size, 1), bias.split(size, 2), strict=True):
            rows[:], offsets[:] = self._written_out(node, part)
        return weight, bias

    def _written_out(self, node: Node, chosen: Tensor) -> tuple[Tensor, Tensor]:
        center = self.ball.center[None]
        columns = {own: center.new_zeros(*chosen.shape, places.shape[2]) for own, (places, _) in self.kept.items()}

        def rule(own: Node, rows: Tensor) -> tuple[Tensor, float]:
            """φ(z) = leak · z + (1 − leak) · relu(z), and the ReLU of an open unit is a variable."""
            assert isinstance(own, Activation)
            places, slopes = self.kept[own]
            columns[own] = (1 - (leak(own.function) or 0)) * rows.take_along_dim(places[:, :, None], 3)
            return rows * slopes[:, :, None], 0.0

        start, rows, bias = unit_rows(node, chosen, center)
        rows, offset = self.graph.pull(start, rows, rule, self.entry)
        at_center = (rows * (self.entry(center) if self.entry else center)[:, :, None]).sum(-1)
        return torch.cat([rows, *columns.values()], -1)[:, 0], bias + offset + at_center


def _narrowed(region: Region, weight: Tensor, bias: Tensor, ends: Interval, nodes: int) -> tuple[Interval, int]:
    """Each end gets optimised slopes, and an equal share of `nodes` for branching."""
    # An upper bound is minus a lower bound on the negated unit.
    rows, offset = torch.cat([weight, -weight], 1), torch.cat([bias, -bias], 2)[:, 0]
    size, floors, used = batch_size(region.low), [], 0
    for part in zip(rows.split(size, 1), offset.split(size, 1), strict=True):
        forest = Forest(region, Objective(*part), nodes // offset.shape[1] * part[1].shape[1]).grown()
        floors.append(forest.floor)
        used += forest.nodes - forest.rows
    least, negated_most = torch.cat(floors, 1)[:, None].chunk(2, -1)
    return (ends[0].fmax(least), ends[1].fmin(-negated_most)), used


def _is_open(low: Tensor, high: Tensor) -> Tensor:
    return ~((low >= 0) | (high <= 0))

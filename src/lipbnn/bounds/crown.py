"""Linear bound propagation through a graph.

CROWN (Zhang, Weng, Chen, Hsieh & Daniel, "Efficient Neural Network Robustness Certification with General Activation
Functions"). Rows are linear functions of a node's units: [S draws, N images, R, units].
"""

from collections.abc import Mapping
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lipbnn.bounds.activations import Line, enclose, leak
from lipbnn.bounds.ball import Ball, dot
from lipbnn.bounds.entry import Entry, budget
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.intervals import interval_leads, next_interval
from lipbnn.bounds.nodes import Activation, Dense, Interval, Node
from lipbnn.bounds.noise import Noisy
from lipbnn.bounds.rewriting import without_max_pooling
from lipbnn.settings.bounds import MOST_MULTIPLICATIONS

SLOPE_STEP, SLOPE_DECAY = 0.5, 0.6


@torch.no_grad()
def margin_floor(graph: Graph, ball: Ball, labels: Tensor) -> Tensor:
    """For each image, a lower bound on the label's mean logit minus any other."""
    graph, widest = without_max_pooling(graph, ball.pixels), max(node.size for node in graph.nodes[1:])
    size = max(1, budget(ball.pixels) // max(graph.draws * widest**2, graph.output.size * graph.image.size))
    parts = [slice(start, start + size) for start in range(0, len(ball), size)]
    floors = torch.cat([Crown(graph, ball[part]).leads(labels[part], joint=True)[0] for part in parts])
    return floors.scatter(1, labels[:, None], torch.inf).amin(1)


class Crown:
    """For a graph without max pooling, and for one image if it has noisy layers."""

    def __init__(self, graph: Graph, ball: Ball) -> None:
        self.graph, self.ball = graph, ball
        self.intervals: dict[Node, Interval] = {graph.image: (ball.box[0][None], ball.box[1][None])}
        self.lines: dict[Node, tuple[Line, Line]] = {}
        self.layers: dict[Node, tuple[Dense, Tensor]] = {}
        """What stands in for each noisy layer, and by how much it may be off."""
        # Intervals lose little or nothing until a second layer adds up what the first has mixed.
        depths = graph.walk(0, lambda node, *before: max(before) + bool(node.fan_in))
        for node in graph.nodes[1:]:
            if isinstance(node, Activation):
                if depths[node] > 1:
                    self._tighten(node)
                self.lines[node] = enclose(node.function, *self.intervals[node.sources[0]])
            self.intervals[node] = next_interval(ball, node, *(self.intervals[source] for source in node.sources))
            if isinstance(node, Noisy):
                self._linearize(node)

    def leads(
        self, labels: Tensor, joint: bool = False, steps: int = 0, rivals: slice | Tensor = slice(None)
    ) -> Tensor:
        """As `interval_leads`, and at least as tight. If `joint`, [1, N, K] for the mean of the draws' logits.

        So many `steps` choose better slopes (Xu et al., "Fast and Complete: Enabling Complete Neural Network …").
        Only the classes `rivals` are bounded.
        """
        output, rough = self.graph.output, interval_leads(self.graph, self.intervals, labels)[..., rivals]
        classes, own = torch.arange(output.size, device=labels.device), one_hot(labels, output.size)[None, :, None]
        parts = (own - one_hot(part, output.size) for part in classes[rivals].split(self._rows_at_a_time(output)))
        floors = torch.cat([self._optimized(rows.to(rough), joint, steps) for rows in parts], -1)
        return floors.fmax(rough.mean(0) if joint else rough)

    def floor(self, node: Node, rows: Tensor, joint: bool = False, slopes: Mapping[Node, Tensor] = {}) -> Tensor:
        """[S, N, R]: the least of each row over the ball. `slopes` replace those of some lower lines, for each row."""
        return self._entry.least(*self.graph.pull(node, rows, partial(self._relaxed, slopes), self.graph.entry), joint)

    @cached_property
    def _entry(self) -> Entry:
        first = self.graph.entry
        return Entry(self.ball, *self.layers[first]) if isinstance(first, Noisy) else Entry(self.ball, first)

    def _relaxed(self, slopes: Mapping[Node, Tensor], node: Node, rows: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(node, Noisy):
            layer, slack = self.layers[node]
            passed, offset = layer.pull(rows)
            return passed, offset - dot(rows.abs(), slack)
        below, above = self.lines[node]
        positive, negative = rows.clamp(min=0), rows.clamp(max=0)
        passed = torch.addcmul(positive * slopes.get(node, below.slope[:, :, None]), negative, above.slope[:, :, None])
        return passed, dot(positive, below.offset) + dot(negative, above.offset)

    def _optimized(self, rows: Tensor, joint: bool, steps: int) -> Tensor:
        """Any line through 0 with a slope between those of its two pieces lies below a ReLU."""
        leaks = {node: own for node in self.graph.activations if (own := leak(node.function)) is not None}
        if not (steps and leaks):
            return self.floor(self.graph.output, rows, joint)
        shape, best = (self.graph.draws, *rows.shape[1:3], -1), rows.new_tensor(-torch.inf)
        slopes: dict[Node, Tensor] = {node: self.lines[node][1].slope[:, :, None].expand(shape) for node in leaks}
        for step in range(steps):
            with torch.enable_grad():
                tracked = {node: own.detach().requires_grad_() for node, own in slopes.items()}
                floors = self.floor(self.graph.output, rows, joint, tracked)
                gradients = torch.autograd.grad(floors.sum(), [*tracked.values()])
            best = best.fmax(floors.detach())
            for (node, least), gradient in zip(leaks.items(), gradients, strict=True):
                moved = slopes[node].add(gradient.sign(), alpha=SLOPE_STEP * SLOPE_DECAY**step)
                slopes[node] = moved.clamp(least, 1)
        return best.fmax(self.floor(self.graph.output, rows, joint, slopes))

    def _tighten(self, activation: Activation) -> None:
        """Only the units that the intervals leave curved are worth the work, and in a large network not even those."""
        (node,) = activation.sources
        low, high = self.intervals[node]
        is_open = (low < 0) & (high > 0) if leak(activation.function) is not None else low < high
        each = sum(own.size * own.fan_in for own in self.graph.nodes if own.serial < node.serial)
        if not 0 < 2 * is_open.sum(-1).max() <= MOST_MULTIPLICATIONS / max(1, each):
            return
        layer, slack = self.layers.get(node, (node, None))
        for chosen in open_first(is_open).split(self._rows_at_a_time(node) // 2, -1):
            start, rows, offset = unit_rows(layer if node is not self.graph.entry else node, chosen, low)
            margin = 0 if slack is None or start is node else slack.take_along_dim(chosen, 2)
            # An upper bound is minus a lower bound on the negated unit.
            least, negated = self.floor(start, torch.cat([rows, -rows], 2)).nan_to_num(-torch.inf).chunk(2, -1)
            low = low.scatter_reduce(2, chosen, offset + least - margin, "amax")
            high = high.scatter_reduce(2, chosen, offset - negated + margin, "amin")
        self.intervals[node] = low, high

    def _linearize(self, node: Noisy) -> None:
        low, high = self.intervals[node.sources[0]]
        if node.sources[0] is self.graph.image:
            layer, slack = node.linearized(self.ball.center[None], self.ball.largest_square(node.variance))
        else:
            layer, slack = node.linearized((low + high) / 2, ((high - low) / 2).square() @ node.variance.squeeze(0).mT)
        (low, high), (least, most) = self.intervals[node], next_interval(self.ball, layer, (low, high))
        self.layers[node], self.intervals[node] = (layer, slack), (low.fmax(least - slack), high.fmin(most + slack))

    def _rows_at_a_time(self, node: Node) -> int:
        passed = self.graph.nodes[self.graph.entry is not None and self.ball.norm == "inf" :]
        widest = max(own.size for own in passed if own.serial <= node.serial)
        # A product with a dense matrix needs many rows to be fast.
        fewest = 16 if self.graph.entry is None or node is self.graph.output else 256
        return max(fewest, 2 * budget(self.ball.pixels) // (self.graph.draws * len(self.ball) * widest))


def open_first(is_open: Tensor) -> Tensor:
    """The places of the open units, filled up with others to the largest count."""
    return is_open.argsort(dim=-1, descending=True, stable=True)[..., : int(is_open.sum(-1).max())]


def unit_rows(node: Node, chosen: Tensor, like: Tensor) -> tuple[Node, Tensor, Tensor]:
    """The units [S, N, R] of a node as rows and offsets: on its source if that saves a product, or else on itself."""
    if isinstance(node, Dense) and node.sources[0].sources:
        offset = node.bias.expand(-1, 1, node.size).take_along_dim(chosen, 2)
        draws = torch.arange(len(node.weight), device=chosen.device)[:, None, None]
        return node.sources[0], node.weight[draws, chosen], offset
    return (
        node,
        like.new_zeros(*chosen.shape, node.size).scatter_(3, chosen[..., None], 1),
        like.new_zeros(chosen.shape),
    )

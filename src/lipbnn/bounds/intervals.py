"""Interval bound propagation, which is cheap enough to train on.

Gowal et al., "On the Effectiveness of Interval Bound Propagation for Training Verifiably Robust Models".
"""

from torch import Tensor

from lipbnn.bounds.ball import Ball, dot
from lipbnn.bounds.graph import Graph
from lipbnn.bounds.nodes import Affine, Dense, Interval, Node
from lipbnn.bounds.noise import Noisy


def intervals(graph: Graph, ball: Ball) -> dict[Node, Interval]:
    """The least and the most of each node's units, [S, N, units]."""
    return graph.walk((ball.box[0][None], ball.box[1][None]), lambda node, *own: next_interval(ball, node, *own))


def next_interval(ball: Ball, node: Node, *own: Interval) -> Interval:
    return ball.interval(node) if isinstance(node, Affine) and not node.sources[0].sources else node.interval(*own)


def interval_leads(graph: Graph, found: dict[Node, Interval], labels: Tensor) -> Tensor:
    """[S, N, K]: the least lead of the label's logit over each class. Its own is 0."""
    last, own = graph.output, labels[None, :, None]
    layer = last.mean if isinstance(last, Noisy) else last
    if not isinstance(layer, Dense):
        low, high = found[last]
        leads = low.take_along_dim(own, 2) - high
    else:  # Differences of the last layer's rows are tighter than those of its intervals.
        low, high = found[last.sources[0]]
        logits = layer((low + high) / 2)
        reach = dot((layer.weight[:, labels, None] - layer.weight[:, None]).abs(), (high - low) / 2)
        leads = logits.take_along_dim(own, 2) - logits - reach
        if isinstance(last, Noisy):
            least, most = last.noise_interval(low, high)
            leads = leads + least.take_along_dim(own, 2) - most
    return leads.scatter(2, own.expand(len(leads), -1, 1), 0)

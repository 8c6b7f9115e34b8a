"""Two other forms of a graph that compute the same function."""

from dataclasses import replace
from math import prod

import torch
from torch import Tensor, nn

from lipbnn.bounds.graph import Graph
from lipbnn.bounds.nodes import Activation, Convolution, Dense, Larger, MaxPool, Node, Resample, Scale
from lipbnn.bounds.noise import Noisy


def folded(graph: Graph) -> Graph:
    """With each normalisation inside the layer next to it. That saves work, and one norm is tighter than two."""
    return graph.rewritten(_fold)


def without_max_pooling(graph: Graph, like: Tensor) -> Graph:
    """With max(a, b) = a + relu(b − a), so that linear bounds and branching meet nothing but activations."""
    return graph.rewritten(lambda node: as_relus(node, like) if isinstance(node, MaxPool) else node)


def _fold(node: Node) -> Node:
    source = node.sources[0]
    if isinstance(node, Scale) and isinstance(source, Scale | Dense | Convolution):
        if isinstance(source, Scale):
            return replace(source, weight=source.weight * node.weight, bias=node(source.bias))
        if (factors := by_channel(node.weight, source.weight.shape[1])) is not None:
            return replace(source, weight=source.weight * _shaped(factors, source, 1), bias=node(source.bias))
    elif isinstance(source, Scale) and isinstance(node, Noisy):
        if source.draws == 1 and source.weight.all():
            return node.after(source)
    elif isinstance(source, Scale) and isinstance(node, Dense | Convolution):
        grouped = isinstance(node, Convolution) and node.geometry.groups > 1
        if not grouped and (factors := by_channel(source.weight, node.weight.shape[2])) is not None:
            weight, bias = node.weight * _shaped(factors, node, 2), node(source.bias.expand(-1, 1, source.size))
            return replace(node, sources=source.sources, weight=weight, bias=bias)
    return node


def by_channel(factors: Tensor, channels: int) -> Tensor | None:
    """[S, 1, units] → [S, channels], if all places of a channel have one factor."""
    factors = factors.reshape(len(factors), channels, -1)
    return factors[..., 0] if (factors == factors[..., :1]).all() else None


def _shaped(factors: Tensor, layer: Dense | Convolution, axis: int) -> Tensor:
    return factors.view(len(factors), *(-1 if own == axis else 1 for own in range(1, layer.weight.dim())))


def as_relus(pool: MaxPool, like: Tensor) -> Node:
    """Along the width and then the height, each round halves the places that a window has left."""
    node, shape = pool.sources[0], list(pool.shape)
    if isinstance(node, Activation):  # It commutes with the maximum, after which it has fewer units.
        return replace(node, sources=(as_relus(replace(pool, sources=node.sources), like),), size=pool.size)
    for axis in (2, 1):
        windows = pool.windows[axis - 1]
        while windows != [[place] for place in range(shape[axis])]:
            pairs = [(own[i], own[min(i + 1, len(own) - 1)]) for own in windows for i in range(0, len(own), 2)]
            first, second = torch.eye(shape[axis]).to(like)[torch.tensor(pairs).T]
            shape[axis] = len(pairs)
            size, inner, zero = prod(shape), prod(shape[axis + 1 :]), like.new_zeros(1, 1, 1)
            a, b, gap = (Resample((node,), size, m[None], zero, inner) for m in (first, second, second - first))
            node = a if first.equal(second) else Larger((a, Activation((gap,), size, nn.ReLU()), b), size)
            places = iter(range(len(pairs)))
            windows = [[next(places) for _ in own[::2]] for own in windows]
    return node

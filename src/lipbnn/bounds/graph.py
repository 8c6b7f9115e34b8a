"""S networks of one architecture as a graph of nodes, from the pixels to the logits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from lipbnn.bounds.nodes import Activation, Affine, Dense, Node, Sum
from lipbnn.bounds.noise import Noisy
from lipbnn.model.predictive import CPU_BUDGET

T = TypeVar("T")
Rule = Callable[[Node, Tensor], tuple[Tensor, Tensor | float]]
"""For rows on a node that is not affine: rows on its source, and the offsets that go with them."""


class Layer(NamedTuple):
    weight: Tensor
    """[S, out, in]"""
    bias: Tensor
    """[S, out]"""
    activation: nn.Module | None


class Graph:
    def __init__(self, output: Node) -> None:
        found, waiting = {output}, [output]
        while waiting:
            new = set(waiting.pop().sources) - found
            found |= new
            waiting += new
        self.nodes = sorted(found, key=lambda node: node.serial)
        self.image, self.output = self.nodes[0], output
        self.activations = [node for node in self.nodes if isinstance(node, Activation)]
        self.draws = max(node.draws for node in self.nodes)
        first, *others = [node for node in self.nodes if self.image in node.sources] or [self.image]
        self.entry = first if isinstance(first, Dense | Noisy) and not others else None
        """The fully connected layer through which alone the image enters, if there is one."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """Logits [S, N, K] of pixels [N, D]."""
        return self.values(pixels)[self.output]

    def structure(self) -> str:
        """All but the weights and biases, as text."""
        places = {node: place for place, node in enumerate(self.nodes)}
        kept = "size", "slots", "geometry", "inner", "function", "windows"
        return str([(type(n), [*map(places.get, n.sources)], [getattr(n, key, 0) for key in kept]) for n in places])

    def layer_shapes(self) -> list[tuple[int, int]]:
        """Each layer's units, and the inputs to each."""
        return [(node.size, node.fan_in) for node in self.nodes if node.fan_in]

    def mean_logits(self, images: Tensor) -> Tensor:
        """In float64 and in bounded memory."""
        size = max(1, CPU_BUDGET // (2 * self.draws * sum(node.size for node in self.nodes)))
        return torch.cat([self(part.flatten(1).double()).mean(0) for part in images.split(size)])

    def values(self, pixels: Tensor) -> dict[Node, Tensor]:
        return self.walk(pixels[None], lambda node, *values: node(*values))

    def walk(self, start: T, step: Callable[..., T]) -> dict[Node, T]:
        """`start` for the image, and for each other node `step(node, what its sources have)`."""
        found = {self.image: start}
        for node in self.nodes[1:]:
            found[node] = step(node, *(found[source] for source in node.sources))
        return found

    def rewritten(self, rule: Callable[[Node], Node]) -> "Graph":
        """With each node, once it has its new sources, replaced by what `rule` makes of it."""
        return Graph(self.walk(self.image, lambda node, *sources: rule(replace(node, sources=sources)))[self.output])

    def pull(self, node: Node, rows: Tensor, rule: Rule, end: Node | None = None) -> tuple[Tensor, Tensor]:
        """The one backward pass: rows [S, N, R, units] on `node` become rows on `end` or the image, and offsets."""
        end, pending, offset = end or self.image, {node: rows}, rows.new_zeros(rows.shape[:3])
        for current in reversed(self.nodes):
            if current is end:
                break
            if (own := pending.pop(current, None)) is None:
                continue
            if not isinstance(current, Sum):
                own, added = current.pull(own) if isinstance(current, Affine) else rule(current, own)
                offset = offset + added
            for source in current.sources[:2]:
                pending[source] = pending[source] + own if source in pending else own
        return pending[end], offset

    def head(self) -> tuple[Node, list[Layer]]:
        """The fully connected layers at the end, and the node that they start from. For an MLP, that is the image."""
        start, activation, layers = self.output, None, list[Layer]()
        node = start
        while isinstance(node, Dense):
            weight, bias = node.weight.expand(self.draws, -1, -1), node.bias[:, 0].expand(self.draws, node.size)
            layers.insert(0, Layer(weight, bias, activation))
            start = node = node.sources[0]
            node, activation = (node.sources[0], node.function) if isinstance(node, Activation) else (node, None)
        return start, layers


def stacked(graphs: Sequence[Graph], dtype: torch.dtype) -> Graph:
    """Graphs of one draw each and of one structure, as one."""
    twins = iter(zip(*(graph.nodes[1:] for graph in graphs), strict=True))

    def rule(node: Node) -> Node:
        same = [twin for twin in next(twins) if isinstance(twin, Affine)]
        if not isinstance(node, Affine):
            return node
        weight, bias = joined([twin.weight for twin in same]), joined([twin.bias for twin in same])
        return replace(node, weight=weight.to(dtype), bias=bias.to(dtype))

    return graphs[0].rewritten(rule)


def joined(parts: Sequence[Tensor]) -> Tensor:
    """Along the draws. What they all share is kept once."""
    return parts[0] if all(torch.equal(part, parts[0]) for part in parts[1:]) else torch.cat([*parts])
